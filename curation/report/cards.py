"""Put faces to the report's cases. Every picture on the page comes through here."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from curation.report.contact_sheet import jpeg, thumbnails
from curation.report.evidence import Evidence
from curation.report.exhibits import MATCH, Beside, Exhibit
from curation.runs.faces import Faces
from curation.runs.privacy import IDENTITY, is_guarded, limits, with_withheld

FACES_PER_IDENTITY = 2

Case = dict[str, Any]


@dataclass
class Tile:
    source: str
    identity: str
    key: str
    content_hash: str | None = None
    suspect: bool = False
    withheld: bool = False
    picture: str | None = None
    """A JPEG in Base64."""


@dataclass(frozen=True)
class Side:
    source: str
    name: str
    """Empty for a real person who must not be named."""
    tiles: list[Tile] = field(default_factory=list)

    @property
    def suspect(self) -> bool:
        return any(tile.suspect for tile in self.tiles)


@dataclass(frozen=True)
class Card:
    sides: list[Side]
    reason: str | None
    score: float | None
    threshold: float | None

    @property
    def pictured(self) -> bool:
        return any(tile.picture for side in self.sides for tile in side.tiles)


@dataclass(frozen=True)
class Showcase:
    exhibit: Exhibit
    dropped: list[Card]
    kept: list[Card] | None


def galleries(exhibits: list[Exhibit], faces: Faces, evidence: Evidence) -> list[Showcase]:
    frames = [cases for e in exhibits for cases in (e.dropped, e.kept) if cases is not None]
    album = _Album(faces, pl.concat(frames))

    def cards(cases: pl.DataFrame, beside: Beside) -> list[Card]:
        return [
            Card(list(album.sides(case, beside)), case["reason"], case["score"], case["threshold"])
            for case in cases.iter_rows(named=True)
        ]

    shown = [
        Showcase(e, cards(e.dropped, e.beside), None if e.kept is None else cards(e.kept, e.beside))
        for e in exhibits
    ]
    album.develop(evidence)
    return shown


class _Album:
    """Hands out tiles, then fills them all at once, since an archive is slow to go through."""

    def __init__(self, faces: Faces, cases: pl.DataFrame) -> None:
        self.faces, self.run = faces, faces.run
        self.tiles: dict[tuple[str, str], Tile] = {}
        names = [source.name for source in self.run.sources]
        matches = cases.select(source="matched_source", identity="matched_identity")
        wanted = pl.concat([cases.select(IDENTITY), matches]).filter(pl.col("source").is_in(names))
        self.folders: dict[Any, pl.DataFrame] = {}
        if wanted.height:
            images = self.run.images.join(wanted.lazy(), on=IDENTITY, how="semi")
            central_first = (
                with_withheld(self.run, images)
                .sort(
                    pl.col("status").is_in(["outlier", "duplicate_image"]),
                    -pl.col("identity_similarity"),
                    "key",
                    nulls_last=True,
                )
                .select(*IDENTITY, "key", "content_hash", "suspect", "withheld")
            )
            self.folders = central_first.collect().partition_by(IDENTITY, as_dict=True)

    def sides(self, case: Case, beside: Beside) -> Iterator[Side]:
        source, identity, key = case["source"], case["identity"], case["key"]
        match = [case[column] for column in MATCH]
        if beside != "real person":
            yield self._side(source, identity, key)
        if beside == "own identity":
            yield self._side(source, identity, without=key)
        elif beside == "match":
            yield self._side(*match)
        elif beside == "real person":
            show = self.run.settings.show_reference
            yield self._side(source, identity, key) if show else Side(source, "")
            if case["matched_source"]:
                yield self._real_person(*match) if show else Side(case["matched_source"], "")

    def develop(self, evidence: Evidence) -> None:
        tiles = [tile for tile in self.tiles.values() if not tile.withheld]
        if tiles and is_guarded(self.run):
            # The run compared only what it selected with every reference image.
            hashes = [tile.content_hash for tile in tiles if tile.content_hash]
            copies = evidence.copies(hashes, limits(self.run).copy)
            suspects = {(t.source, t.identity) for t in tiles if t.content_hash in copies}
            for tile in tiles:
                tile.suspect = tile.withheld = (tile.source, tile.identity) in suspects
        for source in filter(self.faces.has_images, sorted({tile.source for tile in tiles})):
            own = [tile for tile in tiles if tile.source == source and not tile.withheld]
            pictures = thumbnails(self.faces, source, [tile.key for tile in own])
            for tile, picture in zip(own, pictures, strict=True):
                tile.picture = base64.b64encode(jpeg(picture)).decode() if picture else None

    def _side(
        self, source: str, identity: str, key: str | None = None, without: str | None = None
    ) -> Side:
        if (folder := self.folders.get((source, identity))) is None:
            return Side(source, key or identity)
        rows = folder.filter(key=key) if key else folder.filter(pl.col("key").ne_missing(without))
        tiles = [self._tile(Tile(*row)) for row in rows.head(FACES_PER_IDENTITY).iter_rows()]
        return Side(source, key or identity, tiles)

    def _real_person(self, source: str, identity: str, key: str | None) -> Side:
        keys: list[str] = []
        if self.faces.has_images(source):
            items = self.faces.listing(source).items
            own = items.filter(pl.coalesce("identity", "key") == identity)["key"]
            keys = [key] if key else own.sort().head(FACES_PER_IDENTITY).to_list()
        tiles = [self._tile(Tile(source, identity, each)) for each in keys]
        return Side(source, key or identity, tiles)

    def _tile(self, tile: Tile) -> Tile:
        return self.tiles.setdefault((tile.source, tile.key), tile)
