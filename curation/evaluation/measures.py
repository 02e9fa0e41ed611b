"""Verification measures from cosine similarities. NaN is a pair whose image failed to enrol."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curation.arrays import Floats, Ints, Mask

FOLDS = 10
THRESHOLDS = np.round(1 - np.arange(0, 4, 0.01) / 2, 3)
"""InsightFace's grid of squared distances as similarities, so that figures compare with theirs."""


def folds_of(same: Mask) -> Ints:
    """Fold k is the k-th tenth of each kind of pair. In an official list that is its own fold.

    With fewer than ten of either kind there are that many folds.
    """
    count = min(FOLDS, same.sum(), (~same).sum())
    folds = np.zeros(len(same), np.int64)
    for kind in (same, ~same):
        folds[kind] = np.arange(kind.sum()) * count // max(kind.sum(), 1)
    return folds


class Folded(NamedTuple):
    accuracies: NDArray[np.float64]
    """Each fold's, at the best threshold of the other folds."""
    threshold: float
    """The best for all the pairs together."""


def cross_validate(scores: Floats, same: Mask) -> Folded | None:
    """None without two pairs of each kind. A pair without a score is taken as two people."""
    folds = folds_of(same)
    if not folds.any():
        return None
    scores = np.nan_to_num(scores, nan=-2)
    right = np.empty((folds.max() + 1, len(THRESHOLDS)), np.int64)
    for fold in range(len(right)):
        mated, others = (np.sort(scores[(folds == fold) & kind]) for kind in (same, ~same))
        missed = np.searchsorted(mated, THRESHOLDS, side="right")
        right[fold] = len(mated) - missed + np.searchsorted(others, THRESHOLDS, side="right")
    total = right.sum(axis=0)
    chosen = (total - right).argmax(axis=1)
    best = np.flatnonzero(total == total.max())
    accuracies = right[np.arange(len(right)), chosen] / np.bincount(folds)
    return Folded(accuracies, float(THRESHOLDS[best[len(best) // 2]]))


@dataclass(frozen=True)
class Curve:
    """The two error rates at every threshold, from the strictest down."""

    fmr: NDArray[np.float64]
    fnmr: NDArray[np.float64]

    @property
    def eer(self) -> float:
        """Where the line between neighbouring points has equal rates."""
        return float(np.interp(0, self.fmr - self.fnmr, self.fmr))

    def fnmr_at(self, fmr: float) -> float:
        """The fewest misses at any threshold with at most this share of false matches."""
        return float(self.fnmr[self.fmr <= fmr].min())


def error_curve(scores: Floats, same: Mask) -> Curve | None:
    """Over the pairs that have a score. None unless both kinds are among them."""
    scored = ~np.isnan(scores)
    mated, others = np.sort(scores[scored & same]), np.sort(scores[scored & ~same])
    if not len(mated) or not len(others):
        return None
    cuts = np.append(np.unique(scores[scored])[::-1], -np.inf)
    accepted = len(others) - np.searchsorted(others, cuts, side="right")
    return Curve(accepted / len(others), np.searchsorted(mated, cuts, side="right") / len(mated))


class Fairness(NamedTuple):
    avg: float
    sd: float
    """The population's deviation, as the field reports it."""
    to: float
    """The trade-off: AVG - SD."""


def fairness(accuracies: Sequence[float]) -> Fairness:
    mean, deviation = float(np.mean(accuracies)), float(np.std(accuracies))
    return Fairness(mean, deviation, mean - deviation)


def gap(baseline: float, accuracy: float) -> float | None:
    """FRCSyn's (REAL - SYN) / SYN. Positive where the baseline is better."""
    return (baseline - accuracy) / accuracy if accuracy else None
