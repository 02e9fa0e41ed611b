"""Which identities stay when not all fit: evenly over k-means clusters, or at random."""

from typing import Literal

import numpy as np

from curation.arrays import Floats, Ints

MOST_CLUSTERS = 1000
IDENTITIES_A_CLUSTER = 20


def priority(centres: Floats, method: Literal["coverage", "random"] = "coverage") -> Ints:
    """Each identity's rank. Under `coverage`, any prefix takes equally from each cluster."""
    shuffled = np.random.default_rng(0).permutation(len(centres))
    clusters = min(len(centres) // IDENTITIES_A_CLUSTER, MOST_CLUSTERS)
    if method == "random" or clusters < 2:
        return shuffled
    import faiss

    means = faiss.Kmeans(
        centres.shape[1],
        clusters,
        niter=8,
        spherical=True,
        min_points_per_centroid=1,
        max_points_per_centroid=40,
    )
    means.train(centres)
    cluster = means.assign(centres)[1]
    order = np.lexsort((shuffled, cluster))
    turn = np.empty_like(order)
    turn[order] = np.arange(len(order)) - np.searchsorted(cluster[order], cluster[order])
    return np.argsort(np.lexsort((shuffled, turn)))
