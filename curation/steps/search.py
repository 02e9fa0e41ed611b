"""Exact similarity search."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from curation.arrays import Floats, Ints, Rows
from curation.progress import Advance

BLOCK = 2048
ROUNDING = 1e-4


class Matches(NamedTuple):
    index: Ints
    score: Floats
    ceiling: Floats


class Gallery:
    def __init__(self, vectors: Rows, device: str = "cpu") -> None:
        self.vectors = vectors

    def best(self, queries: Rows, floor: float, advance: Advance | None = None) -> Matches:
        index = np.full(len(queries), -1)
        score = np.full(len(queries), floor, np.float32)
        for rows, columns, scores in self.pairs(queries, floor):
            order = np.lexsort((columns, -scores, rows))
            first = order[np.unique(rows[order], return_index=True)[1]]
            first = first[scores[first] > score[rows[first]]]
            index[rows[first]], score[rows[first]] = columns[first], scores[first]
        if advance:
            advance(len(queries))
        return Matches(index, np.where(index < 0, np.float32("nan"), score), score)

    def pairs(self, queries: Rows, threshold: float) -> Iterator[tuple[Ints, Ints, Floats]]:
        for top in range(0, len(queries), BLOCK):
            block = queries[top : top + BLOCK]
            for left in range(0, len(self.vectors), BLOCK):
                tile = self.vectors[left : left + BLOCK]
                rows, columns = np.nonzero(block @ tile.T > threshold - ROUNDING)
                scores = (block[rows] * tile[columns]).sum(axis=1)
                over = scores > np.float32(threshold)
                yield rows[over] + top, columns[over] + left, scores[over]
