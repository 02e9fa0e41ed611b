"""An identity's main cluster by HDBSCAN.

HDBSCAN's own choice of clusters looks for structure inside the data, so it breaks up one clean
person, or calls them all noise. Here it builds the hierarchy, and that is cut at one level, which
follows how tight the identity is.
"""

import numpy as np

from curation.arrays import Floats, Mask

LEEWAY = 0.1
"""How far the cut may move from the neighbour threshold."""
MOST_IN_HIERARCHY = 2000
"""The hierarchy takes several float64 values a pair, so a larger identity is sampled."""


def main_cluster(similarity: Floats, neighbour_threshold: float, min_samples: int) -> Mask:
    """The largest cluster of core images, and their neighbours. All false if there is none.

    Images are neighbours over half the similarity at which the identity's images typically join
    the hierarchy: a tight identity is cleaned harder, and a loose one is left whole.
    """
    import hdbscan

    count = len(similarity)
    if count < max(min_samples, 2):
        return np.full(count, count >= min_samples)
    some = np.linspace(0, count - 1, min(count, MOST_IN_HIERARCHY)).astype(int)
    distance = np.maximum(1 - similarity[np.ix_(some, some)].astype(np.float64), 0)
    np.fill_diagonal(distance, 0)
    # This package's min_samples leaves out the point itself, unlike DBSCAN's.
    model = hdbscan.HDBSCAN(2, min_samples=max(min_samples - 1, 1), metric="precomputed")
    tree = model.fit(distance).single_linkage_tree_

    typical = 1 - np.median(tree.to_numpy()[:, 2])
    cut = np.clip(typical / 2, neighbour_threshold - LEEWAY, neighbour_threshold + LEEWAY)
    labels = tree.get_clusters(1 - cut, min_cluster_size=2)
    if labels.max() < 0:
        return np.zeros(count, bool)
    core = some[labels == np.bincount(labels[labels >= 0]).argmax()]
    return (similarity[core] > cut).any(axis=0)
