"""Scored pairs summed up: overall, by group, and by occlusion."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from curation.evaluation import measures
from curation.progress import log

DEFAULT_THRESHOLD = 0.3
"""For when the pairs cannot give one. The field's usual line between one person and two."""
COVERAGE_EDGES = (0, 0.05, 0.1, 0.15, 0.2, 0.3, 1)

Figures = dict[str, Any]


def summarise(scored: pl.DataFrame, threshold: float | None = None) -> Figures:
    """Every figure for a table of pairs with `score`, `first_failed` and `second_failed`.

    Args:
        threshold: Where decisions are made. Default: the best one for these pairs.
    """
    if threshold is None:
        folded = measures.cross_validate(scored["score"].to_numpy(), scored["same"].to_numpy())
        threshold = folded.threshold if folded else DEFAULT_THRESHOLD
    groups = by(scored, "group", threshold)
    if small := [name for name, group in groups.items() if group["folds"] < measures.FOLDS]:
        log.warning(
            f"AVG and SD count groups without ten pairs of each kind: {', '.join(small[:10])}."
        )
    accuracies = [group["accuracy"] for group in groups.values()]
    spread = measures.fairness(accuracies) if groups else (None, None, None)
    return {
        **figures(scored, threshold),
        "threshold": threshold,
        "groups": groups,
        **dict(zip(measures.Fairness._fields, spread, strict=True)),
        **by_occlusion(scored, threshold),
    }


def figures(scored: pl.DataFrame, threshold: float) -> Figures:
    scores, same = scored["score"].to_numpy(), scored["same"].to_numpy()
    folded, curve = measures.cross_validate(scores, same), measures.error_curve(scores, same)
    at_threshold = float(np.mean((scores > np.float64(threshold)) == same))
    return {
        **enrolment(scored),
        "mated": int(same.sum()),
        "folds": len(folded.accuracies) if folded else 0,
        "accuracy": float(folded.accuracies.mean()) if folded else at_threshold,
        "accuracy_sd": float(folded.accuracies.std()) if folded else None,
        "accuracy_at_threshold": at_threshold,
        "eer": curve.eer if curve else None,
        "fnmr_at_fmr_0.01": curve.fnmr_at(0.01) if curve else None,
        "fnmr_at_fmr_0.001": curve.fnmr_at(0.001) if curve else None,
    }


def enrolment(scored: pl.DataFrame) -> Figures:
    sides = [scored.select(name=side, failed=f"{side}_failed") for side in ("first", "second")]
    failed = pl.concat(sides).unique()["failed"]
    return {
        "pairs": scored.height,
        "images": len(failed),
        "failed_images": int(failed.sum()),
        "failure_to_enrol": failed.sum() / len(failed),
    }


def by(scored: pl.DataFrame, column: str, threshold: float) -> dict[str, Figures]:
    parts = scored.drop_nulls(column).partition_by(column, as_dict=True)
    return {name: figures(part, threshold) for (name,), part in sorted(parts.items())}


def by_occlusion(scored: pl.DataFrame, threshold: float) -> dict[str, dict[str, Figures]]:
    """By kind and by band of coverage. Failure to enrol counts only the second, covered, images."""
    band: pl.Expr = pl.lit(None, pl.String)
    for low, high in pairwise(COVERAGE_EDGES):
        band = (
            pl.when(pl.col("coverage") > low).then(pl.lit(f"{low:.2f}-{high:.2f}")).otherwise(band)
        )
    scored = scored.with_columns(band=band, first="second", first_failed="second_failed")
    return {
        "occlusions": by(scored, "occlusion", threshold),
        "coverages": by(scored, "band", threshold),
    }
