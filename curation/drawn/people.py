"""What a drawn person always looks like, and what changes from one picture to the next."""

import colorsys
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Colour = NDArray[np.float64]

SKIN = [(240, 204, 180), (228, 182, 142), (208, 150, 104), (160, 106, 70), (112, 72, 50)]
HAIR = [(24, 22, 28), (104, 62, 36), (196, 84, 36), (238, 202, 110), (214, 214, 220)]
IRIS = [(70, 40, 24), (190, 130, 40), (60, 150, 70), (40, 160, 190), (50, 70, 180), (140, 130, 170)]
LIPS = [(120, 50, 56), (206, 48, 64), (232, 128, 124), (168, 70, 130)]


@dataclass(frozen=True)
class Person:
    """Shapes run from 0 to 1 and are independent, which keeps strangers apart."""

    female: bool
    tone: float
    skin: Colour
    hair: Colour
    streak: Colour
    iris: Colour
    lips: Colour
    blush: Colour
    head: NDArray[np.float64]
    """Width, jaw, chin, ears."""
    cut: NDArray[np.float64]
    """Length, volume, the streak's place and width, then the fringe's height at five places."""
    eyes: NDArray[np.float64]
    """Width, height, slant, the weight of the lashes."""
    brows: NDArray[np.float64]
    """Weight, height, slant, arch, length."""
    nose: NDArray[np.float64]
    """Width, height, shade."""
    mouth: NDArray[np.float64]
    """Width, fullness."""
    marks: NDArray[np.float64]
    """Beard, moustache, freckles, the blush's size, and a mole's side and place."""

    @classmethod
    def of(cls, *seed: int) -> Self:
        rng = np.random.default_rng(seed)
        tone, dyed = rng.random(), rng.random() < 0.3
        return cls(
            female=rng.random() < 0.5,
            tone=tone,
            skin=_along(SKIN, tone) + rng.uniform(-7, 7, 3),
            hair=0.85 * vivid(rng) if dyed else _along(HAIR, rng.random()),
            streak=vivid(rng),
            iris=_along(IRIS, rng.random()),
            lips=_along(LIPS, rng.random()),
            blush=_along(LIPS[1:], rng.random()),
            head=rng.random(4),
            cut=rng.random(9),
            eyes=rng.random(4),
            brows=rng.random(5),
            nose=rng.random(3),
            mouth=rng.random(2),
            marks=rng.random(7),
        )


@dataclass(frozen=True)
class Scene:
    """One picture's circumstances. Signed values are 0 in a plain, frontal portrait."""

    yaw: float
    pitch: float
    roll: float
    zoom: float
    shift: NDArray[np.float64]
    smile: float
    gape: float
    gaze: float
    light: NDArray[np.float64]
    """Brightness, its slopes across and down, and warmth."""
    background: Colour
    shirt: Colour
    glasses: Colour | None

    @classmethod
    def of(cls, rng: np.random.Generator, variety: float = 1) -> Self:
        """A random scene. `variety` scales how far it strays from the plain portrait."""
        yaw, pitch, roll, zoom, x, y, smile, gape, gaze, *light = variety * rng.uniform(-1, 1, 13)
        frames = 0.6 * vivid(rng)
        return cls(
            yaw=yaw,
            pitch=pitch,
            roll=0.07 * roll,
            zoom=1 + 0.04 * zoom,
            shift=1.5 * np.array([x, y]),
            smile=smile,
            gape=max(gape, 0),
            gaze=gaze,
            light=np.array(light) * (0.14, 0.16, 0.08, 0.04),
            background=0.45 * vivid(rng) + rng.uniform(70, 140),
            shirt=vivid(rng),
            glasses=frames if rng.random() < 0.15 * variety else None,
        )


def vivid(rng: np.random.Generator) -> Colour:
    hue, saturation, value = rng.uniform((0, 0.45, 0.5), (1, 0.85, 0.95))
    return 255 * np.array(colorsys.hsv_to_rgb(hue, saturation, value))


def _along(palette: list[tuple[int, int, int]], position: float) -> Colour:
    index, share = divmod(position * (len(palette) - 1), 1)
    return (1 - share) * np.array(palette[int(index)]) + share * np.array(palette[int(index) + 1])
