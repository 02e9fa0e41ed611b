"""The ArcFace template, and the geometry of getting a face onto it."""

import numpy as np
from numpy.typing import NDArray

from curation.arrays import FACE_SIZE, Floats, Pixels

TEMPLATE: Floats = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ],
    dtype=np.float32,
)
"""x and y of the eyes, the nose tip and the mouth corners, each pair from the image's left."""

CROP_SHAPES = ((FACE_SIZE, FACE_SIZE), (FACE_SIZE, 96))
"""Heights and widths that may already be on the template. The narrow one lacks 8 columns a side."""


def fit(points: Floats, target: Floats = TEMPLATE) -> NDArray[np.float64]:
    """The least-squares rotation, scale and shift from `points` to `target`, as a 2x3 matrix."""
    # As complex numbers, a similarity is a straight line: target = factor * point + shift.
    source, goal = points @ [1, 1j], target @ [1, 1j]
    centred = source - source.mean()
    factor = np.vdot(centred, goal) / np.vdot(centred, centred)
    shift = goal.mean() - factor * source.mean()
    return np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )


def scale_of(matrix: NDArray[np.float64]) -> float:
    return float(np.hypot(*matrix[:, 0]))


def displacement(landmarks: Floats) -> float:
    """How far aligning a crop would move its face, in pixels (root mean square).

    A profile's landmarks are far from the template even when aligned, so that distance is no test.
    """
    matrix = fit(landmarks)
    moves = TEMPLATE @ matrix[:, :2].T + matrix[:, 2] - TEMPLATE
    return float(np.sqrt((moves**2).sum(axis=1).mean()))


def warp(pixels: Pixels, matrix: NDArray[np.float64], size: int = FACE_SIZE) -> Pixels:
    """Apply a similarity bilinearly, with black beyond the photo."""
    import cv2

    # A bilinear warp skips pixels when it shrinks by over two, so average blocks of them first.
    block = min(int(1 / scale_of(matrix)), *pixels.shape[:2])
    if block > 1:
        height, width = (side // block for side in pixels.shape[:2])
        whole_blocks = pixels[: height * block, : width * block]
        pixels = resize(whole_blocks, width, height)
        first_centre = (block - 1) / 2
        matrix = matrix @ [[block, 0, first_centre], [0, block, first_centre], [0, 0, 1]]
    return np.asarray(cv2.warpAffine(pixels, matrix, (size, size)))


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    import cv2

    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (max(width, 1), max(height, 1)), interpolation=method))


def letterbox(pixels: Pixels) -> Pixels:
    """Make an image 112x112 with its proportions kept, centred on black."""
    height, width = pixels.shape[:2]
    if height == width == FACE_SIZE:
        return pixels
    scale = FACE_SIZE / max(height, width)
    pixels = resize(pixels, round(width * scale), round(height * scale))
    height, width = pixels.shape[:2]
    top, left = (FACE_SIZE - height) // 2, (FACE_SIZE - width) // 2
    crop = np.zeros((FACE_SIZE, FACE_SIZE, 3), np.uint8)
    crop[top : top + height, left : left + width] = pixels
    return crop
