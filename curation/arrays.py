"""Array types and arithmetic that every layer shares."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
"""RGB, channels last: one image or a batch. The only channel order inside the package."""

FACE_SIZE = 112


class Rows(Protocol):
    """A matrix of unit float32 rows, in memory or on disk. Read it a block at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Floats:
        """The rows at a slice or an integer array."""


def unit(vectors: NDArray[Any]) -> Floats:
    """Scale the last axis to length 1. Zero vectors stay zero."""
    length = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return (vectors / np.where(length > 0, length, 1)).astype(np.float32, copy=False)
