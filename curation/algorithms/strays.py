"""Which images of a reference are not the person that their folder or label says.

A centre stands for its images only if they are one person. Nearness to the centre cannot tell,
since the centre of many strangers is an average face that is fairly near them all. An image's mean
similarity to the others can: for strangers it stays where it is, however many there are.
"""

import numpy as np

from curation.algorithms.identity_index import IdentityIndex
from curation.arrays import Floats, Mask, Rows

ALIKE = 0.25
"""How far an image's mean similarity to the others must be on the way from strangers' to 1."""
AS_TYPICAL = 0.45
"""And how far on the way to what is typical of its identity, which may be very tight."""
ROUNDS = 3
_SAMPLE = 512


def find_strays(vectors: Rows, index: IdentityIndex) -> Mask:
    """The images that are unlike the rest of their identity. A lone image is not one."""
    strays = np.zeros(len(vectors), bool)
    rows = np.flatnonzero(index.sizes[index.owner] > 1)
    if len(rows):
        strangers = _strangers(vectors, index)
        for _, batch in index.batches(rows):
            strays[batch] = ~_members(vectors[batch], strangers)
    return strays


def _members(batch: Floats, strangers: float) -> Mask:
    """Grown from the half that is most alike, so that strangers do not dilute a real person."""
    likeness = _mean_similarity(batch, np.ones(batch.shape[:2], bool))
    rank = np.argsort(np.argsort(-likeness, axis=1, kind="stable"), axis=1)
    members = rank < max(2, batch.shape[1] // 2)
    for _ in range(ROUNDS):
        gain = _mean_similarity(batch, members) - strangers
        typical = (gain * members).sum(axis=1) / np.maximum(members.sum(axis=1), 1)
        members = gain > np.maximum(ALIKE * (1 - strangers), AS_TYPICAL * typical)[:, None]
    return members & (members.sum(axis=1, keepdims=True) > 1)


def _mean_similarity(batch: Floats, members: Mask) -> Floats:
    """Each image against the other members. 0 where there are none."""
    total = members[:, None, :].astype(np.float32) @ batch
    others = members.sum(axis=1, keepdims=True) - members
    return ((batch @ total.mT)[..., 0] - members) / np.maximum(others, 1)


def _strangers(vectors: Rows, index: IdentityIndex) -> float:
    """The median similarity of images of different identities, or 0.1 with too few to tell."""
    rows = np.unique(np.linspace(0, len(vectors) - 1, _SAMPLE).astype(int))
    sample, owner = vectors[rows], index.owner[rows]
    scores = (sample @ sample.T)[owner[:, None] != owner]
    return max(float(np.median(scores)), 0) if len(scores) >= 100 else 0.1


def people_of(index: IdentityIndex, strays: Mask) -> tuple[np.ndarray, IdentityIndex]:
    """The rows, person by person, and their index. Each stray is a person, after its identity."""
    rows = np.lexsort((strays, index.owner))
    first = strays[rows] | (np.diff(index.owner, prepend=-1) > 0)
    return rows, IdentityIndex(np.append(np.flatnonzero(first), len(rows)))
