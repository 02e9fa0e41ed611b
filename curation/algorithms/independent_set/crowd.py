"""Find conflicts, and work on identities that have too many to store, in bounded memory."""

import numpy as np

from curation.algorithms.independent_set.graph import Graph
from curation.algorithms.search.codes import sample
from curation.algorithms.search.exact import over
from curation.algorithms.search.gallery import Gallery
from curation.algorithms.search.kernels import Kernel
from curation.arrays import Floats, Ints, Mask
from curation.progress import track

TILE = 1024
STRETCH = 8 * TILE
DENSE = 0.01
"""Where a larger share of all pairs conflict, whole tiles are counted faster than single pairs."""


def find_conflicts(
    centres: Floats, threshold: float, device: str, most: int
) -> tuple[Graph | None, Ints]:
    """The graph, unless it has more than `most` edges, and each identity's number of conflicts."""
    count = len(centres)
    if count**2 / 2 > most:
        some = sample(centres, TILE, np.random.default_rng(0))
        density = np.triu(over(some, some, threshold), 1).mean() * 2
        if density > DENSE and density * count**2 / 2 > 2 * most:
            return None, _count_by_tile(centres, threshold)
    links, degree, found = [], np.zeros(count, np.int64), 0
    for pairs in Gallery(centres, device).links(threshold):
        degree += np.bincount(np.concatenate(pairs), minlength=count)
        found += len(pairs[0])
        if found <= most:
            links.append(np.array(pairs, np.int32))
    return Graph.of_links(count, links) if found <= most else None, degree


def _count_by_tile(centres: Floats, threshold: float) -> Ints:
    starts = range(0, len(centres), TILE)

    def onwards(top: int) -> Ints:
        counts = np.zeros(len(centres), np.int64)
        for left in starts[top // TILE :]:
            tile = over(centres[top : top + TILE], centres[left : left + TILE], threshold)
            ones = (np.triu(tile, 1) if left == top else tile).view(np.uint8)
            counts[top : top + TILE] += ones.sum(axis=1, dtype=np.uint16)
            counts[left : left + TILE] += ones.sum(axis=0, dtype=np.uint16)
        return counts

    degree = np.zeros(len(centres), np.int64)
    with track("count conflicts", len(centres), "identities") as advance:
        for top, counts in zip(starts, Kernel().map(onwards, starts), strict=True):
            degree += counts
            advance(min(TILE, len(centres) - top))
    return degree


def keep_in_order(centres: Floats, threshold: float, order: Ints, device: str) -> Mask:
    """Keep each identity of `order` in turn unless it conflicts with one already kept."""
    kept = np.zeros(len(centres), bool)
    for start in range(0, len(order), STRETCH):
        waiting = order[start : start + STRETCH]
        waiting = waiting[
            Gallery(centres[kept], device).best(centres[waiting], threshold).index < 0
        ]
        while len(waiting):
            block, waiting = waiting[:TILE], waiting[TILE:]
            later = np.triu(over(centres[block], centres[block], threshold), 1)
            free = np.ones(len(block), bool)
            for row in range(len(block)):
                if free[row]:
                    free &= ~later[row]
            kept[block[free]] = True
            waiting = waiting[~over(centres[waiting], centres[block[free]], threshold).any(axis=1)]
    return kept


def degree_bound(degree: Ints) -> int:
    """Each of k identities without a mutual conflict has at most n - k conflicts."""
    contested = np.sort(degree[degree > 0])
    fits = contested <= len(contested) - np.arange(1, len(contested) + 1)
    return int(np.count_nonzero(degree == 0) + np.count_nonzero(fits))
