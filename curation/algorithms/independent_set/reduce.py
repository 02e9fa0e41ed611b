"""Shrink a heaviest-independent-set problem without changing its answer, and bound what is left."""

from dataclasses import dataclass

import numpy as np

from curation.algorithms.independent_set.graph import Graph
from curation.arrays import Ints, Mask

MOST_VISITS = 300_000


@dataclass(frozen=True)
class Reduced:
    """What the reductions could not decide."""

    vertices: Ints
    weights: Ints
    """The vertices' weights, less what has gone into `secured`."""
    secured: int
    """The best answer weighs this much more than the reduced's best."""
    deferred: list[int]

    def lift(self, graph: Graph, chosen: Mask) -> Mask:
        """From an answer for the reduced to one for the whole graph."""
        kept = np.zeros(len(graph), bool)
        kept[self.vertices[chosen]] = True
        for vertex in reversed(self.deferred):
            kept[vertex] = not kept[graph.neighbours[vertex]].any()
        return kept


def reduce(graph: Graph, weights: Ints) -> Reduced:
    """Take out each vertex whose neighbours all conflict with each other, or weigh less in all.

    At most one of such a clique is kept, so the vertex's weight is secured either way. A neighbour
    that weighs more stays, and competes with only the difference.
    """
    weights, degree = weights.copy(), graph.degree.copy()
    alive, due = np.ones(len(graph), bool), np.ones(len(graph), bool)
    marked = np.zeros(len(graph), bool)
    deferred: list[int] = []
    secured = visits = 0

    def is_clique(members: Ints) -> bool:
        if degree[members].min() < len(members):
            return False
        marked[members] = True
        others = (np.count_nonzero(marked[graph.neighbours[member]]) for member in members[1:])
        whole = all(count == len(members) - 1 for count in others)
        marked[members] = False
        return whole

    while len(waiting := np.flatnonzero(due & alive)) and visits < MOST_VISITS:
        visits += len(waiting)
        for vertex in waiting[np.argsort(degree[waiting], kind="stable")].tolist():
            if not alive[vertex]:
                continue
            due[vertex] = False
            near = graph.neighbours[vertex][alive[graph.neighbours[vertex]]]
            if weights[vertex] < weights[near].sum() and not is_clique(near):
                continue
            deferred.append(vertex)
            secured += int(weights[vertex])
            weights[near] -= weights[vertex]
            for gone in (vertex, *near[weights[near] <= 0].tolist()):
                alive[gone] = False
                degree[graph.neighbours[gone]] -= 1
                due[graph.neighbours[gone]] = True
    return Reduced(np.flatnonzero(alive), weights[alive], secured, deferred)


def clique_bound(graph: Graph, weights: Ints) -> Ints:
    """Split the graph into cliques, of which an answer holds one vertex each at most.

    Returns each clique's greatest weight at one of its vertices, and zero at the others.
    """
    bound, free = np.zeros_like(weights), np.ones(len(graph), bool)
    for vertex in np.argsort(graph.degree, kind="stable").tolist():
        if not free[vertex]:
            continue
        clique = [vertex]
        common = graph.neighbours[vertex][free[graph.neighbours[vertex]]]
        while len(common):
            clique.append(common[graph.degree[common].argmin()])
            common = np.intersect1d(common, graph.neighbours[clique[-1]], assume_unique=True)
        free[clique], bound[vertex] = False, weights[clique].max()
    return bound
