"""Fitting a probe, and measuring it on people that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, log_loss

from curation.arrays import Floats, Ints
from curation.errors import InputError
from curation.labels.groups import membership
from curation.labels.probe import Probe

FOLDS = 5
STRENGTHS = (0.001, 0.004, 0.016, 0.064, 0.25)
"""The values of scikit-learn's C that are tried, on embeddings scaled to unit variance."""


@dataclass(frozen=True)
class FittedProbe:
    probe: Probe
    groups: list[str]
    confusion: Ints
    """Held-out images: a row for each true group, and a column for each answer."""

    @property
    def balanced_accuracy(self) -> float:
        return float((self.confusion.diagonal() / self.confusion.sum(axis=1)).mean())


def fit_probe(
    vectors: Floats,
    labels: NDArray[Any],
    people: NDArray[Any],
    fold: Mapping[str, str],
    attribute: str = "ethnicity",
) -> FittedProbe:
    """Fit on every row, and cross-validate with all of a person's rows in one fold."""
    classes, target = np.unique(labels, return_inverse=True)
    values, members = membership(classes.tolist(), fold, attribute)
    folds = _folds(target, people, classes)
    truth = members.argmax(axis=1)[target]
    groups = np.unique(truth)
    if len(groups) < 2:
        raise InputError(f"Every {attribute} is {values[groups[0]]}. A probe needs two groups.")
    # Each group weighs the same, however many images and finer labels it has.
    weight = len(truth) / (len(groups) * np.bincount(truth)[truth])
    mean = vectors.mean(axis=0, dtype=np.float64)
    spread = (vectors - mean).std() or 1.0
    scaled = (vectors - mean) / spread

    def fit(rows: NDArray[Any], strength: float) -> LogisticRegression:
        model = LogisticRegression(C=strength, max_iter=1000)
        return model.fit(scaled[rows], target[rows], sample_weight=weight[rows])

    def tuned(rows: NDArray[Any]) -> LogisticRegression:
        """Choose the strength inside `rows`, so that the measured accuracy owes it nothing."""
        check = folds == folds[rows].min()

        def loss(strength: float) -> float:
            answers = fit(rows & ~check, strength).predict_proba(scaled[check])
            return log_loss(target[check], answers, sample_weight=weight[check])

        return fit(rows, min(STRENGTHS, key=loss))

    answers = np.empty_like(truth)
    for held in range(FOLDS):
        probabilities = tuned(folds != held).predict_proba(scaled[folds == held])
        answers[folds == held] = (probabilities @ members).argmax(axis=1)

    model = tuned(folds >= 0)
    weights, bias = model.coef_ / spread, model.intercept_
    if len(classes) == 2:  # scikit-learn keeps only the second class's row.
        weights, bias = np.vstack([0 * weights, weights]), np.append(0, bias)
    probe = Probe(
        attribute=attribute,
        classes=classes.tolist(),
        weights=weights.tolist(),
        bias=(bias - weights @ mean).tolist(),
    )
    names = [values[group] for group in groups]
    return FittedProbe(probe, names, confusion_matrix(truth, answers, labels=groups))


def _folds(target: Ints, people: NDArray[Any], classes: NDArray[Any]) -> Ints:
    """Deal each class's people round the folds, in the order of their first rows."""
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    counts = np.bincount(target[first], minlength=len(classes))
    if counts.min() < FOLDS:
        raise InputError(
            f"Only {counts.min()} people are labelled '{classes[counts.argmin()]}'. A probe needs "
            f"{FOLDS} of each label, and is good with hundreds. Add more, or change that label."
        )
    dealt = np.empty(len(first), np.int64)
    dealt[np.lexsort((first, target[first]))] = np.arange(len(first)) % FOLDS
    return dealt[person]
