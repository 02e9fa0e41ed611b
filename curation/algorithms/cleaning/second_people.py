"""Part two people whom DBSCAN has joined, as one lucky pair of neighbours is enough to do."""

import numpy as np

from curation.algorithms.cleaning.dbscan import largest
from curation.arrays import Floats, Ints, Mask

_POWER_STEPS = 4
_MOVES = 2
_FEWEST = 2
"""One image alone is left to the stranger cut."""


def part_people(similarity: Floats, labels: Ints, strangers: float, likeness: float) -> Ints:
    """Split each identity's largest cluster for as long as it is two people, and label the parts.

    Two parts are two people if their mean similarity is under `likeness` of that within them, both
    counted from the `strangers`' median. That ratio estimates the similarity of the people
    themselves, however loose their images are.
    """
    labels, identities = labels.copy(), np.arange(len(labels))
    while len(identities):
        members = largest(labels[identities])
        parts = _halves(similarity, members)
        sizes = parts.sum(axis=1)
        sums = parts.mT @ similarity @ parts
        within = (sums.diagonal(axis1=1, axis2=2) - sizes) / np.maximum(sizes * (sizes - 1), 1)
        between = sums[:, 0, 1] / np.maximum(sizes.prod(axis=1), 1)
        two = (sizes >= _FEWEST).all(axis=1)
        two &= _apart(between, within[:, 0], within[:, 1], strangers, likeness)
        identities, similarity = identities[two], _of(similarity, two)
        unused = labels[identities].max(axis=1, keepdims=True) + 1
        labels[identities] = np.where(parts[two, :, 1] > 0, unused, labels[identities])
    return labels


def second_people(similarity: Floats, labels: Ints, strangers: float, likeness: float) -> Mask:
    """The images of those smaller clusters that show another person than the largest does."""
    main = largest(labels)
    second = (labels >= 0) & ~main
    some = second.sum(axis=1) > 0
    similarity, labels, main = _of(similarity, some), labels[some], main[some]
    cluster = labels + 1 + (labels.shape[1] + 1) * np.arange(len(labels))[:, None]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(cluster.ravel(), values.ravel())[cluster]

    sizes = total(np.ones(cluster.shape))
    within = total(similarity.sum(axis=2, where=labels[..., None] == labels[:, None]) - 1)
    within = within / np.maximum(sizes * (sizes - 1), 1)
    between = total(similarity.mean(axis=2, where=main[:, None])) / sizes
    within_main = within.mean(axis=1, where=main, keepdims=True)
    second[some] &= (sizes >= _FEWEST) & _apart(between, within, within_main, strangers, likeness)
    return second


def _apart(
    between: Floats, first: Floats, second: Floats, strangers: float, likeness: float
) -> Mask:
    scale = np.sqrt(np.maximum(first - strangers, 0) * np.maximum(second - strangers, 0))
    return between - strangers < likeness * scale


def _halves(similarity: Floats, members: Mask) -> Floats:
    """The members on either side of their first principal axis, as two columns of 0 and 1."""
    weights = members[..., None].astype(np.float32)
    count = np.maximum(weights.sum(axis=1, keepdims=True), 1)

    def centred(values: Floats) -> Floats:
        return weights * (values - (weights * values).sum(axis=1, keepdims=True) / count)

    # The least central member lies well along the axis, so a few steps from it are enough.
    least = np.where(members, (similarity @ weights)[..., 0], np.inf).argmin(axis=1)
    axis = centred(similarity[np.arange(len(members)), least, :, None])
    for _ in range(_POWER_STEPS):
        axis = centred(similarity @ axis) / count
    side = axis > 0
    for _ in range(_MOVES):
        parts = weights * np.concatenate([~side, side], axis=2)
        nearness = (similarity @ parts - parts) / np.maximum(parts.sum(axis=1)[:, None] - parts, 1)
        side = nearness[..., 1:] > nearness[..., :1]
    return weights * np.concatenate([~side, side], axis=2)


def _of(similarity: Floats, identities: Mask) -> Floats:
    """A large identity is a batch of its own, and is not copied."""
    return similarity if identities.all() else similarity[identities]
