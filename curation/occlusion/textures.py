"""Drawn cloth: a pattern in two colours."""

from functools import cache

import cv2
import numpy as np

from curation.arrays import FACE_SIZE, Floats, Pixels

SLACK = 32
PERIODS = (5, 9, 15)
RAMP = np.linspace(0, 1, 256)[:, None]


@cache
def patterns() -> list[Pixels]:
    """30 grey patterns, larger than a crop: ten designs, each at three sizes."""
    rng = np.random.default_rng(0)
    size = FACE_SIZE + SLACK

    def noise(grain: float) -> Floats:
        field = cv2.GaussianBlur(rng.standard_normal((size, size), np.float32), (0, 0), grain)
        return field / field.std()

    designs = []
    for period in PERIODS:
        y, x = np.mgrid[:size, :size] / period
        across, down = x % 1 - 0.5, y % 1 - 0.5
        radius, angle = np.hypot(across, down), np.arctan2(down, across)
        designs += [
            down > 0.1,  # stripes
            (x + y) % 1 > 0.6,  # diagonals
            (across > 0) ^ (down > 0),  # checks
            (across > 0) * 0.5 + (down > 0) * 0.5,  # gingham
            radius < 0.27,  # dots
            radius < 0.28 + 0.14 * np.cos(5 * angle),  # flowers
            (y + np.abs(across)) % 1 > 0.55,  # chevrons
            (y + 0.25 * np.sin(x * np.pi)) % 1 > 0.7,  # waves
            np.digitize(noise(period / 3), [-0.5, 0.5]) / 2,  # camouflage
            (0.3 + 0.2 * noise(period / 12)).clip(0, 1),  # weave
        ]
    return [np.asarray(cv2.GaussianBlur((255 * d).astype(np.uint8), (3, 3), 0.6)) for d in designs]


def cloth(rng: np.random.Generator, ground: np.ndarray, figure: np.ndarray) -> Pixels:
    """A 112x112 picture of a random pattern in `figure` on `ground`."""
    pattern = patterns()[rng.integers(len(patterns()))]
    top, left = rng.integers(SLACK, size=2)
    palette = (ground + RAMP * (figure - ground)).astype(np.uint8)
    piece = pattern[top : top + FACE_SIZE, left : left + FACE_SIZE]
    return np.asarray(cv2.applyColorMap(piece, palette[:, None]))


def colour(rng: np.random.Generator, usual: tuple[tuple[int, int, int], ...] = ()) -> np.ndarray:
    """Two times in three, near one of the `usual` colours. Otherwise any colour."""
    if usual and rng.random() < 2 / 3:
        return (usual[rng.integers(len(usual))] + rng.uniform(-8, 8, 3)).clip(0, 255)
    return rng.uniform(0, 255, 3)
