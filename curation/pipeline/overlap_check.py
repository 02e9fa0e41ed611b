"""The pool against the references, as one model sees them. Searches are remembered."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from curation.algorithms.search.gallery import Matches
from curation.algorithms.strays import find_strays, people_of
from curation.arrays import Floats, Ints, Mask
from curation.config.settings import Settings
from curation.datasets.workers import Workers
from curation.pipeline.pool import Pool
from curation.pipeline.searches import Target
from curation.runs.schema import RECORDED_FROM
from curation.store.memo import Memo

HEADROOM = 0.1
"""Copies are sought this far under the threshold, so that a lower one needs no new search."""


@dataclass(frozen=True)
class OverlapCheck:
    pool: Pool
    references: Pool
    strays: Mask
    """The reference images that are unlike the rest of their identity, and so people."""
    first_image: Ints
    """Of each person, in `references`."""
    people: Target
    images: Target
    settings: Settings
    margin: float
    workers: Workers
    found: dict[object, Matches] = field(default_factory=dict)

    @classmethod
    def of(
        cls, pool: Pool, references: Pool, settings: Settings, margin: float, workers: Workers
    ) -> Self:
        vectors, key = references.vectors, ("strays", references.fingerprint)
        found = Memo(settings.cache_folder).cached(
            key, lambda: pl.DataFrame({"stray": find_strays(vectors, references.index)})
        )
        strays = found["stray"].to_numpy()
        rows, index = people_of(references.index, strays)
        people = Target(vectors.select(rows), index, settings.local_device)
        images, first = Target(vectors, None, settings.local_device), rows[index.starts[:-1]]
        return cls(pool, references, strays, first, people, images, settings, margin, workers)

    @property
    def threshold(self) -> float:
        return self.settings.overlap_threshold - self.margin

    @property
    def copy_threshold(self) -> float:
        return self.settings.copy_threshold - self.margin

    @property
    def closeness(self) -> float:
        return max(self.pool.closeness, self.references.closeness)

    def who(self, people: Ints) -> tuple[Ints, Ints]:
        """Some people's identities in `references`, and their image if they are strays."""
        image = self.first_image[people]
        return self.references.index.owner[image], np.where(self.strays[image], image, -1)

    @cached_property
    def individuals(self) -> Ints:
        """For each reference image, the first that a waiver takes for the same person.

        A stray may be a poor photo of its identity, but a folder that is mostly strays is nobody.
        """
        index, rows = self.references.index, np.arange(len(self.strays))
        alone = self.strays & (2 * index.count(self.strays) > index.sizes)[index.owner]
        first = np.minimum.reduceat(np.where(alone, len(rows), rows), index.starts[:-1])
        return np.where(alone, rows, first[index.owner])

    def images_of(self, people: Ints) -> Ints:
        """Their rows in `references`."""
        rows, index = people_of(self.references.index, self.strays)
        return rows[index.rows(people, np.ones(len(rows), bool))]

    def nearest(self, centres: Floats) -> Matches:
        """Some centres against the real people."""
        return self.people.gallery.best(centres, self._floor)

    def nearest_people(self) -> Matches:
        """Every image against the real people."""
        key = "people", self._floor
        if (matches := self._recall(key)) is None:
            vectors = self.pool.as_listed.vectors
            rows, matches = np.flatnonzero(vectors.at >= 0), self._unknown()
            queries = vectors.select(rows)
            found = self.people.search("check overlap", queries, self._floor, self.workers)
            matches.index[rows], matches.score[rows], matches.ceiling[rows] = found
            self._remember(key, matches)
        return matches.at(self.pool.origin)

    def nearest_images(self, rows: Ints) -> Matches:
        """Some images against the reference images. A match may be under the threshold."""
        known, rows = self._recall("copies") or self._unknown(), self.pool.origin[rows]
        limit = self.copy_threshold - self.closeness
        # An earlier search may have matched an image, or ruled it out.
        new = rows[(known.index[rows] < 0) & (known.ceiling[rows] > np.float32(limit))]
        if len(new):
            queries, floor = (
                self.pool.as_listed.vectors.select(new),
                min(limit, self.copy_threshold - HEADROOM),
            )
            found = self.images.search("check copies", queries, floor, self.workers)
            known.index[new], known.score[new], known.ceiling[new] = found
            self._remember("copies", known)
        return known.at(rows)

    @property
    def _floor(self) -> float:
        return min(RECORDED_FROM, self.threshold - self.closeness)

    def _unknown(self) -> Matches:
        count = len(self.pool.vectors)
        scores = (np.full(count, value, np.float32) for value in (np.nan, np.inf))
        return Matches(np.full(count, -1), *scores)

    def _recall(self, key: object) -> Matches | None:
        if key not in self.found:
            if (table := Memo(self.settings.cache_folder).get(self._full(key))) is None:
                return None
            self.found[key] = Matches(*(column.to_numpy(writable=True) for column in table))
        return self.found[key]

    def _remember(self, key: object, matches: Matches) -> None:
        self.found[key] = matches
        Memo(self.settings.cache_folder).put(self._full(key), pl.DataFrame(matches._asdict()))

    def _full(self, key: object) -> object:
        return self.pool.as_listed.fingerprint, self.references.fingerprint, key
