"""Drawn masks, glasses, bars and filters, fitted to a face's five landmarks."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.config.settings import OCCLUSIONS, check_occlusions
from curation.errors import InputError
from curation.images.template import TEMPLATE, displacement

if TYPE_CHECKING:
    from curation.images.detect import Detector

STRAY_FACE_PIXELS = 20


class Occluded(NamedTuple):
    pixels: Pixels
    kind: str
    coverage: float
    """The mean change of the pixels inside the face's outline: 0 is none, 1 is black to white."""


def occlude(
    pixels: Pixels,
    rng: np.random.Generator,
    kinds: Sequence[str] = OCCLUSIONS,
    landmarks: Floats | None = None,
) -> Occluded:
    """A copy of an aligned crop with one occlusion. The same generator state gives the same one.

    Args:
        pixels: A 112x112 RGB crop. It is not changed.
        rng: Chooses the kind, shape, texture and colours.
        kinds: Those of `OCCLUSIONS` to choose from, each equally likely.
        landmarks: From `find_landmarks`. None takes the template, which suits frontal faces only.
    """
    from curation.occlusion import overlays, worn
    from curation.occlusion.canvas import Canvas
    from curation.occlusion.head import Head

    check_occlusions(kinds)
    if pixels.shape != (FACE_SIZE, FACE_SIZE, 3):
        raise InputError(f"Occlusion takes aligned 112x112 RGB crops, not shape {pixels.shape}.")
    painters = {
        "mask": worn.mask,
        "glasses": worn.glasses,
        "sunglasses": worn.sunglasses,
        "mask_sunglasses": worn.mask_and_sunglasses,
        "bars": overlays.bars,
        "filter": overlays.selfie_filter,
    }
    kind = kinds[int(rng.integers(len(kinds)))]
    head = Head(TEMPLATE if landmarks is None else landmarks)
    canvas = Canvas(pixels, head.outline())
    painters[kind](canvas, head, rng)
    return Occluded(canvas.pixels, kind, canvas.coverage())


def find_landmarks(pixels: Pixels, detector: str = "yunet") -> Floats | None:
    """An aligned crop's own landmarks, or None if its face is not found. Thread-safe.

    Raises:
        InputError: The detector, a name or a path, cannot be loaded.
    """
    points = _detector(detector).landmarks(pixels)
    return points if points is not None and displacement(points) < STRAY_FACE_PIXELS else None


@cache
def _detector(name_or_path: str) -> "Detector":
    from curation.images.detect import load_detector

    return load_detector(name_or_path)
