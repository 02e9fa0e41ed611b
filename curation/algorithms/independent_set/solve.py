"""The heaviest independent set: reductions, then CP-SAT on each part or else local search."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import triu

from curation.algorithms.independent_set.anneal import anneal
from curation.algorithms.independent_set.graph import Graph, heavier
from curation.algorithms.independent_set.reduce import clique_bound, reduce
from curation.arrays import Ints, Mask

MOST_EDGES = 3000
"""The solver is not tried on a larger part."""
CALL_COST = 0.002


class Answer(NamedTuple):
    kept: Mask
    bound: int
    """No independent set weighs more."""


@dataclass
class Solver:
    """CP-SAT with an allowance of work. It counts operations, not time, so it is repeatable."""

    allowance: float = 0.25
    """In CP-SAT's deterministic seconds."""

    def can_try(self, edges: int) -> bool:
        return self.allowance > 0 and edges <= MOST_EDGES

    @staticmethod
    def model(graph: Graph) -> tuple[Any, list[Any]]:
        """A model whose solutions are the independent sets, and its variable for each vertex."""
        from ortools.sat.python import cp_model

        model = cp_model.CpModel()
        chosen = [model.new_bool_var("") for _ in range(len(graph))]
        for first, second in np.transpose(triu(graph.matrix).nonzero()).tolist():
            model.add_at_most_one(chosen[first], chosen[second])
        return model, chosen

    def maximise(self, model: Any, chosen: list[Any], objective: Any) -> Answer | None:
        """The best solution found within the allowance, if any."""
        from ortools.sat.python import cp_model

        if self.allowance <= 0:
            return None
        model.maximize(objective)
        solver = cp_model.CpSolver()
        solver.parameters.num_workers = 1
        solver.parameters.max_deterministic_time = self.allowance
        solver.parameters.linearization_level = 2
        solver.parameters.catch_sigint_signal = False
        status = solver.solve(model)
        self.allowance -= solver.deterministic_time + CALL_COST
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return None
        kept = np.array([solver.boolean_value(each) for each in chosen], bool)
        return Answer(kept, int(np.floor(solver.best_objective_bound + 0.5)))


def weighted(chosen: list[Any], weights: Ints) -> Any:
    from ortools.sat.python import cp_model

    return cp_model.LinearExpr.weighted_sum(chosen, weights.tolist())


def heaviest_set(graph: Graph, weights: Ints, start: Mask, solver: Solver, heat: float) -> Answer:
    """An independent set that weighs no less than `start`. Weights are positive.

    Args:
        heat: For the local search; 0 spends next to nothing on it.
    """
    reduced = reduce(graph, weights)
    core, chosen = graph.among(reduced.vertices), start[reduced.vertices]
    bound = np.bincount(core.component, clique_bound(core, reduced.weights)).astype(np.int64)
    edges = np.bincount(core.component, core.degree).astype(np.int64) // 2
    chosen = anneal(core, reduced.weights, chosen, heat, effort=heat > 0)
    found = np.bincount(core.component, reduced.weights * chosen)
    for part in np.argsort(edges, kind="stable"):
        if found[part] == bound[part] or not solver.can_try(edges[part]):
            continue
        members = np.flatnonzero(core.component == part)
        model, variables = solver.model(core.among(members))
        answer = solver.maximise(model, variables, weighted(variables, reduced.weights[members]))
        if answer:
            bound[part] = min(bound[part], answer.bound)
            if reduced.weights[members] @ answer.kept > found[part]:
                chosen[members] = answer.kept
    kept = heavier(graph, weights, reduced.lift(graph, chosen), start)
    return Answer(kept, reduced.secured + int(bound.sum()))


def most_images(graph: Graph, worth: Ints, sizes: Ints, start: Mask, solver: Solver) -> Mask:
    """Among sets that are worth at least as much as `start`, look for one with more images."""
    if not len(graph) or sizes.min() == sizes.max():
        return start
    weights = worth * (int(sizes.sum()) + 1) + sizes
    kept, bound = heaviest_set(graph, weights, start, solver, heat=0)
    if weights @ kept == bound:
        return kept
    return anneal(graph, weights, kept, heat=float(sizes.std()) / 4, effort=0.15)
