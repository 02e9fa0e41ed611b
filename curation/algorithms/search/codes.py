"""Short int8 codes for unit vectors, with a proven bound on what they leave out.

A vector is turned to its principal axes and cut into a head h and a tail t. The head is rounded to
a code c, with an error e = h - c. For a query q and a gallery row g, by Cauchy-Schwarz,

    |q.g - cq.cg| = |eq.cg + hq.eg + tq.tg| <= |eq||cg| + |hq||eg| + |tq||tg|.

Strangers are so far below a threshold that this settles nearly every pair with half the
dimensions or fewer. The axes and the cut affect only the speed, never a verdict.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curation.algorithms.search.exact import rounding
from curation.arrays import Floats, Rows

STEP = 32
"""Codes come in multiples of this many rows and columns, as CUDA's int8 product requires."""
USUAL_ERROR = 0.02
"""About what rounding to int8 adds to the bound."""
FLOAT_COST = 11e-12
"""Seconds for one multiplication and addition in float32. Only the ratios of costs matter."""
SURVIVOR_COST = 3e-6


class Codes(NamedTuple):
    values: NDArray[np.int8]
    scale: Floats
    """What 1 in each row of `values` stands for."""
    head: Floats
    """The lengths of each row's parts. `head` bounds both |h| and |c|."""
    error: Floats
    tail: Floats


@dataclass(frozen=True)
class Coder:
    axes: Floats | None = None
    """Orthonormal columns that span the head. None keeps the vectors whole."""

    def heads(self, vectors: Floats) -> Floats:
        return vectors if self.axes is None else vectors @ self.axes

    def encode(self, vectors: Floats, reach: float | None = None, top: int = 127) -> Codes:
        """Round each head so that `reach`, or else its own largest value, becomes `top`."""
        heads = self.heads(vectors)
        count, width = heads.shape
        largest = np.full(count, reach, np.float32) if reach else np.abs(heads).max(axis=1)
        scale = np.maximum(largest, 1e-6) / top
        steps = heads / scale[:, None]
        rounded = np.rint(steps)
        values = np.zeros((count, padded(width)), np.int8)
        values[:, :width] = np.clip(rounded, -top, top, out=rounded) if reach else rounded
        steps -= rounded

        # Float32 itself may be off by this much in a rotated head, and so in each length.
        drift = rounding(vectors.shape[1]) * (1 if self.axes is None else width**0.5)
        error = np.sqrt(_squares(steps)) * scale + drift
        head = _squares(heads)
        tail = np.zeros_like(head)
        if self.axes is not None:
            tail = np.sqrt(np.maximum(_squares(vectors) - head, 0) + 2 * drift)
        return Codes(values, scale, np.sqrt(head) + error, error, tail)


def plan_coder(queries: Rows, gallery: Rows, floor: float, product_cost: float, tile: int) -> Coder:
    """The coder that a sample shows to be the cheapest for this search and for more like it."""
    width, random = gallery.shape[1], np.random.default_rng(0)
    fitted = np.concatenate([sample(queries, 4096, random), sample(gallery, 4096, random)])
    axes = np.linalg.eigh((fitted.T @ fitted).astype(np.float64))[1][:, ::-1]
    # Axes flatter the rows that they were fitted to, so the trial draws its own.
    turn = axes.astype(np.float32)
    left, right = sample(queries, 1024, random) @ turn, sample(gallery, 2048, random) @ turn
    rotation_cost = FLOAT_COST * width / len(gallery)

    def cost(cut: int) -> float:
        # The prefilter sorts the gallery by its tails, and takes each tile's longest for all of it.
        tails = np.sqrt(_squares(right[:, cut:]))
        for rows in np.array_split(np.argsort(tails), min(-(-len(gallery) // tile), 64)):
            tails[rows] = tails[rows].max()
        first = np.column_stack([left[:, :cut], np.sqrt(_squares(left[:, cut:]))])
        second = np.column_stack([right[:, :cut], tails])
        surviving = np.count_nonzero(first @ second.T > floor - USUAL_ERROR)
        each_dimension = product_cost + (rotation_cost if cut < width else 0)
        return cut * each_dimension + surviving / (len(left) * len(right)) * SURVIVOR_COST

    costs = {width: cost(width)}
    for cut in reversed(range(STEP, width, STEP)):
        costs[cut] = cost(cut)
        if costs[cut] > 3 * costs[width]:
            break
    cut = min(costs, key=costs.__getitem__)
    # Whole vectors give tighter ceilings, so a small saving is not worth a cut.
    if costs[cut] > 0.85 * costs[width]:
        return Coder()
    # A random turn within the head evens out its coordinates, so that one scale suits them all.
    mix = np.linalg.qr(random.standard_normal((cut, cut)))[0]
    return Coder((axes[:, :cut] @ mix).astype(np.float32))


def sample(vectors: Rows, count: int, random: np.random.Generator) -> Floats:
    return vectors[np.sort(random.choice(len(vectors), min(count, len(vectors)), replace=False))]


def padded(count: int) -> int:
    return -(-count // STEP) * STEP


def _squares(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
