"""Shapes laid over the picture: vertical bars, and the stickers of selfie filters."""

import numpy as np
from numpy.random import Generator

from curation.arrays import FACE_SIZE
from curation.occlusion.canvas import Canvas, filled
from curation.occlusion.head import EYES, MOUTH, NOSE, Head, Points
from curation.occlusion.textures import cloth, colour

MAX_HIDDEN = 0.3
"""The most of the face's area that bars or stickers hide."""
BAR_WIDTHS = (4, 15)
BAR_COLOURS = ((0, 0, 0), (128, 128, 128), (255, 255, 255))

TURN = np.linspace(0, 2 * np.pi, 40, endpoint=False)
FORWARD = np.array([0, 2, 6])
# Where stickers go on the head, and their radius.
PLACES = (
    (np.array([NOSE]), 11),
    (np.array([MOUTH + FORWARD]), 16),
    (np.array([NOSE, MOUTH + FORWARD]), 11),
    (EYES + FORWARD / 2, 9),
    (np.array([[-24, 74, -4], [24, 74, -4]]), 9),
    (np.array([[0, 27, 2]]), 17),
    (np.array([[-28, 16, -12], [28, 16, -12], NOSE]), 12),
)


def bars(canvas: Canvas, head: Head, rng: Generator) -> None:
    """One to three bars of the crop's whole height. The first always crosses the face."""
    across = head.outline()[:, 0].clip(0, FACE_SIZE)
    stencil = np.zeros((FACE_SIZE, FACE_SIZE), np.uint8)
    for _ in range(rng.integers(1, 4)):
        width = rng.integers(*BAR_WIDTHS)
        left = int(across.min() + rng.uniform(0.05, 0.95) * max(np.ptp(across) - width, 0))
        wider = stencil.copy()
        wider[:, left : left + width] = 255
        if not stencil.any() or canvas.share_under(wider) <= MAX_HIDDEN:
            stencil = wider
    canvas.paint(stencil, colour(rng, BAR_COLOURS))


def selfie_filter(canvas: Canvas, head: Head, rng: Generator) -> None:
    """Coloured shapes on up to three parts of the face, and always on one that tells who it is."""
    covered = np.zeros((FACE_SIZE, FACE_SIZE), np.uint8)
    chosen = [rng.integers(4), *rng.integers(len(PLACES), size=rng.integers(3))]
    for place in dict.fromkeys(chosen):
        centres, radius = PLACES[place]
        shape = _sticker(rng) * radius * rng.uniform(0.8, 1.15) * head.scale
        shape[:, 0] *= 0.6 + 0.4 * np.cos(head.yaw)
        seen = [at for at in centres if at[0] * head.yaw < 12]
        stencil = filled(*(shape + centre for centre in head.project(seen)))
        if covered.any() and canvas.share_under(covered | stencil) > MAX_HIDDEN:
            continue
        covered |= stencil
        ground = colour(rng)
        paint = cloth(rng, ground, colour(rng)) if rng.random() < 0.4 else ground
        canvas.paint(stencil, paint, min(rng.uniform(0.7, 1.3), 1))


def _sticker(rng: Generator) -> Points:
    """A heart, star, flower, polygon or blob of about radius 1."""
    design, lobes = rng.integers(5), rng.integers(4, 8)
    if design == 0:
        dip = 0.8 * np.cos(TURN) - 0.3 * np.cos(2 * TURN) - 0.13 * np.cos(3 * TURN)
        return np.column_stack([np.sin(TURN) ** 3, -dip - 0.15]) * 1.1
    angles: np.ndarray = TURN
    radii: np.ndarray
    if design == 1:
        angles, radii = np.arange(2 * lobes) * np.pi / lobes, np.tile([1.25, 0.6], lobes)
    elif design == 2:
        radii = 0.85 + 0.22 * np.cos(lobes * TURN)
    elif design == 3:
        angles, radii = np.arange(lobes - 1) * 2 * np.pi / (lobes - 1), np.full(lobes - 1, 1.1)
    else:
        radii = 0.9 + 0.15 * np.cos(2 * TURN) + 0.1 * np.cos(3 * TURN + lobes)
    angles = angles + rng.uniform(0, 2 * np.pi)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]
