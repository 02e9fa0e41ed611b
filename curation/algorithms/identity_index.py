"""Work on many identities at once. Images are stored identity by identity."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from curation.arrays import Floats, Ints, Mask, Rows, unit

ROWS_PER_BATCH = 4096


@dataclass(frozen=True)
class IdentityIndex:
    """Which images belong to which identity."""

    starts: Ints
    """Identity i has the rows from starts[i] up to starts[i + 1]."""

    @classmethod
    def of_sizes(cls, sizes: Ints) -> "IdentityIndex":
        return cls(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def owner(self) -> Ints:
        """Each image's identity."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def rows(self, identities: Ints, where: Mask) -> Ints:
        """The images of some identities for which `where` holds, identity by identity."""
        sizes = self.sizes[identities]
        shift = np.repeat(self.starts[identities] - (np.cumsum(sizes) - sizes), sizes)
        rows = np.arange(len(shift)) + shift
        return rows[where[rows]]

    def count(self, where: Mask) -> Ints:
        return np.bincount(self.owner[where], minlength=len(self))

    def batches(self, rows: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Split grouped rows into identities and their (identities, k) matrices of rows.

        Identities of one size go together, so one matrix product serves them all.
        """
        owner = self.owner[rows]
        firsts = np.flatnonzero(np.diff(owner, prepend=-1))
        sizes = np.diff(firsts, append=len(rows))
        for size in np.unique(sizes):
            alike = firsts[sizes == size]
            step = max(1, ROWS_PER_BATCH // size)
            for start in range(0, len(alike), step):
                batch = alike[start : start + step]
                yield owner[batch], rows[batch[:, None] + np.arange(size)]

    def centres(self, vectors: Rows, where: Mask, identities: Ints | None = None) -> Floats:
        """The centres of the images for which `where` holds. Zero if there are none."""
        identities = np.arange(len(self)) if identities is None else identities
        place = np.empty(len(self), np.int64)
        place[identities] = np.arange(len(identities))
        centres = np.zeros((len(identities), vectors.shape[1]), np.float32)
        for members, rows in self.batches(self.rows(identities, where)):
            centres[place[members]] = unit(vectors[rows].sum(axis=1))
        return centres

    def centre_similarity(self, vectors: Rows, rows: Ints, centres: Floats) -> Floats:
        """Each of some images against its own identity's centre."""
        blocks = np.array_split(rows, len(rows) // ROWS_PER_BATCH + 1)
        return np.concatenate(
            [np.einsum("nd,nd->n", vectors[block], centres[self.owner[block]]) for block in blocks]
        )
