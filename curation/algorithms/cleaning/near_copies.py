"""Find the photos that an identity holds more than once: flipped, cropped or saved again.

Similarity alone cannot tell them from the work of a generator that varies little. But copies are
few, and some two of them are far closer than the identity's images are otherwise. Here a *gap* is
1 less a similarity, and *contrast* is an identity's usual gap over that of a closest pair.
"""

import numpy as np

from curation.algorithms.cleaning.dbscan import cluster_sizes, dbscan
from curation.arrays import Floats, Ints, Mask

MOST_COPIES = 12
"""A larger group of alike images is taken for a generator's work."""
FEWEST_COPIES = 4
"""A smaller group may be photos of one sitting, unless its gap is a re-saved photo's."""
RESAVED_GAP = 0.025
ALIKE_GAP = 0.2
"""An identity whose usual gap is under this varies little."""
_CONTRAST, _RESAVED_CONTRAST = 4, 1.75
"""A photo is about twice as close to each of its copies as they are to each other."""
_CAUTION_AMONG_ALIKE = 2.25
"""How many times smaller a gap must be in a source with identities that vary little."""
_ONE_PHOTO_GAP = 0.125
_SAMPLED_IMAGES = 32


def originals(
    similarity: Floats, neighbours: Mask, threshold: float, source_gap: float, *, alike: bool
) -> Ints:
    """For each image of a batch of (k, k) similarities, the image that it copies, or itself.

    Images linked over `threshold` make a group, and the most central stands for a group of copies.
    `alike` says that the source has identities that vary little, so more evidence is needed.
    `source_gap` is its usual gap, for an identity that is nothing but copies and has none to show.
    """
    count, size, _ = similarity.shape
    original = np.tile(np.arange(size), (count, 1))
    linked = similarity > threshold
    linked[:, original[0], original[0]] = False
    if threshold >= 1 or not linked.any():
        return original
    caution = _CAUTION_AMONG_ALIKE if alike else 1
    gaps = caution * (1 - similarity.max(axis=2, where=linked, initial=0))
    usual = _usual_gap(similarity, neighbours)
    usual = np.where(usual < _ONE_PHOTO_GAP, np.maximum(usual, source_gap), usual)
    telling = _stands_out(gaps, usual[:, None]) & linked.any(axis=2)
    linked[~telling.any(axis=1)] = False
    labels = dbscan(linked, 1)  # With no link to itself, an image that has no other is noise.
    sizes = cluster_sizes(labels)
    identity, image = np.nonzero((sizes > 0) & (sizes <= MOST_COPIES))
    group = np.unique(identity * size + labels[identity, image], return_inverse=True)[1]

    telling &= (sizes >= FEWEST_COPIES) | (gaps < RESAVED_GAP)
    copies = np.bincount(group, telling[identity, image])[group] > 0
    fellows = labels[identity] == labels[identity, image, None]
    order = np.lexsort((-similarity[identity, image].sum(axis=1, where=fellows), group))
    central = image[order[np.flatnonzero(np.diff(group[order], prepend=-1))]]
    original[identity[copies], image[copies]] = central[group[copies]]
    return original


def alike_votes(similarity: Floats, neighbours: Mask) -> Ints:
    """3 for an identity that varies little, -1 if that looks like copying, and 0 for the others.

    The weights are uneven because taking a generator's images for copies loses most of them.
    """
    count, size, _ = similarity.shape
    if size < 3:
        return np.zeros(count, np.int64)
    usual = _usual_gap(similarity, neighbours)
    gap = 1 - similarity[:, *np.triu_indices(size, 1)].max(axis=1)
    return np.where(_stands_out(gap, usual), -1, 3) * ((usual > 0) & (usual < ALIKE_GAP))


def _stands_out(gap: Floats, usual: Floats) -> Mask:
    return gap * np.where(gap < RESAVED_GAP, _RESAVED_CONTRAST, _CONTRAST) < usual


def _usual_gap(similarity: Floats, neighbours: Mask) -> Floats:
    """The upper quartile of the gaps between each identity's neighbours. 0 if it has none."""
    size = similarity.shape[1]
    some = np.arange(0, size, 1 + size // _SAMPLED_IMAGES)
    first, second = (some[each] for each in np.triu_indices(len(some), 1))
    mated = neighbours[:, first, second]
    scores = np.sort(np.where(mated, similarity[:, first, second], 1))
    return 1 - scores[np.arange(len(scores)), mated.sum(axis=1) // 4]
