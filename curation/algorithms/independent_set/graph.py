"""The conflict graph, and the greedy rules and single moves on it."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from curation.arrays import Ints, Mask


@dataclass(frozen=True)
class Graph:
    """Identities are vertices, and conflicts are edges."""

    matrix: csr_array
    """Symmetric, with sorted rows."""

    @classmethod
    def of_links(cls, size: int, links: list[NDArray]) -> "Graph":
        """From blocks of shape (2, edges) that name each edge once."""
        first, second = np.concatenate([np.empty((2, 0), np.int32), *links], axis=1, dtype=np.int32)
        ends = np.concatenate([first, second]), np.concatenate([second, first])
        matrix = csr_array((np.ones(len(ends[0]), np.int8), ends), shape=(size, size))
        matrix.sort_indices()
        return cls(matrix)

    def __len__(self) -> int:
        return self.matrix.shape[0]

    @cached_property
    def degree(self) -> Ints:
        return np.diff(self.matrix.indptr).astype(np.int64)

    @cached_property
    def neighbours(self) -> list[Ints]:
        ends, bounds = self._ends, self.matrix.indptr.tolist()
        return [ends[bounds[vertex] : bounds[vertex + 1]] for vertex in range(len(self))]

    @cached_property
    def component(self) -> Ints:
        return csgraph.connected_components(self.matrix, directed=False)[1].astype(np.int64)

    @cached_property
    def _ends(self) -> Ints:
        return self.matrix.indices.astype(np.int64, copy=False)

    def among(self, vertices: Ints) -> "Graph":
        """The graph of some vertices, given in ascending order."""
        return Graph(self.matrix[vertices][:, vertices])

    def around(self, vertices: Ints) -> Ints:
        """The neighbours of each of the vertices, end to end."""
        degree = self.degree[vertices]
        shift = np.repeat(self.matrix.indptr[vertices] - (np.cumsum(degree) - degree), degree)
        return self._ends[np.arange(len(shift)) + shift]

    def conflicts(self, kept: Mask) -> Ints:
        """How many kept neighbours each vertex has."""
        return np.bincount(self.around(np.flatnonzero(kept)), minlength=len(self))


def in_order(graph: Graph, order: Ints) -> Mask:
    """Keep each vertex in turn unless it conflicts with one already kept."""
    kept = np.ones(len(graph), bool)
    for vertex in order.tolist():
        if kept[vertex]:
            kept[graph.neighbours[vertex]] = False
    return kept


def least_conflicted_first(graph: Graph, sizes: Ints) -> Mask:
    """Keep the vertex with the fewest conflicts left, drop its neighbours, and so on."""
    count, degree = len(graph), graph.degree.copy()
    by_place = np.argsort(-sizes, kind="stable")
    place = np.argsort(by_place)
    kept, undecided = np.zeros(count, bool), np.ones(count, bool)
    queue = np.sort(degree * count + place).tolist()
    while queue:
        vertex = by_place[heapq.heappop(queue) % count]
        if not undecided[vertex]:
            continue
        dropped = graph.neighbours[vertex][undecided[graph.neighbours[vertex]]]
        kept[vertex], undecided[vertex], undecided[dropped] = True, False, False
        if len(dropped):
            eased = graph.around(dropped)
            eased, times = np.unique(eased[undecided[eased]], return_counts=True)
            degree[eased] -= times
            for key in (degree[eased] * count + place[eased]).tolist():
                heapq.heappush(queue, key)
    return kept


def heavier(graph: Graph, weights: NDArray, first: Mask, second: Mask) -> Mask:
    """In each connected part, whichever answer weighs more. `first` wins ties."""
    gain = np.bincount(graph.component, weights * second - weights * first)
    return np.where(gain[graph.component] > 0, second, first)


def improve(graph: Graph, kept: Mask, take: Callable[[int, Ints], bool], most: int) -> Mask:
    """Swap vertices in for as long as `take(vertex, those that it would evict)` agrees.

    Only swaps that evict at most `most` are offered.
    """
    kept, conflicts, moved = kept.copy(), graph.conflicts(kept), True
    while moved:
        moved = False
        for vertex in np.flatnonzero(~kept & (conflicts <= most)).tolist():
            evicted = graph.neighbours[vertex][kept[graph.neighbours[vertex]]]
            if len(evicted) <= most and take(vertex, evicted):
                kept[vertex], kept[evicted], moved = True, False, True
                conflicts[graph.neighbours[vertex]] += 1
                for other in evicted:
                    conflicts[graph.neighbours[other]] -= 1
    return kept
