"""What a preview says of the whole set: each rate with its 95% interval."""

import numpy as np
import polars as pl

from curation.runs.privacy import IDENTITY, previewed
from curation.runs.reasons import DROPPED, NOT_LOOKED_AT
from curation.runs.record import Level, Rate
from curation.runs.run import Run

Z = 1.96


def rates(run: Run) -> list[Rate]:
    """Of the images and of the identities, for each status that drops some."""
    found: list[Rate] = []
    level: Level
    for level in ("identities", "images"):
        rows = run.table(level).filter(pl.col("status") != NOT_LOOKED_AT)
        rows = rows.join(previewed(run), IDENTITY, "semi")
        statuses = [status for status in DROPPED if status != NOT_LOOKED_AT]
        counts = [(pl.col("status") == status).sum().alias(status) for status in statuses]
        table = rows.group_by(IDENTITY).agg(pl.len(), *counts).collect()
        for status in statuses:
            if table[status].sum() or status in ("reference_overlap", "duplicate_identity"):
                rate, low, high = interval(table[status].to_numpy(), table["len"].to_numpy())
                found.append(
                    {"of": level, "status": status, "rate": rate, "low": low, "high": high}
                )
    return [each for each in found if run.references or each["status"] != "reference_overlap"]


def interval(counts: np.ndarray, sizes: np.ndarray) -> tuple[float, float, float]:
    """Wilson's, for as many independent draws as the identities are worth: their images are not."""
    total = float(sizes.sum())
    rate = float(counts.sum()) / total
    variance = float(np.square(counts - rate * sizes).sum()) / total**2
    draws = min(rate * (1 - rate) / variance, total) if variance else len(sizes)
    middle = (rate + Z**2 / (2 * draws)) / (1 + Z**2 / draws)
    half = Z * (rate * (1 - rate) / draws + Z**2 / (4 * draws**2)) ** 0.5 / (1 + Z**2 / draws)
    return round(rate, 4), round(max(middle - half, 0), 4), round(min(middle + half, 1), 4)
