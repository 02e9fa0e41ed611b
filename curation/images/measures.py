"""Cheap measures of an aligned crop. They are stored, and `quality` judges them later."""

import numpy as np

from curation.arrays import Floats, Pixels

MEASURES = (
    "size",
    "sharpness",
    "brightness",
    "clipped",
    "symmetry",
    "side_light",
    "eyes",
    "lower_face",
)


def measure(crop: Pixels, source_size: float) -> Floats:
    """The values of `MEASURES` for a crop whose side spans `source_size` pixels of its photo."""
    return np.array([source_size, *[np.nan] * (len(MEASURES) - 1)], np.float32)
