"""Find the strangers inside each identity."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from curation.algorithms.identity_index import IdentityIndex
from curation.arrays import Floats, Ints, Mask, Rows

MAX_IMAGES_PER_IDENTITY = 20_000
"""Cleaning holds a byte for each pair of an identity's images, and sampling four."""
MAX_STRANGER_CUT = 0.4
FEWEST_IDENTITIES_FOR_CUT = 10
_SAMPLED_IDENTITIES = 1000
_SAMPLED_IMAGES = 2000


@dataclass(frozen=True)
class Clusters:
    """For each image: is it in its identity's main cluster, and how near is the rest of that."""

    inside: Mask
    similarity: Floats


def dbscan(neighbours: Mask, min_samples: int) -> Ints:
    """Label a batch of (k, k) neighbour graphs exactly as scikit-learn's DBSCAN would."""
    core = np.count_nonzero(neighbours, axis=2) >= min_samples
    labels = np.full(core.shape, -1)
    cluster = 0
    while (unseen := core & (labels < 0)).any():
        graphs = np.flatnonzero(unseen.any(axis=1))
        points = unseen[graphs].argmax(axis=1)
        labels[graphs, points] = cluster
        while len(graphs):
            firsts = np.flatnonzero(np.diff(graphs, prepend=-1))
            growing = graphs[firsts]
            reached = np.logical_or.reduceat(neighbours[graphs, points], firsts)
            graphs, points = np.nonzero(reached & (labels[growing] < 0))
            graphs = growing[graphs]
            labels[graphs, points] = cluster
            spreads = core[graphs, points]
            graphs, points = graphs[spreads], points[spreads]
        cluster += 1
    return labels


def main_clusters(
    vectors: Rows,
    groups: IdentityIndex,
    where: Mask,
    *,
    cleaner: str,
    threshold: float,
    min_samples: int,
    advance: Callable[[int], object] = lambda _: None,
) -> Clusters:
    """Cluster the images for which `where` holds, and keep each identity's largest cluster."""
    inside = np.zeros(len(where), bool)
    similarity = np.full(len(where), np.nan, np.float32)
    for _, rows in groups.batches(np.flatnonzero(where)):
        batch = vectors[rows]
        if rows.shape[1] < min_samples:
            whole = _neighbours(batch, threshold).all(axis=(1, 2))
            kept = np.broadcast_to(np.reshape(whole, (-1, 1)), rows.shape)
        elif cleaner == "hdbscan":
            from curation.algorithms.density import main_cluster

            kept = np.stack([main_cluster(one @ one.T, threshold, min_samples) for one in batch])
        else:
            kept = _largest(dbscan(_neighbours(batch, threshold), min_samples))
        inside[rows] = kept
        similarity[rows] = _against_the_rest(batch, kept | ~kept.any(axis=1, keepdims=True))
        advance(rows.size)
    return Clusters(inside, similarity)


def stranger_cut(
    vectors: Rows, groups: IdentityIndex, where: Mask, identities: Ints
) -> float | None:
    """How near a stranger's image gets to a centre, or None with too few identities to tell.

    The median plus three robust deviations, which duplicate identities do not move.
    """
    identities = _spread(identities[groups.count(where)[identities] > 0], _SAMPLED_IDENTITIES)
    if len(identities) < FEWEST_IDENTITIES_FOR_CUT:
        return None
    rows = _spread(groups.rows(identities, where), _SAMPLED_IMAGES)
    scores = vectors[rows] @ groups.centres(vectors, where, identities).T
    scores = scores[groups.owner[rows][:, None] != identities]
    median = np.median(scores)
    deviation = 1.4826 * np.median(np.abs(scores - median))
    return round(min(float(median + 3 * deviation), MAX_STRANGER_CUT), 4)


def stranger_median(sample: Floats, owner: Ints) -> float | None:
    """The median similarity of images of different identities, given at least four of them."""
    if len(np.unique(owner)) < 4:
        return None
    return float(np.median((sample @ sample.T)[owner[:, None] != owner]))


def _spread(items: Ints, most: int) -> Ints:
    return items[np.linspace(0, len(items), min(most, len(items)), endpoint=False, dtype=int)]


def _neighbours(batch: Floats, threshold: float) -> Mask:
    count, size, _ = batch.shape
    neighbours = np.empty((count, size, size), bool)
    for start in range(0, size, 1024):
        rows = slice(start, start + 1024)
        neighbours[:, rows] = batch[:, rows] @ batch.mT > threshold
    return neighbours


def _largest(labels: Ints) -> Mask:
    sizes = np.zeros((len(labels), labels.max() + 2), np.int64)
    np.add.at(sizes, (np.arange(len(labels))[:, None], labels), labels >= 0)
    return labels == sizes.argmax(axis=1)[:, None]


def _against_the_rest(batch: Floats, members: Mask) -> Floats:
    """Each image against the centre of the other members. NaN where there are none."""
    total = members[:, None, :].astype(np.float32) @ batch
    dots = (batch @ total.mT)[..., 0]
    squared = np.einsum("nid,nid->ni", total, total) + members * (1 - 2 * dots)
    alone = members.sum(axis=1, keepdims=True) - members < 1
    scores = (dots - members) / np.sqrt(np.maximum(squared, 1e-12))
    return np.where(alone, np.nan, scores).astype(np.float32)
