"""What chance alone would give in this run, for its model and its references."""

from statistics import NormalDist

import numpy as np

from curation.algorithms.chance import nearest_rate, nearest_threshold, normal_fit, unique_share
from curation.algorithms.measures import MATCH, some
from curation.arrays import Floats
from curation.pipeline.context import Context
from curation.pipeline.false_alarms import QUICK, SAME_PERSON, Comparison, nearest_by_chance
from curation.pipeline.verdicts import Verdicts
from curation.runs.reasons import Reason
from curation.runs.record import ChanceRecord, OverlapChance

TOLERABLE = 0.02
"""The share of the identities that chance may cost before the summary says so."""
PEOPLE = 1500
MOST_ALIKE = 0.15
"""No real-trained model finds strangers more alike, so a source that is must be crowded."""


def measure_chance(verdicts: Verdicts, context: Context) -> ChanceRecord:
    overlap = _overlap(verdicts, context) if context.checks else None
    if real := overlap is not None:
        people = context.checks[0].people.centres
        scores = _pairs(people, np.arange(len(people)))
        scores = scores[scores <= SAME_PERSON]
    else:
        scores = _pairs(verdicts.centres, np.flatnonzero(verdicts.centres.any(axis=1)))
    fit = normal_fit(scores) if len(scores) else NormalDist(0, 0.1)
    fit = fit if real else NormalDist(min(fit.mean, MOST_ALIKE), fit.stdev)
    tail = np.sort(scores[scores > MATCH]) if real else scores[:0]

    def pair_rate(threshold: float) -> float:
        """Counted among real people where it can be, since the normal tail is too short."""
        over = len(tail) - int(np.searchsorted(tail, threshold, "right"))
        return max(over / max(len(scores), 1), 1 - fit.cdf(threshold))

    count, threshold = verdicts.separation["candidates"], context.settings.identity_threshold
    higher = np.arange(round(threshold * 200), 201) / 200
    return {
        "overlap": overlap,
        "duplicate_pairs": pair_rate(threshold),
        "matching_pairs": pair_rate(MATCH),
        "pairs_measured_on": "references" if real else "sources",
        "identity_threshold": next(
            (float(t) for t in higher if unique_share(count, pair_rate(t)) >= 1 - TOLERABLE), 1.0
        ),
    }


def _overlap(verdicts: Verdicts, context: Context) -> OverlapChance | None:
    check = context.checks[0]
    if (centres := nearest_by_chance(check, "centre", QUICK)) is None:
        return None

    def rate(comparison: Comparison, reason: Reason, threshold: float) -> float | None:
        """These cost more, so they are measured only where there is a count to judge."""
        if not (verdicts.images.reason == reason).any():
            return None
        nearest = nearest_by_chance(check, comparison, QUICK)
        return None if nearest is None else nearest_rate(nearest, threshold)

    return {
        "identities": nearest_rate(centres, check.threshold),
        "same_people": nearest_rate(centres, SAME_PERSON),
        "images": rate("image", Reason.IMAGE_NEAR_REFERENCE, check.threshold),
        "copies": rate("copy", Reason.COPY_OF_REFERENCE, check.copy_threshold),
        "threshold": nearest_threshold(centres, TOLERABLE),
    }


def _pairs(centres: Floats, among: np.ndarray) -> Floats:
    sample = centres[some(among, PEOPLE)]
    return (sample @ sample.T)[np.tri(len(sample), k=-1, dtype=bool)]
