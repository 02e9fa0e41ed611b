"""Cheap measures of an aligned crop. They are stored, and `quality` judges them later.

They use no detector, so that aligned images can feed a GPU. All but those of exposure compare
one part of a face with another, so that the tone of its skin cancels out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from curation.arrays import Floats, Pixels

MEASURES = (
    "size",
    "sharpness",
    "highlights",
    "brightness",
    "shadows",
    "clipped",
    "symmetry",
    "side_light",
    "eye_light",
    "lower_face",
)

Image = NDArray[Any]

FACE = np.s_[40:100, 32:80]
# Regions of the 28x28 thumbnail. Each is its own mirror image or comes as a pair.
FEATURES = np.s_[8:27, 6:22]
HALVES = np.s_[10:24, 8:13], np.s_[10:24, 15:20]
EYES = np.s_[12:16, 7:12], np.s_[12:16, 16:21]
BROW = np.s_[9:13, 13:15]
CHEEKS = np.s_[17:20, 8:20]
JAW = np.s_[18:26, 9:19]

NOISE = 0.1
DARK = 10
"""Added to grey levels before taking ratios, which noise would rule near black."""
_LOG = np.log(np.arange(256, dtype=np.float32) + DARK)


def measure(crop: Pixels, source_size: float) -> Floats:
    """The values of `MEASURES` for a crop whose side spans `source_size` pixels of its photo."""
    import cv2

    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(crop, (28, 28), interpolation=cv2.INTER_AREA)
    light = cv2.LUT(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY), _LOG)
    left, right = (cv2.mean(light[half])[0] for half in HALVES)
    eyes = max(cv2.mean(light[eye])[0] for eye in EYES)
    values = (
        source_size,
        _sharpness(cv2.pyrDown(grey.astype(np.float32))),
        *_exposure(crop, grey),
        _symmetry(cv2.Sobel(light, -1, 0, 1)[FEATURES]),
        abs(left - right),
        eyes - cv2.mean(light[CHEEKS])[0],
        _colour_step(cv2.mean(thumbnail[BROW]), cv2.mean(thumbnail[JAW])),
    )
    return np.array(values, np.float32)


def _sharpness(half: Image) -> float:
    """Fine detail over coarse detail, along the worse axis, since shake blurs only one."""
    import cv2

    def detail(down: int, across: int) -> float:
        before = half[16 - down : 50 - down, 13 - across : 43 - across]
        after = half[16 + down : 50 + down, 13 + across : 43 + across]
        return cv2.norm(before + after, twice, cv2.NORM_L1) / twice.size

    twice = 2 * half[16:50, 13:43]
    return min(
        max(detail(down, across) - NOISE, 0) / (detail(4 * down, 4 * across) + NOISE)
        for down, across in ((0, 1), (1, 0))
    )


def _exposure(crop: Pixels, grey: Image) -> tuple[float, float, float, float]:
    """The face's highlights, median and shadows, and the share of it that is burnt to white."""
    import cv2

    # Dark skin in good light still has highlights, and most of its level is in one channel.
    red, green, blue = cv2.split(crop[FACE])
    strongest = cv2.max(cv2.max(red, green), blue)
    highlights, median = np.searchsorted(_cumulative(strongest), (0.98, 0.5))
    at_most = _cumulative(grey[FACE])
    return highlights, median, float(np.searchsorted(at_most, 0.05)), 1 - at_most[239]


def _cumulative(levels: Image) -> Image:
    return np.bincount(levels.ravel(), minlength=256).cumsum() / levels.size


def _symmetry(edges: Image) -> float:
    """How well level edges (brows, eyes, nostrils, lips) match their mirror image, from -1 to 1."""
    strength = np.abs(edges)
    even = edges / (strength + (strength.sum() / edges.size + 1e-6))
    return float((even * even[:, ::-1]).sum() / ((even * even).sum() + 1e-6))


def _colour_step(first: Any, second: Any) -> float:
    """How far two colours are from being one skin: hue counts for more than lightness."""
    red, green, blue = np.log(np.add(first[:3], DARK) / np.add(second[:3], DARK))
    return float(np.hypot(np.hypot(red - green, green - blue), (red + green + blue) / 15))
