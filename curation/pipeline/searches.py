"""A large search, on this machine or spread over a cluster."""

import threading
import uuid
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.search.gallery import Gallery, Matches
from curation.arrays import Floats
from curation.datasets.workers import Workers
from curation.errors import InputError
from curation.models.devices import resolve_device
from curation.progress import counted, track
from curation.store.vectors import Vectors

QUERIES_PER_TASK = 8192


@dataclass
class Target:
    """Some images, or with `index` their centres. Workers build their own gallery."""

    images: Vectors
    index: IdentityIndex | None
    device: str
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def centres(self) -> Floats:
        assert self.index is not None
        return self.index.centres(self.images, np.ones(len(self.images), bool))

    @cached_property
    def gallery(self) -> Gallery:
        vectors = self.images if self.index is None else self.centres
        return Gallery(vectors, resolve_device(self.device))

    def search(self, title: str, queries: Vectors, floor: float, workers: Workers) -> Matches:
        if not workers.remote:
            with track(title, len(queries)) as advance:
                return self.gallery.best(queries, floor, advance)
        starts = range(0, len(queries), QUERIES_PER_TASK)
        blocks = (queries.select(slice(start, start + QUERIES_PER_TASK)) for start in starts)
        results = workers.map(partial(_search_on_worker, replace(self), floor), blocks)
        found = counted(results, title, len(queries), lambda matches: len(matches.index))
        return Matches(*map(np.concatenate, zip(*found, strict=True)))


_on_worker: dict[str, Target] = {}
_searching = threading.Lock()


def _search_on_worker(target: Target, floor: float, queries: Vectors) -> Matches:
    if not all(part.path.exists() for part in queries.parts[:1] + target.images.parts[:1]):
        raise InputError(
            "The cluster's workers cannot see the embedding store. Put --cache on storage that "
            "every machine has at the same path."
        )
    with _searching:  # One search already uses every core.
        if target.name not in _on_worker:
            _on_worker.clear()
        return _on_worker.setdefault(target.name, target).gallery.best(queries, floor)
