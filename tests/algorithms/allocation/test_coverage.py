import subprocess
import sys

import numpy as np
import pytest

from benchmarks.coverage import measure, skewed_pool
from curation.algorithms.allocation import coverage
from curation.errors import CurationError


def test_coverage_reaches_more_of_a_skewed_pool_than_a_random_choice():
    centres, kind = skewed_pool(3000, kinds=100, width=128)
    ranks = {method: coverage.priority(centres, method) for method in ("coverage", "random")}
    even, chance = (measure(centres, kind, rank < 200) for rank in ranks.values())
    assert even.kinds > 1.3 * chance.kinds
    assert even.commonest < chance.commonest / 3
    assert even.reach > chance.reach
    for method, rank in ranks.items():
        assert sorted(rank) == list(range(3000))
        np.testing.assert_array_equal(coverage.priority(centres, method), rank)


@pytest.mark.parametrize("count", [0, 1, 50])
def test_few_or_identical_identities_are_ranked(count):
    assert sorted(coverage.priority(np.full((count, 4), 0.5, "f"))) == list(range(count))


def test_faiss_never_enters_the_process_that_may_hold_torch():
    script = """
import sys
import numpy as np
from curation.algorithms.allocation.coverage import clusters
assert len(set(clusters(np.eye(30, dtype="f")))) > 1 and "faiss" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_failure_of_faiss_names_the_way_round():
    with pytest.raises(CurationError, match="choose to random"):
        coverage.priority(np.full((50, 4), np.nan, "f"))
