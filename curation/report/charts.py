"""Histograms with their thresholds, as coordinates for the template's SVG."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from curation.arrays import Floats
from curation.report.evidence import Evidence
from curation.runs.run import Run
from curation.runs.schema import RECORDED_FROM

LEFT, RIGHT, TOP, BOTTOM = 48, 506, 22, 172
BINS_PER_UNIT = 50


@dataclass(frozen=True)
class Series:
    label: str
    count: int
    outline: str


@dataclass(frozen=True)
class Histogram:
    title: str
    axis: str
    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    threshold: tuple[float, str]


def histogram(title: str, axis: str, values: dict[str, Floats], threshold: float) -> Histogram:
    """Counts are on a log scale, since the faults are in the tails."""
    low = (
        int(np.floor(min(each.min(initial=threshold - 0.1) for each in values.values()) * 10)) / 10
    )
    edges = np.linspace(low, 1, round((1 - low) * BINS_PER_UNIT) + 1)
    counts = {
        label: np.histogram(each.astype(float).clip(low, 1), edges)[0]
        for label, each in values.items()
    }
    most = max(10, *(each.max() for each in counts.values()))

    def x(similarity: float) -> float:
        return round(LEFT + (similarity - low) / (1 - low) * (RIGHT - LEFT), 1)

    def y(count: float) -> float:
        return round(BOTTOM - np.log1p(count) / np.log1p(most) * (BOTTOM - TOP), 1)

    def outline(bins: np.ndarray) -> str:
        steps = (f"V{y(count)}H{x(edge)}" for count, edge in zip(bins, edges[1:], strict=True))
        return f"M{LEFT} {BOTTOM}{''.join(steps)}V{BOTTOM}"

    tenths = range(10, round(low * 10) - 1, -1 if low > -0.3 else -2)
    powers = [10**power for power in range(len(str(most)))]
    return Histogram(
        title,
        axis,
        [Series(label, int(bins.sum()), outline(bins)) for label, bins in counts.items()],
        [(x(tenth / 10), f"{tenth / 10:g}") for tenth in tenths],
        [(y(n), f"{n:,}".replace(",000,000", "M").replace(",000", "k")) for n in powers],
        (x(threshold), f"threshold {threshold:.3g}"),
    )


def histograms(run: Run, evidence: Evidence) -> dict[str, list[Histogram]]:
    """By the section of the page that they belong to."""
    settings, margin = run.settings, run.record["margin"]
    cleaning = [
        histogram(
            name,
            "similarity to an identity's centre",
            {
                "strangers, a sample of pairs": strangers,
                "images against their own identity": _column(
                    run.images.filter(source=name), pl.col("identity_similarity")
                ),
            },
            run.entry(name)["stranger_cut"]["value"],
        )
        for name, strangers in evidence.strangers.items()
    ]
    nearest = {"before separation": evidence.before_separation, "after": evidence.after_separation}
    separation = histogram(
        "Each identity's nearest neighbour",
        "similarity of the two centres",
        {
            label + (", a sample" if each.sampled else ""): each.pairs["score"].to_numpy()
            for label, each in nearest.items()
        },
        settings.identity_threshold,
    )
    # An identity whose images all matched has no clean centre left, but has the score.
    matched = pl.when(reason="centre_near_reference").then("score")
    likeness = pl.coalesce("reference_similarity", matched)
    overlap = [
        histogram(
            f"{kind.title()} against real people",
            f"similarity to the nearest reference centre, where over {RECORDED_FROM}",
            {
                "all": _column(run.table(kind), likeness),
                "selected": _column(run.table(kind).filter(status="selected"), likeness),
            },
            settings.overlap_threshold - margin,
        )
        for kind in ("identities", "images")
        if run.references
    ]
    return {"cleaning": cleaning, "separation": [separation], "overlap": overlap}


def _column(rows: pl.LazyFrame, values: pl.Expr) -> Floats:
    return rows.select(values.drop_nulls()).collect().to_series().to_numpy()
