"""Keep a large set of identities in which no two conflict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curation.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Separation:
    kept: Mask
    upper_bound: int
    keep_first: int
    exact: bool


def separate(
    centres: Floats,
    sizes: Ints,
    threshold: float,
    *,
    group: Ints | None = None,
    shares: Sequence[float] | None = None,
    listed: Ints | None = None,
    device: str = "cpu",
) -> Separation:
    conflict = centres @ centres.T > threshold
    np.fill_diagonal(conflict, False)

    def in_order(order: Ints) -> Mask:
        kept = np.zeros(len(centres), bool)
        for identity in order:
            kept[identity] = not (conflict[identity] & kept).any()
        return kept

    kept = in_order(np.lexsort((-sizes, conflict.sum(axis=1))))
    first = in_order(np.arange(len(centres)) if listed is None else listed)
    return Separation(kept, len(centres), int(first.sum()), bool(kept.all()))
