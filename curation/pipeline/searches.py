"""The two large searches: remembered between runs, and sent to a cluster if there is one."""

import threading
import uuid
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.search.gallery import Gallery, Matches
from curation.arrays import Floats, Ints
from curation.config.settings import Settings
from curation.datasets.workers import Workers
from curation.errors import InputError
from curation.models.devices import resolve_device
from curation.pipeline.intake import Pools
from curation.pipeline.overlap import OverlapCheck, matches_at
from curation.pipeline.pool import Pool
from curation.progress import counted, track
from curation.runs.schema import RECORDED_FROM
from curation.store.memo import Memo
from curation.store.vectors import Vectors

QUERIES_PER_TASK = 8192
HEADROOM = 0.1
"""Copies are sought this far under the threshold, so that a lower one needs no new search."""


@dataclass
class _Target:
    """The reference images, or with `groups` their centres. Workers build their own gallery."""

    images: Vectors
    groups: IdentityIndex | None
    device: str
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def centres(self) -> Floats:
        assert self.groups is not None
        return self.groups.centres(self.images, np.ones(len(self.images), bool))

    @cached_property
    def gallery(self) -> Gallery:
        vectors = self.images if self.groups is None else self.centres
        return Gallery(vectors, resolve_device(self.device))


_on_worker: dict[str, _Target] = {}
_searching = threading.Lock()


def _search_on_worker(target: _Target, floor: float, queries: Vectors) -> Matches:
    if not all(part.path.exists() for part in queries.parts[:1] + target.images.parts[:1]):
        raise InputError(
            "The cluster's workers cannot see the embedding store. Put --cache on storage that "
            "every machine has at the same path."
        )
    with _searching:  # One search already uses every core.
        if target.name not in _on_worker:
            _on_worker.clear()
        return _on_worker.setdefault(target.name, target).gallery.best(queries, floor)


def _matches(table: pl.DataFrame) -> Matches:
    return Matches(*(table[name].to_numpy(writable=True) for name in Matches._fields))


def screens_for(pools: Pools, settings: Settings, workers: Workers) -> list[OverlapCheck]:
    """The overlap checks. Without a reference there are none."""
    if not pools.references.parts:
        return []
    return [Searches(pools.sources, pools.references, settings, pools.margin, workers).screen()]


@dataclass
class Searches:
    """One model's pool against its references."""

    pool: Pool
    references: Pool
    settings: Settings
    margin: float
    workers: Workers

    def screen(self) -> OverlapCheck:
        rows, people = self.references.people
        return OverlapCheck(
            self.pool.vectors,
            self._centres.centres,
            self._centres.gallery,
            self.settings.overlap_threshold - self.margin,
            self.settings.copy_threshold - self.margin,
            lambda: self.nearest_centres,
            self.nearest_images,
            rows[people.starts[:-1]],
        )

    @cached_property
    def nearest_centres(self) -> Matches:
        floor = min(RECORDED_FROM, self.settings.overlap_threshold - self.margin)

        def search() -> pl.DataFrame:
            found = self._search("check overlap", self._centres, self.pool.vectors, floor)
            return pl.DataFrame(found._asdict())

        return _matches(self._memo.cached((self._key, "centres", floor), search))

    def nearest_images(self, rows: Ints) -> Matches:
        """Search only for images that an earlier search neither matched nor ruled out."""
        known, floor = self._known_copies, self.settings.copy_threshold - self.margin
        new = rows[(known.index[rows] < 0) & (known.ceiling[rows] > np.float32(floor))]
        if len(new):
            queries = self.pool.vectors.select(new)
            found = self._search("check copies", self._images, queries, floor - HEADROOM)
            known.index[new], known.score[new], known.ceiling[new] = found
            self._memo.put((self._key, "copies"), pl.DataFrame(known._asdict()))
        return matches_at(known, rows)

    def _search(self, title: str, target: _Target, queries: Vectors, floor: float) -> Matches:
        if not self.workers.remote:
            with track(title, len(queries)) as advance:
                return target.gallery.best(queries, floor, advance)
        starts = range(0, len(queries), QUERIES_PER_TASK)
        blocks = (queries.select(slice(start, start + QUERIES_PER_TASK)) for start in starts)
        results = self.workers.map(partial(_search_on_worker, replace(target), floor), blocks)
        found = counted(results, title, len(queries), lambda matches: len(matches.index))
        return Matches(*map(np.concatenate, zip(*found, strict=True)))

    @cached_property
    def _known_copies(self) -> Matches:
        if (known := self._memo.get((self._key, "copies"))) is not None:
            return _matches(known)
        count = len(self.pool.vectors)
        unknown = (np.full(count, value, np.float32) for value in (np.nan, np.inf))
        return Matches(np.full(count, -1), *unknown)

    @cached_property
    def _centres(self) -> _Target:
        rows, people = self.references.people
        return _Target(self.references.vectors.select(rows), people, self.settings.device)

    @cached_property
    def _images(self) -> _Target:
        return _Target(self.references.vectors, None, self.settings.device)

    @cached_property
    def _memo(self) -> Memo:
        return Memo(self.settings.cache_folder)

    @cached_property
    def _key(self) -> tuple[str, str]:
        return self.pool.fingerprint, self.references.fingerprint
