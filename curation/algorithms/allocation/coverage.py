"""Which identities stay when not all fit: evenly over k-means clusters, or at random."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import numpy as np

from curation.algorithms.allocation.fill import turns
from curation.arrays import Floats, Ints
from curation.errors import CurationError

MOST_CLUSTERS = 1000
# With one thread, the clusters don't depend on how many cores the machine has.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def priority(centres: Floats, method: Literal["coverage", "random"] = "coverage") -> Ints:
    """Each identity's rank. Under `coverage`, the ranks go round the clusters, one from each."""
    order = np.random.default_rng(0).permutation(len(centres))
    if method == "coverage":
        # An identity that is already out may have a zero centre, and should take no turn.
        real = np.count_nonzero(centres, axis=1) > 0
        order, rest = order[real[order]], order[~real[order]]
        cluster = clusters(centres[order])
        order = np.append(order[np.argsort(turns(cluster), kind="stable")], rest)
    return np.argsort(order)


def clusters(centres: Floats) -> Ints:
    """Each centre's k-means cluster.

    faiss runs in a process of its own, because its OpenMP and torch's crash together on ARM Macs.
    A loky worker takes a fifth longer, and scikit-learn puts a quarter of the centres elsewhere.
    """
    count = min(MOST_CLUSTERS, round(3 * len(centres) ** 0.5), len(centres) // 3)
    if count < 2:
        return np.zeros(len(centres), np.int64)
    script = Path(__file__).with_name("coverage_kmeans.py")
    child = subprocess.run(
        [sys.executable, "-P", str(script), str(centres.shape[1]), str(count)],
        input=np.ascontiguousarray(centres, np.float32).data.cast("B"),
        capture_output=True,
        env=os.environ | ONE_THREAD,
    )
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CurationError(
            f"faiss could not cluster the identities ({cause or f'status {child.returncode}'}). "
            "Set choose to random to do without it."
        )
    return np.frombuffer(child.stdout, np.int64)
