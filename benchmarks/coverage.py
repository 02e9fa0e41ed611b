"""How well `--choose coverage` and `--choose random` represent a skewed pool.

python -m benchmarks.coverage
"""

import time
from typing import NamedTuple

import cyclopts
import numpy as np

from benchmarks.simulate import Directions
from curation.algorithms.allocation.coverage import priority
from curation.arrays import Floats, Ints, Mask


class Covered(NamedTuple):
    kinds: int
    """The kinds of face among the chosen."""
    commonest: float
    """The share of the chosen that are of the commonest kind."""
    reach: float
    """95% of those left out are at least this similar to someone chosen."""


def skewed_pool(identities: int, kinds: int, width: int = 512) -> tuple[Floats, Ints]:
    """Centres and their kinds of face. The nth commonest kind has 1/n as many as the first."""
    space, weights = Directions(width), 1 / np.arange(1, kinds + 1)
    kind = space.random.choice(kinds, identities, p=weights / weights.sum())
    return space.near(space.people(kinds)[kind], 0.6), kind


def measure(centres: Floats, kind: Ints, chosen: Mask) -> Covered:
    nearest = (centres[~chosen][:5000] @ centres[chosen].T).max(axis=1)
    counts = np.bincount(kind[chosen]) / chosen.sum()
    return Covered(np.count_nonzero(counts), counts.max(), float(np.quantile(nearest, 0.05)))


def main(identities: int = 10_000, kinds: int = 300, keep: int = 1000) -> None:
    centres, kind = skewed_pool(identities, kinds)
    for method in ("random", "coverage"):
        started = time.perf_counter()
        chosen = priority(centres, method) < keep
        seconds, found = time.perf_counter() - started, measure(centres, kind, chosen)
        print(
            f"{method:9} {found.kinds} of {len(set(kind))} kinds, {found.commonest:.1%} of the "
            f"commonest, reach {found.reach:.2f}, {seconds:.1f} s"
        )


if __name__ == "__main__":
    cyclopts.run(main)
