"""Exact search: an int8 prefilter with a proven bound, then float32 for what survives."""

import sys
from collections.abc import Iterator
from threading import Lock
from typing import NamedTuple

import numpy as np

from curation.algorithms.search.codes import plan_coder
from curation.algorithms.search.exact import scores
from curation.algorithms.search.kernels import Kernel, fastest_kernel
from curation.algorithms.search.prefilter import CodedPrefilter, Prefilter, Survivors
from curation.arrays import Floats, Ints, Rows
from curation.progress import Advance

# In multiplications. NumPy does about 1e11 a second, and torch takes seconds to import.
WORTH_PLANNING = 5e10
WORTH_IMPORTING = 3e11
READING = 64
"""Reading a gallery costs about as much as this many queries."""
SURVIVORS_AT_ONCE = 100_000

Pairs = tuple[Ints, Ints, Floats]


class Matches(NamedTuple):
    """Each query's best match over the floor."""

    index: Ints  # type: ignore[assignment]
    """The gallery row, the lowest among equals; -1 where nothing is over the floor."""
    score: Floats
    """Its similarity, or NaN."""
    ceiling: Floats
    """A proven upper bound on the best similarity: `score`, or else at most the floor.
    Unlike the others, its value depends on how the search was made, so publish it nowhere."""

    def at(self, rows: Ints) -> "Matches":
        return Matches(self.index[rows], self.score[rows], self.ceiling[rows])


class Gallery:
    """Unit vectors to search. Holds at most a byte for each value, and reads rows back to score."""

    def __init__(self, vectors: Rows, device: str = "cpu") -> None:
        self.vectors, self.device = vectors, device
        self._prefilter: Prefilter | None = None
        self._planned_for = np.inf
        self._work = 0.0
        self._lock = Lock()

    def best(self, queries: Rows, floor: float, advance: Advance | None = None) -> Matches:
        """Each query's most similar row, if that is over `floor`. A higher floor is faster."""
        index = np.full(len(queries), -1)
        score, ceiling = np.full((2, len(queries)), -1, np.float32)
        if len(queries) and len(self.vectors):
            prefilter = self._prepare(queries, floor)

            def search(start: int) -> int:
                rows = slice(start, start + prefilter.kernel.block)
                index[rows], score[rows], ceiling[rows] = _best(prefilter, queries[rows], floor)
                return len(index[rows])

            for done in prefilter.kernel.map(
                search, range(0, len(queries), prefilter.kernel.block)
            ):
                if advance:
                    advance(done)
        elif advance:
            advance(len(queries))
        return Matches(index, np.where(index < 0, np.float32("nan"), score), ceiling)

    def pairs(self, queries: Rows, threshold: float) -> Iterator[Pairs]:
        """Every (query row, gallery row, similarity) over the threshold, in bounded blocks."""
        if not (len(queries) and len(self.vectors)):
            return
        prefilter = self._prepare(queries, threshold)
        for start in range(0, len(queries), prefilter.kernel.block):
            block = queries[start : start + prefilter.kernel.block]
            limit = np.full(len(block), threshold, np.float32)
            for rows, places, _ in _gathered(prefilter.scan(block, limit)):
                columns = prefilter.order[places]
                score = scores(block, rows, self.vectors, columns)
                over = score > np.float32(threshold)
                yield start + rows[over], columns[over], score[over]

    def all_pairs(self, queries: Rows, threshold: float) -> Pairs:
        """`pairs` in one piece, for a few queries."""
        none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)
        rows, columns, score = zip(none, *self.pairs(queries, threshold), strict=True)
        return np.concatenate(rows), np.concatenate(columns), np.concatenate(score)

    def links(self, threshold: float) -> Iterator[tuple[Ints, Ints]]:
        """Every pair of the gallery's own rows that is over the threshold, once, without scores."""
        if len(self.vectors) < 2:
            return
        prefilter = self._prepare(self.vectors, threshold, share=0.5)
        for start in range(0, len(self.vectors), prefilter.kernel.block):
            members = prefilter.order[start : start + prefilter.kernel.block]
            block = self.vectors[members]
            limit = np.full(len(block), threshold, np.float32)
            for rows, places, _ in _gathered(prefilter.scan(block, limit, start=start)):
                later = places > start + rows
                rows, columns = rows[later], prefilter.order[places[later]]
                over = scores(block, rows, self.vectors, columns) > np.float32(threshold)
                yield members[rows[over]], columns[over]

    def _prepare(self, queries: Rows, floor: float, share: float = 1) -> Prefilter:
        """The prefilter to use, made again once the work so far would repay a faster one."""
        with self._lock:
            self._work += (
                (share * len(queries) + READING) * len(self.vectors) * self.vectors.shape[1]
            )
            if self._work < WORTH_PLANNING:
                return self._prefilter or Prefilter(self.vectors, Kernel())
            worth = self._work >= WORTH_IMPORTING or "torch" in sys.modules
            kernel = fastest_kernel(self.device) if worth else Kernel()
            if (
                not self._prefilter
                or floor < self._planned_for
                or kernel.cost < self._prefilter.kernel.cost
            ):
                self._prefilter, self._planned_for = None, floor  # frees the old one first
                coder = plan_coder(queries, self.vectors, floor, kernel.cost, kernel.tile)
                self._prefilter = CodedPrefilter(self.vectors, coder, kernel)
            return self._prefilter


def _best(prefilter: Prefilter, block: Floats, floor: float) -> tuple[Ints, Floats, Floats]:
    index = np.full(len(block), -1)
    score, limit = np.full((2, len(block)), floor, np.float32)
    ceiling = np.full(len(block), -1, np.float32)
    for rows, places, upper in _gathered(prefilter.scan(block, limit, ceiling)):
        # Later tiles have raised the limit, which rules out most of what earlier ones let by.
        alive = upper >= limit[rows]
        rows, columns = rows[alive], prefilter.order[places[alive]]
        found = scores(block, rows, prefilter.vectors, columns)
        order = np.lexsort((columns, -found, rows))
        top = order[np.diff(rows[order], prepend=-1) > 0]
        rows, columns, found = rows[top], columns[top], found[top]
        better = (found > score[rows]) | ((found == score[rows]) & (columns < index[rows]))
        index[rows[better]], score[rows[better]] = columns[better], found[better]
        np.maximum(limit, score, out=limit)
    return index, score, np.where(index < 0, np.minimum(ceiling, score), score)


def _gathered(tiles: Iterator[Survivors]) -> Iterator[Survivors]:
    """Join tiles' survivors into batches of a bounded size."""
    held: list[Survivors] = []
    count = 0
    for survivors in tiles:
        held.append(survivors)
        count += len(survivors.rows)
        if count >= SURVIVORS_AT_ONCE:
            yield Survivors(*map(np.concatenate, zip(*held, strict=True)))
            held, count = [], 0
    if held:
        yield Survivors(*map(np.concatenate, zip(*held, strict=True)))
