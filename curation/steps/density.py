"""An identity's main cluster by HDBSCAN."""

import numpy as np

from curation.arrays import Floats, Mask


def main_cluster(similarity: Floats, neighbour_threshold: float, min_samples: int) -> Mask:
    import hdbscan

    if len(similarity) < max(min_samples, 2):
        return np.zeros(len(similarity), bool)
    distance = np.maximum(1 - similarity.astype(np.float64), 0)
    np.fill_diagonal(distance, 0)
    labels = hdbscan.HDBSCAN(
        min_cluster_size=max(min_samples, 2),
        min_samples=max(min_samples - 1, 1),
        metric="precomputed",
        allow_single_cluster=True,
        cluster_selection_epsilon=1 - neighbour_threshold,
    ).fit_predict(distance)
    if labels.max() < 0:
        return labels >= 0
    return labels == np.bincount(labels[labels >= 0]).argmax()
