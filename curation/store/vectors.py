"""A matrix of embeddings that stays on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from curation.arrays import Floats, Ints
from curation.errors import CurationError

_ROW_BITS = 32


@dataclass(frozen=True)
class VectorFile:
    """A file that holds float32 vectors from `offset` on."""

    path: Path
    offset: int


def addresses(part: int | Ints, row: Ints) -> Ints:
    """Where rows are: the index of their part, and their place in it."""
    return (np.int64(part) << _ROW_BITS) + row


@dataclass(frozen=True)
class Vectors:
    """Rows gathered from many files.

    They are read, not mapped: mapped pages count as the process's memory, and a pool is
    often larger than the machine's.
    """

    parts: tuple[VectorFile, ...]
    at: Ints
    """Each row's address. A negative one has no vector and reads as zeros."""
    width: int

    @classmethod
    def joined(cls, matrices: Sequence["Vectors"], width: int) -> "Vectors":
        parts: tuple[VectorFile, ...] = ()
        at = [np.empty(0, np.int64)]
        for matrix in matrices:
            at.append(np.where(matrix.at < 0, -1, addresses(len(parts), matrix.at)))
            parts += matrix.parts
        return cls(parts, np.concatenate(at), width)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.at), self.width

    def __len__(self) -> int:
        return len(self.at)

    def select(self, rows: Any) -> "Vectors":
        """Some of the rows, still on disk."""
        return Vectors(self.parts, self.at[rows], self.width)

    def __getitem__(self, rows: Any) -> Floats:
        wanted = self.at[rows]
        stored, back = np.unique(wanted, return_inverse=True)
        block = self._read(stored)
        if np.array_equal(stored, wanted):
            return block
        return block[back.reshape(np.shape(wanted))]

    def _read(self, at: Ints) -> Floats:
        block = np.empty((len(at), self.width), np.float32)
        block[at < 0] = 0
        part, row = at >> _ROW_BITS, at & ((1 << _ROW_BITS) - 1)
        # Neighbouring rows, such as one identity's, come in one read.
        starts = np.flatnonzero((np.diff(at, prepend=-1) != 1) | (row == 0))
        ends = np.append(starts[1:], len(at))
        for index in np.unique(part[part >= 0]):
            first, last = np.searchsorted(part[starts], [index, index + 1])
            runs = starts[first:last]
            places = self.parts[index].offset + row[runs] * 4 * self.width
            _fill(self.parts[index].path, block, runs, ends[first:last], places)
        return block


def _fill(path: Path, block: Floats, starts: Ints, ends: Ints, places: Ints) -> None:
    try:
        with path.open("rb", buffering=0) as file:
            for start, end, place in np.stack([starts, ends, places], 1).tolist():
                file.seek(place)
                if file.readinto(block[start:end].data) != block[start:end].nbytes:
                    raise EOFError
    except (FileNotFoundError, EOFError):
        raise CurationError(
            f"The store file {path} changed while this run was using it. Run the command again."
        ) from None
