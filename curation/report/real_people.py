"""Faces against a run's references, for what the run itself did not have to ask."""

from functools import cached_property

import numpy as np
import polars as pl

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.measures import nearest_other, some
from curation.algorithms.search.gallery import Gallery
from curation.algorithms.strays import find_strays, people_of
from curation.arrays import Floats, Ints, Rows
from curation.report.library import Library
from curation.runs.privacy import is_guarded, limits
from curation.store.vectors import Vectors

MULTIPLICATIONS = 2e10
"""The most that the search for near copies may take."""
WARM_UP = 2048


class RealPeople:
    def __init__(self, library: Library) -> None:
        self.library, self.run = library, library.run
        self.names = [each.name for each in self.run.references]
        self.at_hand = bool(self.names) and all(name in library.indexes for name in self.names)
        """Whether faces can still be compared with every reference image."""
        self._copies: dict[str, bool] = {}

    def prepare(self) -> None:
        """For one who will ask `copies` often: search enough to get the gallery's fast path."""
        if self.at_hand and is_guarded(self.run):
            faces = self.library.indexes.get(self.run.sources[0].name)
            if faces and len(rows := some(np.flatnonzero(faces.vectors.at >= 0), WARM_UP)):
                # A gallery of its own, since the one in use would wait for this.
                gallery = Gallery(self._vectors)
                gallery.best(faces.vectors[rows], limits(self.run).copy)
                self.gallery = gallery

    def copies(self, images: pl.DataFrame) -> dict[str, bool]:
        """By content hash, whether each is like a reference image. Absent if it cannot be told."""
        new = images.filter(~pl.col("content_hash").is_in(list(self._copies)))
        if self.at_hand and new.height:
            vectors = self.library.vectors(new)
            stored = np.flatnonzero(vectors.at >= 0)
            over = self.gallery.best(vectors[stored], limits(self.run).copy).index >= 0
            self._copies |= zip(new["content_hash"].gather(stored), over.tolist(), strict=True)
        return self._copies

    @property
    def searchable(self) -> int:
        """For how many images `nearest_images` is quick."""
        count, width = self._vectors.shape
        return max(1, min(20_000, int(MULTIPLICATIONS / count / width)))

    def nearest_images(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the `score` and the name of the nearest reference image."""
        found, score = _nearest(self.library.vectors(rows)[:], self._vectors)
        return rows.with_columns(*self._matched(found), score=score)

    def nearest_people(self, faces: Floats) -> pl.DataFrame:
        """Who each is nearest to. `matched_key` is given for an image unlike its identity."""
        first, stray, centres = self._people
        rows = first[_nearest(faces, centres)[0]]
        key = pl.when(pl.Series(stray[rows])).then("matched_key")
        return self._matched(rows).with_columns(matched_key=key)

    @cached_property
    def gallery(self) -> Gallery:
        return Gallery(self._vectors)

    @cached_property
    def _items(self) -> pl.DataFrame:
        """The embedded reference images, identity by identity."""
        items = pl.concat(
            self.library.indexes[name].items.select(
                source=pl.lit(name), identity=pl.coalesce("identity", "key"), key="key"
            )
            for name in self.names
        )
        embedded = items.with_row_index("row").filter(self._stored.at >= 0)
        return embedded.sort("source", "identity", maintain_order=True)

    @cached_property
    def _stored(self) -> Vectors:
        each = [self.library.indexes[name].vectors for name in self.names]
        return Vectors.joined(each, each[0].width)

    @cached_property
    def _vectors(self) -> Vectors:
        return self._stored.select(self._items["row"].to_numpy())

    @cached_property
    def _people(self) -> tuple[Ints, np.ndarray, Floats]:
        sizes = self._items.group_by("source", "identity", maintain_order=True).len()["len"]
        index = IdentityIndex.of_sizes(sizes.to_numpy())
        strays = find_strays(self._vectors, index)
        rows, people = people_of(index, strays)
        centres = people.centres(self._vectors.select(rows), np.ones(len(rows), bool))
        return rows[people.starts[:-1]], strays, centres

    def _matched(self, rows: Ints) -> pl.DataFrame:
        return self._items[rows].select(pl.exclude("row").name.prefix("matched_"))


def _nearest(faces: Floats, gallery: Rows) -> tuple[Ints, Floats]:
    return nearest_other(faces, np.full(len(faces), -1), gallery, np.zeros(len(gallery), int))
