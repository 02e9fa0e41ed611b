"""DBSCAN on many small graphs at once."""

import numpy as np

from curation.arrays import Ints, Mask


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


def cluster_sizes(labels: Ints) -> Ints:
    """The size of each point's cluster, or 0 for noise."""
    count = len(labels)
    span = labels.max() + 2
    slots = labels + 1 + span * np.arange(count)[:, None]
    return np.bincount(slots.ravel())[slots] * (labels >= 0)


def largest(labels: Ints) -> Mask:
    """The largest cluster of each graph, and of equals the first. All false if there is none."""
    rank = cluster_sizes(labels) * (labels.max() + 2) - np.maximum(labels, 0)
    best = np.take_along_axis(labels, rank.argmax(axis=1, keepdims=True), axis=1)
    return (labels == best) & (labels >= 0)
