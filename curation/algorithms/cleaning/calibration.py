"""Measure a source's strangers, so that thresholds suit its model and its generator."""

from dataclasses import dataclass

import numpy as np

from curation.algorithms.cleaning.near_copies import alike_votes
from curation.algorithms.identity_index import IdentityIndex
from curation.arrays import Floats, Ints, Mask, Rows

FIXED_NEIGHBOUR_THRESHOLD = 0.3
"""The papers' threshold, for a source that cannot be measured."""
MAX_FIXED_CUT = 0.4
FEWEST_IDENTITIES = 10
LENIENT, STRICT = 2.3, 3
"""Deviations over the strangers' median, which 1 stranger in 100 passes, and 1 in 700."""
_DOUBTFUL_SHARE, _DOUBTFUL_IMAGES = 0.005, 2
_LONE_VOTES = 6
_SAMPLED_IDENTITIES, _SAMPLED_IMAGES, _SAMPLED_EACH = 1000, 2000, 8


@dataclass(frozen=True)
class Strangers:
    """Their similarities' median and robust deviation, which duplicate identities do not move."""

    median: float
    deviation: float

    @classmethod
    def of(cls, scores: Floats) -> "Strangers":
        median = np.median(scores)
        return cls(float(median), float(1.4826 * np.median(np.abs(scores - median))))

    def over(self, deviations: float) -> float:
        return round(self.median + deviations * self.deviation, 4)


@dataclass(frozen=True)
class Threshold:
    value: float
    origin: str
    """`set`, `measured`, or why it could not be."""


@dataclass(frozen=True)
class Calibration:
    neighbour: Threshold
    stranger_median: float
    """0 where it cannot be told, which parts fewer people."""
    alike: bool
    """Whether the source has identities that vary little and are not copies."""
    usual_gap: float
    """1 less the median similarity within its identities. 0 if it is alike or small."""


def calibrate(
    vectors: Rows, groups: IdentityIndex, where: Mask, neighbour_threshold: float | None
) -> Calibration:
    """Measure the images for which `where` holds, on a sample. A given threshold is kept."""
    identities = _spread(np.flatnonzero(groups.count(where)), _SAMPLED_IDENTITIES)
    rows, mated = groups.rows(identities, where), []
    for _, batch in groups.batches(rows):
        sample = vectors[batch[:, _spread(np.arange(batch.shape[1]), _SAMPLED_EACH)]]
        mated.append(sample @ sample.mT)
    own = [each[:, *np.triu_indices(each.shape[1], 1)].ravel() for each in mated]
    own_median, own_upper = np.quantile(np.concatenate([*own, [1]]), [0.5, 0.75])

    rows = _spread(rows, _SAMPLED_IMAGES)
    scores = _stranger_pairs(vectors[rows], groups.owner[rows])
    strangers = Strangers(0, 0) if scores is None else Strangers.of(scores)
    measured = strangers.over(LENIENT)
    # Where a generator has collapsed, other identities are no strangers. Separation reports that.
    if neighbour_threshold is not None:
        neighbour = Threshold(neighbour_threshold, "set")
    elif len(identities) < FEWEST_IDENTITIES:
        neighbour = Threshold(FIXED_NEIGHBOUR_THRESHOLD, "too few identities to measure")
    elif not 0 < measured < max(own_median, FIXED_NEIGHBOUR_THRESHOLD):
        neighbour = Threshold(FIXED_NEIGHBOUR_THRESHOLD, "identities too alike to measure")
    else:
        neighbour = Threshold(measured, "measured")
    votes = sum(alike_votes(each, each > neighbour.value).sum() for each in mated)
    # One or two such identities among many that vary are no generator's way.
    many = len(identities) >= FEWEST_IDENTITIES
    alike = bool(votes > (_LONE_VOTES if many else 0))
    gap = float(1 - own_median) if many and not alike else 0
    return Calibration(neighbour, strangers.median if measured < own_upper else 0, alike, gap)


def against_centres(vectors: Rows, groups: IdentityIndex, where: Mask) -> Strangers | None:
    """Images against other identities' centres, or None with too few identities to tell."""
    identities = _spread(np.flatnonzero(groups.count(where)), _SAMPLED_IDENTITIES)
    if len(identities) < FEWEST_IDENTITIES:
        return None
    rows = _spread(groups.rows(identities, where), _SAMPLED_IMAGES)
    scores = vectors[rows] @ groups.centres(vectors, where, identities).T
    return Strangers.of(scores[groups.owner[rows][:, None] != identities])


def fitted_cut(strangers: Strangers, similarity: Floats) -> float:
    """The strict cut, unless more images lie just under it than strangers would explain.

    `similarity` holds each image against the rest of its identity.
    """
    lenient, strict = strangers.over(LENIENT), strangers.over(STRICT)
    doubtful = np.count_nonzero((similarity > lenient) & (similarity <= strict))
    loose = doubtful > max(_DOUBTFUL_SHARE * len(similarity), _DOUBTFUL_IMAGES)
    return lenient if loose else strict


def stranger_median(sample: Floats, owner: Ints) -> float | None:
    """The median similarity of images of different identities, given at least four of them."""
    scores = _stranger_pairs(sample, owner)
    return None if scores is None else float(np.median(scores))


def _stranger_pairs(sample: Floats, owner: Ints) -> Floats | None:
    return (sample @ sample.T)[owner[:, None] < owner] if len(np.unique(owner)) >= 4 else None


def _spread(items: Ints, most: int) -> Ints:
    return items[np.linspace(0, len(items), min(most, len(items)), endpoint=False, dtype=int)]
