"""The float32 similarity that decides every verdict.

A matrix product's last bits depend on its shape, so products only narrow the field. What decides
is one sum for each pair, which has the same value wherever and whenever it is taken.
"""

import numpy as np

from curation.arrays import Floats, Ints, Mask, Rows

PAIRS_AT_ONCE = 1024


def rounding(width: int) -> float:
    """A bound on the gap between any two float32 dot products of the same two unit vectors."""
    return (width + 8) * 2.0**-23


def scores(left: Floats, rows: Ints, right: Rows, columns: Ints) -> Floats:
    """The similarity of each pair `left[rows[i]]`, `right[columns[i]]`."""
    result = np.empty(len(rows), np.float32)
    by_column = np.argsort(columns, kind="stable")  # `right` may be on disk
    for start in range(0, len(rows), PAIRS_AT_ONCE):
        pairs = by_column[start : start + PAIRS_AT_ONCE]
        terms = left[rows[pairs]]
        terms *= right[columns[pairs]]
        result[pairs] = terms.sum(axis=1)
    return np.minimum(result, 1, out=result)


def over(left: Floats, right: Floats, threshold: float) -> Mask:
    """Whether each pair is over the threshold. For blocks in which many are."""
    product, doubt = left @ right.T, rounding(left.shape[1])
    verdict = product > threshold + doubt
    rows, columns = positions((product > threshold - doubt) ^ verdict)
    verdict[rows, columns] = scores(left, rows, right, columns) > np.float32(threshold)
    return verdict


def positions(matrix: Mask) -> tuple[Ints, Ints]:
    """`np.nonzero`, which is many times slower on two dimensions than on one."""
    return np.divmod(np.flatnonzero(matrix), matrix.shape[1])
