"""How many identities separation keeps from simulated crowds, beside the simple rules.

python -m benchmarks.separation
"""

import time

import cyclopts
import numpy as np

from benchmarks.simulate import Directions
from curation.algorithms.independent_set.crowd import find_conflicts
from curation.algorithms.independent_set.graph import least_conflicted_first
from curation.algorithms.independent_set.separate import separate
from curation.arrays import Floats, unit

THRESHOLD = 0.5


def crowds(count: int) -> dict[str, Floats]:
    space = Directions(512)
    return {
        "in crowds of 40": space.near(np.repeat(space.people(count // 100), 40, axis=0), 0.68),
        "near one face": space.crowd(count),
        "spread evenly in 32 dimensions": unit(space.random.standard_normal((count, 32))),
    }


def main(identities: int = 10_000) -> None:
    print("identities | conflicts | keep-first | least-conflicted-first | kept | bound | seconds")
    for name, centres in crowds(identities).items():
        sizes = np.random.default_rng(0).integers(20, 60, len(centres))
        started = time.perf_counter()
        result = separate(centres, sizes, THRESHOLD)
        seconds = time.perf_counter() - started
        graph, degree = find_conflicts(centres, THRESHOLD, "cpu", len(centres) ** 2)
        assert graph is not None
        greedy = least_conflicted_first(graph, sizes).sum()
        counts = degree.sum() // 2, result.keep_first, greedy, result.kept.sum(), result.upper_bound
        cells = [f"{len(centres):,} {name}", *(f"{count:,}" for count in counts), f"{seconds:.1f}"]
        print(*cells, sep=" | ")


if __name__ == "__main__":
    cyclopts.run(main)
