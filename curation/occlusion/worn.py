"""Masks, glasses and sunglasses."""

import cv2
import numpy as np
from numpy.random import Generator

from curation.arrays import FACE_SIZE
from curation.occlusion.canvas import Canvas, filled, hull, stroked
from curation.occlusion.head import AROUND, EAR, EYES, SIDES, Head, Points, band
from curation.occlusion.textures import cloth, colour

MASK_COLOURS = ((150, 200, 230), (240, 240, 240), (28, 28, 32), (150, 210, 190), (40, 55, 100))
FRAME_COLOURS = ((15, 15, 15), (70, 42, 25), (185, 185, 190), (190, 155, 80), (120, 20, 30))
LENS_COLOURS = ((10, 10, 12), (45, 28, 15), (15, 35, 28), (20, 28, 55))

# A cut: the heights of its top and bottom at the cheeks, its depth at the mouth, and its pleats.
MASK_CUTS = {
    "surgical": (67, 98, 14, 3),
    "cloth": (70, 96, 13, 0),
    "cup": (77, 90, 22, 0),
    "folded": (72, 93, 19, 2),
    "gaiter": (66, 124, 13, 4),
}
# A lens: half its width and height, its squareness (1 is an ellipse), and how far its outer
# bottom corner droops and its outer top corner lifts.
LENSES = {
    "round": (11.5, 11.0, 1.0, 0, 0),
    "oval": (13.5, 8.0, 0.9, 0, 0),
    "rectangle": (13.5, 7.5, 0.45, 0, 0),
    "square": (13.5, 10.5, 0.5, -1, 1),
    "aviator": (14.0, 10.0, 0.75, 4, 0),
    "cat eye": (13.5, 8.5, 0.8, -2, 5),
    "oversized": (14.5, 12.0, 0.65, 0, 0),
}
RIM = np.linspace(0, 2 * np.pi, 25)
LENS_DEPTH = 6
ROWS, COLUMNS = np.mgrid[:FACE_SIZE, :FACE_SIZE].astype(np.float32)


def mask(canvas: Canvas, head: Head, rng: Generator, highest: float = 61) -> None:
    cheek, jaw, bulge, pleats = list(MASK_CUTS.values())[rng.integers(len(MASK_CUTS))]
    bridge, width = rng.uniform(highest, 68), rng.uniform(35, 38)
    top = band(bridge, max(cheek, bridge + 2), width, 9 + (bridge - 61))
    top[:, 1] += rng.uniform(2, 5) * np.abs(np.sin(2 * AROUND))  # It dips under the eyes.
    nose = band(75, max(cheek + 3, 76), width, 19)
    mouth = band(94, (cheek + jaw) / 2 + 3, width - 2, bulge)
    chin = band(max(rng.uniform(115, 121), jaw), jaw, width - 5, 6)
    # One hull would fill the dips, so the upper part is made of strips. The lower part takes in
    # the nose that was found, which may be longer than the model's.
    upper = head.project(np.stack([top, nose, mouth], axis=1))
    strips = [hull(upper[at : at + 3].reshape(-1, 2)) for at in range(0, len(top) - 1, 2)]
    tip = head.landmarks[2] + np.array([[-3, 0], [3, 0], [0, -4]])
    shape = filled(*strips, hull(np.vstack([head.project(np.vstack([nose, mouth, chin])), tip])))

    ground = colour(rng, MASK_COLOURS)
    figure = colour(rng) if rng.random() < 0.5 else ground * 0.94
    # Darker away from the nose, so that it reads as a curved thing.
    x, y = head.project([0, 80, bulge]).astype(np.float32)
    shade = canvas.light * (1 - ((COLUMNS - x) ** 2 + (ROWS - y) ** 2) / 7000).clip(min=0.6)
    folds = [
        head.visible(nose + (chin - nose) * (fold + 0.6) / (pleats + 0.6)) for fold in range(pleats)
    ]
    shade *= 1 - stroked(head.visible(top), *folds) * np.float32(0.16 / 255)
    fabric = cv2.multiply(cloth(rng, ground, figure), cv2.merge([shade] * 3), dtype=cv2.CV_8U)

    straps = [
        head.project([edge[0 if side < 0 else -1], EAR * [side, 1, 1] + [0, drop, 0]])
        for side in SIDES
        for edge, drop in ((top, 0), (chin, 20))
        if head.shows(side)
    ]
    canvas.paint(
        stroked(*straps), (ground if rng.random() < 0.5 else np.full(3, 225)) * canvas.light
    )
    canvas.paint(shape, fabric)


def glasses(canvas: Canvas, head: Head, rng: Generator) -> None:
    _eyewear(canvas, head, rng, rng.uniform(190, 255, 3), rng.uniform(0.03, 0.18))


def sunglasses(canvas: Canvas, head: Head, rng: Generator, darkest: float = 0.95) -> None:
    tint = colour(rng, LENS_COLOURS)
    _eyewear(canvas, head, rng, tint * min(1, 130 / tint.max(initial=1)), rng.uniform(0.6, darkest))


def mask_and_sunglasses(canvas: Canvas, head: Head, rng: Generator) -> None:
    """A low mask, and lenses that the eyes show through, so that the face can still be known."""
    mask(canvas, head, rng, highest=65)
    sunglasses(canvas, head, rng, darkest=0.75)


def _eyewear(canvas: Canvas, head: Head, rng: Generator, tint: np.ndarray, opacity: float) -> None:
    rim = _lens_rim(rng)
    # The lenses sit on the eyes that were found, which the stiff model only comes near.
    slips = head.landmarks[:2] - head.project(EYES)
    lenses, frame = [], []
    for side, eye, slip in zip(SIDES, EYES, slips, strict=True):
        lens = head.project(rim * [side, 1, 1] + eye + [side * 0.5, 1.5, LENS_DEPTH]) + slip
        lenses.append(lens)
        if head.shows(side):
            frame.append(np.array([lens[-3], head.project(EAR * [side, 1, 1] - [0, 4, 0])]))
    inner = len(RIM) // 2 + 1
    frame.append(np.array([lenses[0][inner], lenses[1][inner]]))
    half_rim = rng.random() < 0.2
    frame += [lens[len(RIM) // 2 :] if half_rim else lens for lens in lenses]

    glass = filled(*lenses)
    canvas.paint(glass, tint * canvas.light, opacity)
    slant = rng.uniform(-1, 1)
    glints = [lens.mean(axis=0) + np.array([[-4 * slant, -9], [4 * slant, 3]]) for lens in lenses]
    canvas.paint(np.minimum(stroked(*glints, width=4), glass), [255] * 3, rng.uniform(0, 0.15))
    if rng.random() < 0.4:  # A heavier frame. OpenCV's next line width is too heavy.
        frame += [line + np.array([0.4, 1]) for line in frame]
    canvas.paint(stroked(*frame), colour(rng, FRAME_COLOURS) * canvas.light)


def _lens_rim(rng: Generator) -> Points:
    """The edge of the lens on the image's right, about its centre. It starts at the outer side."""
    width, height, squareness, droop, lift = list(LENSES.values())[rng.integers(len(LENSES))]
    x, y = (np.sign(wave) * np.abs(wave) ** squareness for wave in (np.cos(RIM), np.sin(RIM)))
    outer = (x + 1) / 2
    heights = y * (height * rng.uniform(0.9, 1.1) + outer * np.where(y > 0, droop, lift))
    return np.column_stack([x * width * rng.uniform(0.93, 1.05), heights, -5 * outer**2])
