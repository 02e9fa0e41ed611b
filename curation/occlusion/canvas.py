"""A crop being drawn on, and how much of its face is covered."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from curation.arrays import FACE_SIZE, Pixels
from curation.occlusion.head import Points

FRACTION_BITS = 4
CHEEKS_AND_EYES = np.s_[44:84, 36:76]


class Canvas:
    def __init__(self, pixels: Pixels, outline: Points) -> None:
        self._original = np.ascontiguousarray(pixels)
        self.pixels = self._original.copy()
        self._face = filled(hull(outline))
        self.light = min(0.4 + sum(cv2.mean(self._original[CHEEKS_AND_EYES])) / 700, 1.0)
        """How brightly the face is lit, up to 1. What it wears is dimmed to match."""

    def paint(self, stencil: Pixels, paint: ArrayLike, opacity: float = 1.0) -> None:
        """Lay a colour or a whole 112x112 picture over the crop, through a stencil."""
        x, y, width, height = cv2.boundingRect(stencil)
        if not width:
            return
        box = np.s_[y : y + height, x : x + width]
        paint = np.asarray(paint, np.uint8)
        layer = paint[box] if paint.ndim == 3 else np.tile(paint, (height, width, 1))
        weight = stencil[box] * np.float32(opacity / 255)
        self.pixels[box] = cv2.blendLinear(layer, self.pixels[box], weight, 1 - weight)

    def share_under(self, stencil: Pixels) -> float:
        """The share of the face's area that a stencil hides."""
        return cv2.mean(stencil, self._face)[0] / 255

    def coverage(self) -> float:
        return sum(cv2.mean(cv2.absdiff(self.pixels, self._original), self._face)) / (3 * 255)


def hull(points: Points) -> Points:
    return cv2.convexHull(points.astype(np.float32))[:, 0]


def filled(*shapes: Points) -> Pixels:
    """A stencil of polygons, with smooth edges."""
    stencil = np.zeros((FACE_SIZE, FACE_SIZE), np.uint8)
    for shape in shapes:  # One at a time, or their overlaps would cancel.
        cv2.fillPoly(stencil, [_fixed(shape)], 255, cv2.LINE_AA, FRACTION_BITS)
    return stencil


def stroked(*lines: Points, width: int = 1) -> Pixels:
    """A stencil of open lines."""
    stencil = np.zeros((FACE_SIZE, FACE_SIZE), np.uint8)
    paths = [_fixed(line) for line in lines]
    cv2.polylines(stencil, paths, False, 255, width, cv2.LINE_AA, FRACTION_BITS)
    return stencil


def _fixed(points: Points) -> Points:
    return (points * 2**FRACTION_BITS).astype(np.int32)
