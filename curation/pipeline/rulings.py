"""What people decided, and what an extended run selected, in the pool's order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curation.arrays import Ints, Mask


@dataclass(frozen=True)
class Marks:
    """Of all the images, or of all the identities."""

    kept: Mask
    noted: Mask
    """Kept with a note, which may waive an overlap."""
    dropped: Mask
    regrouped: Mask
    """An identity that was merged away, or an image that was moved by a row of its own."""
    earlier: Mask
    """Selected or held out by the run that is extended."""

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(*np.zeros((5, count), bool))

    def __getitem__(self, rows: Ints) -> "Marks":
        return Marks(*(column[rows] for column in vars(self).values()))

    @property
    def standing(self) -> Ints:
        """Higher has the first claim on a place: what is kept, then what was there earlier."""
        return 2 * self.kept + self.earlier


@dataclass(frozen=True)
class Rulings:
    images: Marks
    identities: Marks
    copies: Mask
    """The images that the extended run found to copy a reference image."""
    home: Ints
    """Each identity's own number, or that of the one that it was merged into."""
    label: Ints
    """Its label in the extended run, or -1."""
    seniority: Ints
    """An identity never loses to a lower one. Of the extended run's, those that stood by their own
    right are 2, and those that a decision kept are 1. New ones are 0."""

    @classmethod
    def blank(cls, images: int, identities: int) -> Self:
        numbers = np.arange(identities)
        marks = Marks.blank(images), Marks.blank(identities)
        return cls(
            *marks,
            np.zeros(images, bool),
            numbers,
            np.full_like(numbers, -1),
            np.zeros_like(numbers),
        )
