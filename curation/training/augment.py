"""Random changes to training crops. Each leaves the face where the template has it."""

from collections.abc import Callable, Collection

import cv2
import numpy as np

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.config.training import Augmentation
from curation.occlusion import occlude

OCCLUDED_SHARE = 0.3
LUMA = np.array([0.299, 0.587, 0.114])


def _flip(face: Pixels, rng: np.random.Generator) -> Pixels:
    return np.asarray(cv2.flip(face, 1))


def _crop(face: Pixels, rng: np.random.Generator) -> Pixels:
    """Black out all but a window. Enlarging the window would undo the alignment."""
    height, width = rng.integers(FACE_SIZE * 3 // 5, FACE_SIZE, 2)
    top, left = rng.integers(0, (FACE_SIZE - height + 1, FACE_SIZE - width + 1))
    window = np.s_[top : top + height, left : left + width]
    cropped = np.zeros_like(face)
    cropped[window] = face[window]
    return cropped


def _colour(face: Pixels, rng: np.random.Generator) -> Pixels:
    """Brightness, contrast and saturation, as one colour matrix."""
    brightness, contrast, saturation = rng.uniform(0.6, 1.4, 3)
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) * LUMA)
    grey = np.full(3, (1 - contrast) * LUMA @ cv2.mean(face)[:3])
    return np.asarray(cv2.transform(face, brightness * np.column_stack([mix, grey])))


Change = Callable[[Pixels, np.random.Generator], Pixels]

CHANGES: dict[Augmentation, tuple[Change, float]] = {
    "flip": (_flip, 0.5),
    "colour": (_colour, 0.2),
    "crop": (_crop, 0.2),
}
"""In the order applied, each with the share of images that it changes."""


def augment(
    batch: Pixels,
    kinds: Collection[Augmentation],
    rng: np.random.Generator,
    landmarks: Floats | None = None,
) -> Pixels:
    """Change a batch in place, and return it."""
    if "occlusion" in kinds:  # First, since a flip moves the landmarks.
        for row in np.flatnonzero(rng.random(len(batch)) < OCCLUDED_SHARE):
            points = None if landmarks is None else landmarks[row]
            batch[row] = occlude(batch[row], rng, landmarks=points).pixels
    for kind, (change, share) in CHANGES.items():
        if kind in kinds:
            for row in np.flatnonzero(rng.random(len(batch)) < share):
                batch[row] = change(batch[row], rng)
    return batch
