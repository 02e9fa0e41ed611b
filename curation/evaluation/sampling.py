"""Draws distinct mated and non-mated pairs from images whose identities are known."""

import numpy as np

from curation.arrays import Ints


def count_pairs(identity: Ints, group: Ints) -> tuple[int, int]:
    """How many mated pairs there are, and how many non-mated ones inside a group."""
    mated, alike = (int((n * (n - 1) // 2).sum()) for n in map(np.bincount, (identity, group)))
    return mated, alike - mated


def draw_pairs(identity: Ints, group: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Rows of images, (count, 2, 2): a mated pair, then a non-mated one from inside a group.

    Images are sorted by group, and those of an identity are together. `count_pairs` must allow
    `count` of both kinds. Mated pairs are spread evenly over identities, the others over groups.
    """
    after = np.arange(1, len(identity) + 1)
    identity_end, group_end = _ends(identity), _ends(group)
    mated = _draw(after, identity_end, identity, count, rng)
    others = _draw(identity_end, group_end, group, count, rng)
    return np.stack([mated, others], axis=1)


def _ends(labels: Ints) -> Ints:
    """For each image, the row after the last one with its label."""
    ends = np.append(np.flatnonzero(np.diff(labels)) + 1, len(labels))
    return np.repeat(ends, np.diff(ends, prepend=0))


def _draw(low: Ints, high: Ints, stratum: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Pairs (i, j) with low[i] <= j < high[i], picked by number so that none is ever listed."""
    starts = np.append(0, np.cumsum(high - low))
    edges = starts[np.append(0, np.unique(_ends(stratum)))]
    sizes = np.diff(edges)
    left, numbers = count, []
    for done, each in enumerate(np.lexsort((rng.random(len(sizes)), sizes))):
        share = min(sizes[each], left // (len(sizes) - done))
        numbers.append(edges[each] + rng.choice(sizes[each], share, replace=False))
        left -= share
    number = rng.permutation(np.concatenate(numbers))
    first = np.searchsorted(starts, number, side="right") - 1
    return rng.permuted(np.stack([first, low[first] + number - starts[first]], axis=1), axis=1)
