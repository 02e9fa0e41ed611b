"""Local search for a heavy independent set, making many moves at a time."""

import numpy as np
from numpy.typing import NDArray

from curation.algorithms.independent_set.graph import Graph, heavier
from curation.arrays import Ints, Mask

WORK = 3e7
"""Fixes the number of rounds for a graph of a given size, so that the answer can be repeated."""
FEWEST_ROUNDS, MOST_ROUNDS = 200, 2000
QUENCH = 12
"""The last rounds, which take only gains."""


def anneal(graph: Graph, weights: NDArray, start: Mask, heat: float, effort: float = 1) -> Mask:
    """Simulated annealing. A move keeps a vertex and evicts its neighbours.

    Args:
        heat: At first, a move that loses this much weight is made about one time in three.
    """
    count, random = len(graph), np.random.default_rng(0)
    if not count:
        return start
    rounds = min(max(WORK / (count + graph.matrix.nnz / 8), FEWEST_ROUNDS), MOST_ROUNDS, 10 * count)
    weights = weights.astype(np.float64)

    def spread(vertices: Ints, around: Ints) -> NDArray:
        return np.bincount(around, np.repeat(weights[vertices], graph.degree[vertices]), count)

    kept, best = start.copy(), start
    gain = weights - spread(np.flatnonzero(kept), graph.around(np.flatnonzero(kept)))
    turn = np.zeros(count)
    for step, now in enumerate([*np.linspace(heat, heat / 3, int(rounds * effort)), *[0] * QUENCH]):
        loss = now * random.standard_exponential(count, np.float32) if now else -1e-9
        hopeful = np.flatnonzero((gain >= -loss) & ~kept)
        if len(hopeful):
            # Moves are made together only if they don't conflict: of two, the later turn goes.
            turn[hopeful] = 1 + random.random(len(hopeful))
            around, degree = graph.around(hopeful), graph.degree[hopeful]
            mover = np.repeat(np.arange(len(hopeful)), degree)
            goes = np.ones(len(hopeful), bool)
            goes[mover[turn[around] >= turn[hopeful][mover]]] = False
            turn[hopeful] = 0

            added, around = hopeful[goes], around[goes[mover]]
            evicted = np.unique(around[kept[around]])
            kept[added], kept[evicted] = True, False
            gain += spread(evicted, graph.around(evicted)) - spread(added, around)
        if step % 16 == 0:
            best = heavier(graph, weights, best, kept)
    return heavier(graph, weights, best, kept)
