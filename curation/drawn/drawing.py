"""Draws a cartoon face on the ArcFace template: eyes at y 52, nose at 72, mouth at 92."""

import cv2
import numpy as np
from numpy.typing import NDArray

from curation.arrays import FACE_SIZE, Pixels
from curation.drawn.people import Colour, Person, Scene

Points = NDArray[np.complex128]
"""x + iy, with x measured from the middle of the face."""

CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 16, endpoint=False))
OUTLINE = np.exp(1j * np.linspace(0, 2 * np.pi, 40, endpoint=False))
SPAN = np.linspace(-1, 1, 9)
ARCH = 1 - SPAN**2
RAMP = np.linspace(-1, 1, FACE_SIZE, dtype=np.float32)
INK, WHITE = np.array([36.0, 26, 30]), np.array([250.0, 250, 246])
SUBPIXEL_BITS = 4


class Drawing:
    """Paints shapes in a scene's pose. The nearer a shape, the further a turn moves it."""

    def __init__(self, scene: Scene) -> None:
        self.pixels = np.empty((FACE_SIZE, FACE_SIZE, 3), np.uint8)
        cv2.rectangle(self.pixels, (0, 0), (FACE_SIZE, FACE_SIZE), scene.background.tolist(), -1)
        self._turn = complex(6 * scene.yaw, 3 * scene.pitch)
        self._spin = complex(scene.zoom * np.exp(1j * scene.roll))
        self._origin = complex(56 + scene.shift[0], 70 + scene.shift[1]) - 70j * self._spin

    def fill(self, points: Points, colour: Colour, near: float = 0) -> None:
        path = self._place(points, near)
        cv2.fillPoly(self.pixels, [path], colour.tolist(), cv2.LINE_AA, SUBPIXEL_BITS)

    def line(self, points: Points, colour: Colour, width: int = 1, near: float = 0) -> None:
        path = self._place(points, near)
        cv2.polylines(
            self.pixels, [path], False, colour.tolist(), width, cv2.LINE_AA, SUBPIXEL_BITS
        )

    def _place(self, points: Points, near: float) -> NDArray[np.int32]:
        placed = (points * self._spin + (self._origin + near * self._turn)) * 2**SUBPIXEL_BITS
        return placed.view(np.float64).reshape(-1, 2).astype(np.int32)


def draw(person: Person, scene: Scene) -> Pixels:
    canvas = Drawing(scene)
    for part in (_head, _marks, _eyes, _nose, _mouth):
        part(canvas, person, scene)
    level, across, down, warmth = scene.light.tolist()
    light = 1 + level + across * RAMP + down * RAMP[:, None]
    gain = cv2.merge([light * (1 + warmth), light, light * (1 - warmth)])
    return np.asarray(cv2.multiply(canvas.pixels, gain, dtype=cv2.CV_8U), np.uint8)


def _oval(centre: complex, width: float, height: float, ring: Points = CIRCLE) -> Points:
    return centre + width * ring.real + 1j * height * ring.imag


def _band(centre: complex, width: float, top: NDArray, bottom: NDArray) -> Points:
    """The shape between two curves over SPAN."""
    return centre + np.concatenate([width * SPAN + 1j * top, (width * SPAN + 1j * bottom)[::-1]])


def _head(canvas: Drawing, person: Person, scene: Scene) -> None:
    width, jaw, chin, ears = person.head
    length, volume, streak_at, streak_width, *fringe = person.cut
    half = 36 + 9 * width
    reach = 30 + 45 * length if person.female else 22 + 16 * length
    mane = _oval(1j * (reach - 4), half + 3 + 8 * volume, reach + 6, OUTLINE)
    canvas.fill(mane, 0.85 * person.hair, near=-1)
    canvas.fill(_oval(126j, 52, 20, OUTLINE), scene.shirt, near=-1)
    canvas.fill(_oval(104j, 19, 14), 0.8 * person.skin, near=-1)
    for side in (-1, 1):
        canvas.fill(_oval(side * half + 62j, 3 + 4 * ears, 6 + 6 * ears), 0.9 * person.skin, -1.2)

    low = np.maximum(OUTLINE.imag, 0)
    x = half * np.sign(OUTLINE.real) * np.abs(OUTLINE.real) ** (1 + low * (0.3 - 0.8 * jaw))
    face = x + 1j * (56 + 48 * OUTLINE.imag + low * (1 + 7 * chin))
    canvas.fill(face, person.skin, near=-0.8)
    if not person.female and (beard := person.marks[0]) > 0.4:
        cheeks = face[face.imag > 126 - 58 * beard]
        inner = 0.72 * cheeks.real + 1j * (84 + 0.35 * (cheeks.imag - 84))
        shade = 0.75 * person.hair + 0.2 * person.skin
        canvas.fill(np.concatenate([cheeks, inner[::-1]]), shade, near=-0.7)

    across = np.linspace(-1, 1, 21)
    depth = np.convolve(np.interp(across, SPAN[::2], fringe), [0.25, 0.5, 0.25], "same")
    hairline = (half + 1) * across + 1j * (10 + 26 * depth + 32 * across**8)
    crown = _oval(42j, half + 2, 48, OUTLINE[:19:-1])
    canvas.fill(np.concatenate([hairline, crown]), person.hair, near=-0.7)
    first = 2 + int(13 * streak_at)
    tips = hairline[first : first + 3 + int(3 * streak_width)]
    canvas.fill(np.append(tips, 0.5 * tips.real[[-1, 0]] - 4j), person.streak, near=-0.7)


def _marks(canvas: Drawing, person: Person, scene: Scene) -> None:
    _, _, freckles, blush, side_of_mole, mole_x, mole_y = person.marks
    for side in (-1, 1):
        cheek = side * 24 + 73j
        if blush > 0.3:
            rosy = 0.65 * person.skin + 0.35 * person.blush
            canvas.fill(_oval(cheek, 3 + 6 * blush, 2 + 5 * blush), rosy, near=-0.3)
        if freckles > 0.6:
            for spot in (-9 - 7j, -3 - 4j, 3 - 7j, 6 - 2j):
                place = cheek + side * spot.real + 1j * spot.imag
                canvas.fill(_oval(place, 0.6, 0.6), 0.62 * person.skin, near=-0.3)
    mole = np.sign(side_of_mole - 0.5) * (17 + 12 * mole_x) + 1j * (63 + 22 * mole_y)
    canvas.fill(_oval(mole, 1.6, 1.6), 0.35 * person.skin, near=-0.3)


def _eyes(canvas: Drawing, person: Person, scene: Scene) -> None:
    width, height, slant, lashes = person.eyes
    weight, lift, tilt, arch, length = person.brows
    wide, tall = 7 + 4.5 * width, (3.6 + 4 * height) * (1 - 0.1 * scene.smile)
    for side in (-1, 1):
        eye = side * 17.6 + 51.6j
        lean = side * (1.8 - 3.6 * slant) * SPAN
        white = _band(eye, wide, lean - tall * ARCH**0.6, lean + 0.85 * tall * ARCH**0.6)
        canvas.fill(white, WHITE)
        iris = eye + 1.6 * scene.gaze
        canvas.fill(_oval(iris, 3.2 + 0.3 * tall, 0.85 * tall), person.iris)
        canvas.fill(_oval(iris, 1.3, 1.3), INK)
        canvas.line(white[: len(SPAN)], INK, 1 + int(lashes > 0.5))
        middle = side * (3.5 - 4.5 * tilt) * SPAN - 4 * arch * ARCH
        body = (0.3 + 2.2 * weight) * ARCH**0.4
        brow = eye - 1j * (tall + 3.5 + 5 * lift + scene.gape)
        canvas.fill(_band(brow, 7 + 6 * length, middle - body, middle + body), 0.5 * person.hair)
        if scene.glasses is not None:
            canvas.line(_oval(eye, 14, 11, np.append(OUTLINE, 1)), scene.glasses, near=0.2)
    if scene.glasses is not None:
        canvas.line(3.6 * SPAN + 1j * (50 - ARCH), scene.glasses, near=0.2)


def _nose(canvas: Drawing, person: Person, scene: Scene) -> None:
    width, height, shade = person.nose
    wide = 4 + 7 * width
    shape = _band(72j, wide, -(4 + 13 * height) * ARCH ** (0.5 + 2 * height), 4 * ARCH**0.5)
    canvas.fill(
        shape, person.skin * (0.92 - 0.1 * shade, 0.88 - 0.2 * shade, 0.86 - 0.2 * shade), 0.4
    )
    canvas.line(shape[len(SPAN) :], 0.55 * person.skin, near=0.4)


def _mouth(canvas: Drawing, person: Person, scene: Scene) -> None:
    width, fullness = person.mouth
    wide = 11 + 7 * width + scene.smile
    parting, gap = (3 + 1.8 * scene.smile) * ARCH - 1, 3 * scene.gape * ARCH
    lip = (1.2 + 3.6 * fullness) * ARCH**0.7
    if not person.female and (moustache := person.marks[1]) > 0.5:
        top = 3 - 8 * moustache * ARCH**0.6
        canvas.fill(_band(84j, wide + 2, top, 3 - 2 * ARCH), 0.7 * person.hair, near=0.1)
    colour = person.lips if person.female else 0.65 * person.lips + 0.25 * person.skin
    canvas.fill(_band(92j, wide, parting - gap - 0.7 * lip, parting + gap + lip), colour)
    if scene.gape > 0.25:
        canvas.fill(_band(92j, wide - 2, parting - gap, parting + 0.6 * gap), WHITE)
    else:
        canvas.line(92j + wide * SPAN + 1j * parting, 0.5 * colour)
