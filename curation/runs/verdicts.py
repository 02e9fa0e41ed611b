"""Why an image or an identity stands where it does."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from curation.arrays import Floats, Ints, Mask


class Reason(IntEnum):
    """Finer than a status. Whatever is still NO_ROOM has passed every check so far."""

    NO_ROOM = 0
    SELECTED = 1
    HELD_OUT = 2
    UNREADABLE = 3
    NO_FACE = 4
    LOW_QUALITY = 5
    SAME_IMAGE = 6
    OUTSIDE_CLUSTER = 7
    NO_NEARER_THAN_STRANGERS = 8
    TOO_FEW_IMAGES = 9
    CENTRE_NEAR_REFERENCE = 10
    IMAGE_NEAR_REFERENCE = 11
    COPY_OF_REFERENCE = 12
    SELECTION_NEAR_REFERENCE = 13
    CENTRE_NEAR_IDENTITY = 14
    SELECTION_NEAR_IDENTITY = 15


NEAR_REFERENCE = tuple(reason for reason in Reason if reason.name.endswith("NEAR_REFERENCE"))
"""Their match is one of the references' people."""
NEAR_IDENTITY = (Reason.CENTRE_NEAR_IDENTITY, Reason.SELECTION_NEAR_IDENTITY)
"""Their match is another of the pool's identities."""


@dataclass(frozen=True)
class Verdicts:
    """One verdict for each image, or for each identity."""

    reason: np.ndarray
    score: Floats
    threshold: Floats
    match: Ints
    """What it was too near, or -1. The reason says what this indexes."""

    @classmethod
    def blank(cls, count: int) -> "Verdicts":
        unknown = np.full(count, np.nan, np.float32)
        return cls(np.zeros(count, np.uint8), unknown, unknown.copy(), np.full(count, -1))

    def copy(self) -> "Verdicts":
        return Verdicts(*(array.copy() for array in vars(self).values()))

    @property
    def open(self) -> Mask:
        return self.reason == Reason.NO_ROOM

    def give(
        self, rows: Any, reason: Any, score: Any = np.nan, threshold: Any = np.nan, match: Any = -1
    ) -> None:
        self.reason[rows] = reason
        self.score[rows] = score
        self.threshold[rows] = threshold
        self.match[rows] = match
