"""Work on identities with too many conflicts to store, a tile of pairs at a time."""

import numpy as np

from curation.arrays import Floats, Ints, Mask
from curation.progress import track
from curation.steps.search_engines import Engine
from curation.steps.search_exact import over

TILE = 1024


def count_conflicts(centres: Floats, threshold: float) -> Ints:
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
        for top, counts in zip(starts, Engine().map(onwards, starts), strict=True):
            degree += counts
            advance(min(TILE, len(centres) - top))
    return degree


def keep_in_order(centres: Floats, threshold: float, order: Ints) -> Mask:
    """Keep each identity in turn unless it conflicts with one already kept."""
    kept = np.empty(0, np.int64)
    for start in range(0, len(order), TILE):
        block = order[start : start + TILE]
        for left in range(0, len(kept), TILE):
            earlier = centres[kept[left : left + TILE]]
            block = block[~over(centres[block], earlier, threshold).any(axis=1)]
        later = np.triu(over(centres[block], centres[block], threshold), 1)
        free = np.ones(len(block), bool)
        for row in range(len(block)):
            if free[row]:
                free &= ~later[row]
        kept = np.append(kept, block[free])
    return np.isin(np.arange(len(centres)), kept)


def degree_bound(degree: Ints) -> int:
    """Each of k identities without a mutual conflict has at most n - k conflicts."""
    contested = np.sort(degree[degree > 0])
    fits = contested <= len(contested) - np.arange(1, len(contested) + 1)
    return int(np.count_nonzero(degree == 0) + np.count_nonzero(fits))
