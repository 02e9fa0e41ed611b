"""Put faces to cases. Every picture and name, in the report and in review, comes through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from curation.arrays import Floats
from curation.report.checks import MATCH, Beside
from curation.report.library import Library
from curation.report.real_people import RealPeople
from curation.report.scores import Score, score_of
from curation.runs.privacy import IDENTITY, is_guarded, trusts_copy_check
from curation.runs.reasons import CLEAN

Case = dict[str, Any]
"""A row of images.parquet or identities.parquet. Its names may be a real person's."""
_TILE = (*IDENTITY, "key", "content_hash", "copy_checked", "suspect", "withheld")


@dataclass
class Tile:
    source: str
    identity: str
    key: str
    content_hash: str | None = None
    copy_checked: bool = False
    suspect: bool = False
    withheld: bool = False
    picture: str | None = None
    """A JPEG in Base64."""


@dataclass(frozen=True)
class Side:
    source: str
    identity: str = ""
    key: str | None = None
    tiles: list[Tile] = field(default_factory=list)
    real: bool = False

    @property
    def name(self) -> str:
        """Empty for what may be a real person's name."""
        suspect = self.tiles and all(tile.suspect for tile in self.tiles)
        return "" if suspect else self.key or self.identity


@dataclass(frozen=True)
class Card:
    case: Case
    sides: list[Side]
    score: Score | None
    beside: Beside

    @property
    def pictured(self) -> bool:
        return any(tile.picture for side in self.sides for tile in side.tiles)


class Album:
    """Hands out tiles, then fills them all at once, since an archive is slow to go through."""

    def __init__(
        self, library: Library, people: RealPeople, images: pl.LazyFrame, faces: int = 2
    ) -> None:
        """`images` are as `with_withheld` gives them. An identity is shown by so many `faces`."""
        self.library, self.people, self.images, self.faces = library, people, images, faces
        self.run, self.settings = library.run, library.run.settings
        self.tiles: dict[tuple[str, str], Tile] = {}
        self.folders: dict[tuple[str, str], list[Case]] = {}

    def gather(self, frames: Sequence[pl.DataFrame]) -> None:
        """Look up, in one pass, the images of all the cases that will get cards."""
        columns = (column for each in frames for column in each.select("^(matched_)?identity$"))
        names = {name for column in columns for name in column.drop_nulls()}
        wanted = pl.col("identity", "moved_from").is_in(list(names))
        rows = (
            self.images.filter(pl.any_horizontal(wanted))
            .with_columns(clean=pl.col("status").is_in(CLEAN))
            .sort(
                ~pl.col("clean"), "withheld", -pl.col("identity_similarity"), "key", nulls_last=True
            )
            .select(*_TILE, "clean", "moved_from")
            .collect()
        )
        # An identity that was merged away is shown by the images that it came with.
        for name in ("moved_from", "identity"):
            self.folders |= rows.rows_by_key(["source", name], named=True, include_key=True)

    def cards(self, cases: pl.DataFrame, beside: Beside) -> list[Card]:
        return [self.card(case, beside) for case in cases.iter_rows(named=True)]

    def card(self, case: Case, beside: Beside) -> Card:
        return Card(case, list(self._sides(case, beside)), score_of(case, self.settings), beside)

    def develop(self) -> None:
        tiles = [tile for tile in self.tiles.values() if not tile.withheld]
        if tiles and is_guarded(self.run):
            self._withhold_copies([tile for tile in tiles if tile.content_hash])
        for source in sorted({tile.source for tile in tiles}):
            own = [tile for tile in tiles if tile.source == source and not tile.withheld]
            pictures = self.library.pictures(source, {t.key: t.content_hash for t in own})
            for tile, picture in zip(own, pictures, strict=True):
                tile.picture = picture

    def _withhold_copies(self, tiles: list[Tile]) -> None:
        """The run compared only what it selected with every reference image, and less strictly."""
        rows = [(tile.source, tile.key, tile.content_hash) for tile in tiles]
        schema = dict.fromkeys(("source", "key", "content_hash"), pl.String)
        copies = self.people.copies(pl.DataFrame(rows, schema, orient="row"))
        trusted = trusts_copy_check(self.run)
        for tile in tiles:
            tile.withheld = tile.content_hash not in copies and not (trusted and tile.copy_checked)
        for name in {(tile.source, tile.identity) for tile in tiles}:
            if any(copies.get(image["content_hash"]) for image in self.folders.get(name, [])):
                for tile in self.tiles.values():
                    if (tile.source, tile.identity) == name:
                        tile.suspect = tile.withheld = True

    def _sides(self, case: Case, beside: Beside) -> Iterator[Side]:
        source, identity, key = case["source"], case["identity"], case.get("key")
        match: list[Any] = [case.get(column) for column in MATCH]
        show = self.settings.show_reference
        hidden = beside == "real person" and not show
        yield Side(source) if hidden else self._side(source, identity, key)
        if beside == "own identity":
            yield self._side(source, identity, without=key)
        elif beside == "match" and match[0]:
            yield self._side(*match)
        elif beside == "real person":
            if show and not match[0] and self.people.at_hand:
                match = list(self.people.nearest_people(self._face(case)).row(0))
            if match[0]:
                yield self._real_person(*match) if show else Side(match[0], real=True)

    def _face(self, case: Case) -> Floats:
        folder = pl.DataFrame(self.folders[case["source"], case["identity"]])
        images = folder.filter(key=case["key"]) if case.get("key") else folder.filter("clean")
        return self.library.centres(images)[1]

    def _side(
        self, source: str, identity: str, key: str | None = None, without: str | None = None
    ) -> Side:
        folder = self.folders.get((source, identity), [])
        rows = [row for row in folder if (row["key"] == key if key else row["key"] != without)]
        tiles = [self._tile(Tile(*(row[name] for name in _TILE))) for row in rows[: self.faces]]
        # With no tile to vouch for it, a name is not shown.
        return Side(source, identity, key, tiles) if tiles else Side(source)

    def _real_person(self, source: str, identity: str | None, key: str | None) -> Side:
        rows = []
        if index := self.library.indexes.get(source):
            own = (pl.col("key") if key else pl.coalesce("identity", "key")) == (key or identity)
            rows = index.items.filter(own).sort("key").select("key", "content_hash").rows()
        tiles = [self._tile(Tile(source, identity or "", *row)) for row in rows[: self.faces]]
        return Side(source, identity or "", key, tiles, real=True)

    def _tile(self, tile: Tile) -> Tile:
        return self.tiles.setdefault((tile.source, tile.key), tile)
