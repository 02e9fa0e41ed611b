"""The limits that a manifest must meet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from curation.arrays import Ints

NUDGE = 1e-6
"""Added before rounding down, since 0.29 * 100 is 28.999... in floating point."""


@dataclass(frozen=True)
class Rules:
    """The limits on a manifest. A row is an image or a repeat of one."""

    budget: int
    min_images: int = 3
    max_images: int | None = None
    max_identities: int | None = None
    repeats: int = 0
    """Extra rows that each kept identity costs."""
    balance: Literal["none", "identities", "images"] = "none"
    shares: Sequence[float] = ()
    """Each group's share, by group number."""
    source_caps: Mapping[int, float] = field(default_factory=dict)
    """The largest share of the manifest's rows, by source number."""
    group_names: Sequence[str] = ()
    """What messages call the groups."""

    @property
    def cost(self) -> int:
        """The fewest rows that a kept identity takes."""
        return self.min_images + self.repeats

    @property
    def names(self) -> Sequence[str]:
        return self.group_names or [f"group {number}" for number in range(len(self.shares))]

    def usable(self, available: Ints) -> Ints:
        """The most distinct images that each identity can give."""
        most = np.minimum(available, self.max_images or self.budget)
        return np.where(available >= self.min_images, most, 0).astype(np.int64)

    def above_minimum(self, images: Ints) -> Ints:
        return np.maximum(images - self.min_images, 0)

    def identities_in(self, rows: int) -> int:
        """The most identities that so many rows may hold."""
        return min(rows // self.cost, self.max_identities or rows)

    def split(self, total: float) -> Ints:
        """Each group's share of `total`, rounded down."""
        shares = np.array(self.shares)
        return (shares / shares.sum() * total + NUDGE).astype(np.int64)

    def whole(self, parts: Ints) -> np.ndarray:
        """For each group, the total of which its part would be the right share."""
        return parts * sum(self.shares) / np.array(self.shares)
