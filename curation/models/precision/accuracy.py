"""Measure how far reduced precision moves similarities, and the margin that covers it."""

import math

import numpy as np

from curation.arrays import Floats, unit
from curation.models.runtime import Runtime

MOST_ERROR = 0.02
"""In the similarity of a pair, at the 99th percentile."""
PASS_MARK = 0.9 * MOST_ERROR
"""What a sample must reach, so that the run as a whole keeps within the limit."""
FEWEST_CHECK_IMAGES = 16
MARGIN_PER_ERROR = 1.5
MARGIN_FOR_RARE_IMAGES = 0.01
"""The worst image of thousands errs several times more than any in a sample, at any precision."""


def measure_error(runtime: Runtime, exact: Floats, reduced: Floats) -> Runtime:
    """The runtime with its error and margin, from the raw outputs of both for the same faces."""
    a, b = (unit(rows.astype(np.float64)).astype(np.float64) for rows in (exact, reduced))
    pairs = np.abs(a @ a.T - b @ b.T)[np.triu_indices(len(a), 1)]
    p99, worst = np.quantile(pairs, [0.99, 1]) if len(pairs) else (0, 0)
    drift = np.linalg.norm(a - b, axis=1)
    # Noise also draws high similarities towards zero, which pairs of strangers cannot show.
    margin = max(MARGIN_PER_ERROR * p99 + np.mean(drift**2) + MARGIN_FOR_RARE_IMAGES, worst)
    if len(a) < FEWEST_CHECK_IMAGES:
        # Too few pairs to speak for others, so take the most that a pair of them can move.
        margin = max(margin, 2 * drift.max())
    # Shorter than any face that was checked, so that few images are redone, whatever the model.
    # On a GPU each would cost a whole float32 batch, to fix an error far smaller than int8's.
    lengths = np.linalg.norm(reduced.astype(np.float64), axis=1)
    shortest = min(0.75 * np.median(lengths), 0.9 * lengths.min()) if runtime.device == "cpu" else 0
    figures = {"error_p99": p99, "error_max": worst, "margin": margin}
    rounded = {name: math.ceil(value * 1e4) / 1e4 for name, value in figures.items()}
    return runtime.model_copy(
        update=rounded | {"checked_images": len(a), "shortest": float(shortest)}
    )
