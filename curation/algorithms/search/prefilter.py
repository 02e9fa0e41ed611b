"""The pass over a gallery that rules out nearly every pair."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from curation.algorithms.search.codes import Coder, padded, sample
from curation.algorithms.search.exact import positions, rounding
from curation.algorithms.search.kernels import Kernel
from curation.arrays import Floats, Ints, Rows

CROWDED = 64
"""Where more than one pair in this many survives, a float32 product thins them out for less."""


class Survivors(NamedTuple):
    """Pairs that the prefilter could not rule out."""

    rows: Ints
    places: Ints
    """Positions in `Prefilter.order`."""
    upper: Floats
    """A bound on each pair's similarity."""


class Prefilter:
    """Screens by float32 products, which needs no preparation."""

    def __init__(self, vectors: Rows, kernel: Kernel) -> None:
        self.vectors, self.kernel = vectors, kernel
        self.order = np.arange(len(vectors))

    def scan(
        self, block: Floats, limit: Floats, ceiling: Floats | None = None, start: int = 0
    ) -> Iterator[Survivors]:
        """Yield, a tile at a time, every pair that may reach its query's `limit`.

        Args:
            limit: Read afresh for each tile, so the caller may raise it along the way.
            ceiling: Asks for each query's best match alone. `limit` then rises to what the best is
                proven to reach, and `ceiling` to what it is proven not to exceed.
            start: Positions before this may be skipped.
        """
        for left in range(start, len(self.order), self.kernel.tile):
            yield self._scan_tile(block, np.arange(len(block)), left, limit, ceiling)

    def _scan_tile(
        self, block: Floats, rows: Ints, left: int, limit: Floats, ceiling: Floats | None
    ) -> Survivors:
        product = block[rows] @ self.vectors[self.order[left : left + self.kernel.tile]].T
        top, doubt = np.minimum(product.max(axis=1), 1), np.float32(rounding(block.shape[1]))
        if ceiling is not None:
            ceiling[rows] = np.maximum(ceiling[rows], top + doubt)
            limit[rows] = np.maximum(limit[rows], top - doubt)
        near = top + doubt >= limit[rows]
        rows, product = rows[near], product[near]
        which, columns = positions(product >= (limit[rows] - doubt)[:, None])
        return Survivors(rows[which], left + columns, product[which, columns] + doubt)


class CodedPrefilter(Prefilter):
    """Screens by int8 codes, which it makes once and holds."""

    def __init__(self, vectors: Rows, coder: Coder, kernel: Kernel) -> None:
        super().__init__(vectors, kernel)
        self.coder = coder
        # One scale for all rows, so that a tile's products can be compared as they are.
        some = sample(vectors, 2048, np.random.default_rng(0))
        reach = max(float(np.abs(coder.heads(some)).max()), 1e-3)
        self.scale = reach / 127

        values = np.empty((len(vectors), padded(coder.heads(some[:1]).shape[1])), np.int8)
        lengths = np.empty((len(vectors), 3), np.float32)

        def encode(start: int) -> None:
            rows = slice(start, start + kernel.block)
            codes = coder.encode(vectors[rows], reach)
            values[rows] = codes.values
            lengths[rows] = np.column_stack([codes.head, codes.error, codes.tail])

        for _ in kernel.map(encode, range(0, len(vectors), kernel.block)):
            pass
        # A tile's bound is that of its worst row, so rows that leave out as much go together.
        self.order = np.argsort(lengths[:, 1] + lengths[:, 2], kind="stable")
        filled = np.pad(self.order, (0, padded(len(vectors)) - len(vectors)), mode="edge")
        starts = np.arange(0, len(vectors), kernel.tile)
        self.tiles = [kernel.load(values[filled[at : at + kernel.tile]]) for at in starts]
        self.lengths = np.maximum.reduceat(lengths[self.order], starts)

    def scan(
        self, block: Floats, limit: Floats, ceiling: Floats | None = None, start: int = 0
    ) -> Iterator[Survivors]:
        kernel, count = self.kernel, len(block)
        codes = self.coder.encode(block, top=kernel.query_top)
        queries = kernel.load_queries(np.pad(codes.values, ((0, padded(count) - count), (0, 0))))
        scale = codes.scale * np.float32(self.scale)
        lengths = np.stack([codes.error, codes.head, codes.tail])
        slacks = self.lengths @ lengths + np.float32(2 * rounding(block.shape[1]))
        product = None
        for number in range(start // kernel.tile, len(self.tiles)):
            tile, slack, left = self.tiles[number], slacks[number], number * kernel.tile
            product, top = kernel.multiply(
                queries, tile, product if len(tile) == kernel.tile else None
            )
            top = top[:count] * scale
            if ceiling is not None:
                np.maximum(ceiling, top + slack, out=ceiling)
                np.maximum(limit, top - slack, out=limit)
            rows = np.flatnonzero(top + slack >= limit)
            if not len(rows):
                continue
            # Less 1, because the kernel may round a cut towards zero.
            cuts = np.clip((limit[rows] - slack[rows]) / scale[rows] - 1, -(2.0**30), 2.0**30)
            found = kernel.find(product, rows, cuts, (len(rows) + 64) * len(tile) // CROWDED)
            if found is None:
                yield self._scan_tile(block, rows, left, limit, ceiling)
                continue
            which, columns = np.divmod(found[0], len(tile))
            real = left + columns < len(self.order)
            rows = rows[which[real]]
            yield Survivors(rows, left + columns[real], found[1][real] * scale[rows] + slack[rows])
