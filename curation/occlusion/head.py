"""A rough 3D head, turned to match five landmarks, so that what is drawn on it suits the pose.

Its unit is a template pixel: x runs right from the midline, y down as in the template, and z
from the eyes towards the camera.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from curation.arrays import Floats
from curation.images.template import TEMPLATE

Points = NDArray[Any]

LANDMARKS = np.column_stack([TEMPLATE - [56, 0], [0, 0, 17, 2, 2]])
EYES, NOSE, MOUTH = LANDMARKS[:2], LANDMARKS[2], LANDMARKS[3:].mean(axis=0)
EAR = np.array([38, 56, -46])
CHEEK_DEPTH = -26
SIDES = (-1, 1)
AROUND = np.radians(np.linspace(-90, 90, 15))

_YAWS, _PITCHES = (
    np.radians(grid.ravel()) for grid in np.meshgrid(np.arange(-80, 81, 4), np.arange(-18, 19, 6))
)
# One row a pose: what x, y and z each add to a point's place in the image, as a complex number.
_VIEWS = np.column_stack(
    [
        np.cos(_YAWS) - 1j * np.sin(_YAWS) * np.sin(_PITCHES),
        1j * np.cos(_PITCHES),
        np.sin(_YAWS) + 1j * np.cos(_YAWS) * np.sin(_PITCHES),
    ]
)
_SHAPES = _VIEWS @ (LANDMARKS - LANDMARKS.mean(axis=0)).T
_NORMS = (np.abs(_SHAPES) ** 2).sum(axis=1)


def band(front: float, side: float, half_width: float, depth: float) -> Points:
    """A curve from cheek to cheek. Its height is `front` on the midline and `side` at its ends."""
    forward = np.cos(AROUND)
    return np.column_stack(
        [
            half_width * np.sin(AROUND),
            side + (front - side) * forward,
            CHEEK_DEPTH + (depth - CHEEK_DEPTH) * forward,
        ]
    )


FACE = np.vstack([band(38, 44, 36, 4), band(72, 72, 38, 17), band(116, 92, 32, 4)])


class Head:
    def __init__(self, landmarks: Floats) -> None:
        self.landmarks = np.asarray(landmarks, np.float64)
        seen = self.landmarks @ [1, 1j]
        # Each pose's best rotation and scale, and the pose that leaves the least error.
        factors = (_SHAPES.conj() * (seen - seen.mean())).sum(axis=1) / _NORMS
        pose = (np.abs(factors) ** 2 * _NORMS).argmax()
        self.yaw = float(_YAWS[pose])
        """Radians. Positive when the nose points to the image's right."""
        self.scale = float(np.abs(factors[pose]))
        view = _VIEWS[pose] * factors[pose]
        self._camera = np.column_stack([view.real, view.imag])
        self._origin = self.landmarks.mean(axis=0) - LANDMARKS.mean(axis=0) @ self._camera

    def project(self, points: ArrayLike) -> Points:
        return np.asarray(points) @ self._camera + self._origin

    def shows(self, side: int) -> bool:
        """Whether the camera sees the side of the head on the image's left (-1) or right (1)."""
        return side * self.yaw < 0.15

    def visible(self, curve: Points) -> Points:
        """The part of a `band` that faces the camera, projected."""
        return self.project(curve[np.cos(AROUND + self.yaw) > 0])

    def outline(self) -> Points:
        """Points whose hull is the face, from the brows to the chin."""
        return self.project(FACE)
