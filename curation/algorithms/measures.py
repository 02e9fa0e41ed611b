"""Measures of a whole set. They describe it and decide no verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    def consistency(self) -> Floats:
        """DCFace's: the share of each identity's images that match its centre. NaN with none."""
        return _ratio(self.matching, self.images)

    @property
    def variety(self) -> Floats:
        """One less the mean similarity of two of an identity's images. NaN with fewer."""
        pairs = np.einsum("nd,nd->n", self.total, self.total) - self.images
        return 1 - _ratio(pairs, self.images * (self.images - 1))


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
    return mean(keep_in_order(centres, MATCH, np.arange(len(centres)), "cpu"))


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


def some(items: Ints, most: int) -> Ints:
    """A seeded sample, in the order given."""
    if len(items) <= most:
        return items
    return items[np.sort(np.random.default_rng(0).choice(len(items), most, replace=False))]


def mean(values: np.ndarray) -> float | None:
    """Of those that are not NaN."""
    known = values[~np.isnan(values)]
    return round(float(known.mean(dtype=np.float64)), 4) if len(known) else None


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> Floats:
    return np.where(wholes > 0, parts / np.maximum(wholes, 1), np.nan).astype(np.float32)
