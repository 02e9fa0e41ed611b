"""Give each image of a source its fate: near copies, DBSCAN, second people, the stranger cut."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from curation.algorithms.cleaning import calibration
from curation.algorithms.cleaning.calibration import Calibration, Threshold
from curation.algorithms.cleaning.dbscan import dbscan, largest
from curation.algorithms.cleaning.near_copies import originals
from curation.algorithms.cleaning.second_people import part_people, second_people
from curation.algorithms.identity_index import IdentityIndex
from curation.arrays import Floats, Ints, Mask, Rows

MAX_IMAGES_PER_IDENTITY = 20_000
"""Cleaning holds about seven bytes for each pair of an identity's images."""


@dataclass(frozen=True)
class CleaningRules:
    """The settings of the same names. A threshold that is None is measured."""

    cleaner: str
    neighbour_threshold: float | None
    min_samples: int
    stranger_cut: float | None
    near_copy_threshold: float
    second_person_threshold: float


class Fate(IntEnum):
    KEPT = 0
    NEAR_COPY = 1
    SECOND_PERSON = 2
    OUTSIDE_CLUSTER = 3
    UNDER_CUT = 4


@dataclass(frozen=True)
class Cleaned:
    """For each image its `Fate`, and then the thresholds that the source was held to."""

    fate: Ints
    similarity: Floats
    """Against the rest of the main cluster, or a near copy's against its original. NaN if alone."""
    original: Ints
    """The row that a near copy copies. Other images have their own."""
    neighbour_threshold: Threshold
    stranger_cut: Threshold


def clean_source(
    vectors: Rows,
    groups: IdentityIndex,
    where: Mask,
    rules: CleaningRules,
    advance: Callable[[int], object] = lambda _: None,
) -> Cleaned:
    """Clean the images for which `where` holds, reading each once. Others come back as kept."""
    measured = calibration.calibrate(vectors, groups, where, rules.neighbour_threshold)
    fate, original = np.zeros(len(where), np.int64), np.arange(len(where))
    similarity, stray = np.full(len(where), np.nan, np.float32), np.zeros(len(where), bool)
    for _, rows in groups.batches(np.flatnonzero(where)):
        fate[rows], similarity[rows], copied, stray[rows] = _cluster(vectors[rows], rules, measured)
        original[rows] = np.take_along_axis(rows, copied, axis=1)
        advance(rows.size)

    neighbour, inside = measured.neighbour, where & (fate == Fate.KEPT)
    sizes = groups.count(where & (fate != Fate.NEAR_COPY))
    clustered = inside & (sizes >= rules.min_samples)[groups.owner]
    if rules.stranger_cut is not None:
        cut = Threshold(rules.stranger_cut, "set")
    elif (strangers := calibration.against_centres(vectors, groups, inside)) is None:
        cut = Threshold(neighbour.value, "too few identities to measure")
    elif neighbour.origin == "measured":
        fitted = calibration.fitted_cut(strangers, similarity[clustered | stray])
        cut = Threshold(fitted, "measured")
    else:
        strict = strangers.over(calibration.STRICT)
        cut = Threshold(min(strict, calibration.MAX_FIXED_CUT), "measured")

    fate[clustered & (similarity <= np.float32(cut.value))] = Fate.UNDER_CUT
    if neighbour.origin == "measured":
        # A centre knows its person better than any one neighbour does.
        fate[stray & (similarity > max(cut.value, neighbour.value))] = Fate.KEPT
    return Cleaned(fate, similarity, original, neighbour, cut)


def _cluster(
    batch: Floats, rules: CleaningRules, measured: Calibration
) -> tuple[Ints, Floats, Ints, Mask]:
    """Fates, similarities and originals, and which images are noise beside a main cluster."""
    threshold, median = measured.neighbour.value, measured.stranger_median
    pairs = batch @ batch.mT
    neighbours = pairs > threshold
    original = originals(
        pairs, neighbours, rules.near_copy_threshold, measured.usual_gap, alike=measured.alike
    )
    distinct = original == np.arange(batch.shape[1])
    if not distinct.all():
        neighbours &= distinct[:, None]
        neighbours &= distinct[..., None]

    labels = _labels(pairs, neighbours, distinct, rules, threshold)
    second = np.zeros_like(distinct)
    if likeness := rules.second_person_threshold:
        labels = part_people(pairs, labels, median, likeness)
        second = second_people(pairs, labels, median, likeness)
    main = largest(labels)
    found = main.any(axis=1, keepdims=True)

    similarity = _against_the_rest(pairs, np.where(found, main, distinct))
    to_original = np.take_along_axis(pairs, original[..., None], axis=2)[..., 0]
    fates = [Fate.KEPT, Fate.NEAR_COPY, Fate.SECOND_PERSON]
    fate = np.select([main, ~distinct, second], fates, Fate.OUTSIDE_CLUSTER)
    stray = found & distinct & (labels < 0)
    return fate, np.where(distinct, similarity, to_original), original, stray


def _labels(
    pairs: Floats, neighbours: Mask, distinct: Mask, rules: CleaningRules, threshold: float
) -> Ints:
    """Each image's cluster, or -1. Too few for DBSCAN are a cluster if all are neighbours."""
    sizes = distinct.sum(axis=1)
    small = sizes < rules.min_samples
    if rules.cleaner == "hdbscan":
        from curation.algorithms.cleaning.density import main_cluster

        main = np.zeros_like(distinct)
        for identity in np.flatnonzero(~small):
            some = distinct[identity]
            among = pairs[identity] if some.all() else pairs[identity][np.ix_(some, some)]
            main[identity, some] = main_cluster(among, threshold, rules.min_samples)
        # What is left may hold a second person.
        rest = dbscan(neighbours & ~main[:, None] & ~main[..., None], rules.min_samples)
        labels = np.where(main, 0, rest + (rest >= 0))
    else:
        labels = dbscan(neighbours, rules.min_samples)
    whole = neighbours[small].sum(axis=(1, 2)) == sizes[small] ** 2
    labels[small] = (distinct[small] & whole[:, None]) - 1
    return labels


def _against_the_rest(pairs: Floats, members: Mask) -> Floats:
    """Each image against the centre of the other members. NaN where there are none."""
    weights = members.astype(np.float32)
    dots = (pairs @ weights[..., None])[..., 0]
    squared = (dots * weights).sum(axis=1, keepdims=True) + weights * (1 - 2 * dots)
    alone = members.sum(axis=1, keepdims=True) - members < 1
    return np.where(alone, np.nan, (dots - weights) / np.sqrt(np.maximum(squared, 1e-12)))
