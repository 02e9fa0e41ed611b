"""Measures of a whole set. They describe it and decide no verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.independent_set.crowd import keep_in_order
from curation.arrays import Floats, Ints, Mask, Rows, unit

MATCH = 0.3
"""DCFace's threshold for uniqueness and consistency."""
_TILE = 2048


@dataclass(frozen=True)
class Portraits:
    """For each of some identities: what some of its images add up to."""

    images: Ints
    matching: Ints
    """How many of them match their own centre."""
    total: Floats

    @property
    def centres(self) -> Floats:
        return unit(self.total[self.images > 0])

    @property
    def consistency(self) -> float | None:
        """DCFace's: the mean share of an identity's images that match its centre."""
        present = self.images > 0
        return _mean(self.matching[present] / self.images[present])

    @property
    def variety(self) -> float | None:
        """One less the mean similarity of two images of one identity."""
        count, total = self.images[self.images > 1], self.total[self.images > 1]
        return _mean(1 - (np.einsum("nd,nd->n", total, total) - count) / (count * (count - 1)))


def portraits(
    vectors: Rows, groups: IdentityIndex, identities: Ints, subsets: Sequence[Mask]
) -> list[Portraits]:
    """Sum up ascending `identities` once for each subset of the images, in one read."""
    shape = len(subsets), len(identities)
    images, matching = np.zeros((2, *shape), np.int64)
    total = np.zeros((*shape, vectors.shape[1]), np.float32)
    inside = np.stack(subsets, axis=1)
    for members, rows in groups.batches(groups.rows(identities, inside.sum(axis=1) > 0)):
        batch, weights, places = vectors[rows], inside[rows], np.searchsorted(identities, members)
        sums = weights.mT.astype(np.float32) @ batch
        matches = (batch @ unit(sums).mT > MATCH) & weights
        images[:, places], matching[:, places] = weights.sum(axis=1).T, matches.sum(axis=1).T
        total[:, places] = sums.swapaxes(0, 1)
    return list(map(Portraits, images, matching, total))


def uniqueness(centres: Floats) -> float | None:
    """DCFace's: the share left when each centre in turn must match none that was kept."""
    return _mean(keep_in_order(centres, MATCH, np.arange(len(centres)), "cpu"))


def diversity(centres: Floats) -> float | None:
    """The Vendi score of order 2: how many wholly unlike faces would be spread as widely."""
    if not len(centres):
        return None
    return round(len(centres) ** 2 / float(np.square(centres.T @ centres).sum()), 1)


def nearest_other(
    queries: Floats, owner: Ints, gallery: Rows, gallery_owner: Ints
) -> tuple[Ints, Floats]:
    """Each query's nearest row of another owner, and its similarity: -1 and -inf if none.

    `gallery_owner` must ascend.
    """
    index, score = np.full(len(queries), -1), np.full(len(queries), -np.inf, np.float32)
    for start in range(0, len(gallery), _TILE):
        tile, owners = gallery[start : start + _TILE], gallery_owner[start : start + _TILE]
        product = queries @ tile.T
        own = np.flatnonzero((owner >= owners[0]) & (owner <= owners[-1]))
        firsts, ends = np.searchsorted(owners, [owner[own], owner[own] + 1]).tolist()
        for row, first, end in zip(own.tolist(), firsts, ends, strict=True):
            product[row, first:end] = -np.inf
        columns = product.argmax(axis=1)
        found = product[np.arange(len(queries)), columns]
        better = found > score
        index[better], score[better] = start + columns[better], found[better]
    return index, score


def chance_similarity(scores: Floats, people: int, rate: float) -> float:
    """What a stranger's nearest of so many people is over at this rate, given some pairs' scores.

    It takes them to be normal. Real tails are longer, so it errs low.
    """
    median = float(np.median(scores))
    deviation = 1.4826 * float(np.median(np.abs(scores - median)))
    return median + deviation * NormalDist().inv_cdf((1 - rate) ** (1 / people))


def threshold_for(scores: Floats, rate: float) -> float | None:
    """The lowest threshold, in thousandths, that at most `rate` of the scores are over.

    None if there are too few scores to see so low a rate.
    """
    allowed = int(rate * len(scores) + 1e-9)
    if not allowed:
        return None
    return float(np.ceil(float(np.sort(scores)[-allowed - 1]) * 1000) / 1000)


def some(items: Ints, most: int) -> Ints:
    """A seeded sample, in the order given."""
    if len(items) <= most:
        return items
    return items[np.sort(np.random.default_rng(0).choice(len(items), most, replace=False))]


def _mean(values: np.ndarray) -> float | None:
    return round(float(values.mean()), 4) if len(values) else None
