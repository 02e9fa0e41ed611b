"""Separation for `balance identities`: first the balanced total, then the count, then images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curation.algorithms.independent_set.anneal import anneal
from curation.algorithms.independent_set.graph import Graph, improve
from curation.algorithms.independent_set.solve import Solver, heaviest_set, most_images, weighted
from curation.arrays import Ints, Mask

HEAT = 0.2
PRICE_STEPS = np.geomspace(1, 0.05, 16)


@dataclass(frozen=True)
class Balance:
    graph: Graph
    sizes: Ints
    group: Ints
    """-1 for a vertex in no balanced group."""
    assured: Ints
    """Each group's identities that have no conflict, and so are not in the graph."""
    shares: Sequence[float]

    @property
    def unit(self) -> Ints:
        """What one identity adds to its group's level, in whole numbers for the solver."""
        return np.rint(100_000 * min(self.shares) / np.array(self.shares)).astype(np.int64)

    def levels(self, kept: Mask) -> Ints:
        """How large a balanced set each group could supply. The lowest level decides."""
        counts = np.bincount(self.group[kept] + 1, minlength=len(self.shares) + 1)[1:]
        return (self.assured + counts) * self.unit

    def merit(self, kept: Mask) -> tuple[int, int, int]:
        return int(self.levels(kept).min()), int(kept.sum()), int(self.sizes @ kept)


def balanced_set(problem: Balance, plain: Mask) -> tuple[Mask, bool]:
    """The best set found, starting from the largest, and whether it is proven to be the best."""
    graph, solver = problem.graph, Solver()

    # Usually one group is scarce even when it wins every conflict, and then that is the answer.
    scarce = problem.levels(plain).argmin()
    worth = np.where(problem.group == scarce, len(graph) + 1, 1)
    favoured = _favour(problem, problem.group == scarce, plain)
    favoured, bound = heaviest_set(graph, worth, favoured, solver, heat=0)
    proven = worth @ favoured == bound
    favoured = most_images(graph, worth, problem.sizes, favoured, solver)
    if problem.levels(favoured)[scarce] == problem.levels(favoured).min():
        return _level(problem, max(favoured, plain, key=problem.merit)), bool(proven)

    starts = plain, favoured, _haggle(problem, plain)
    best = max((_level(problem, start) for start in starts), key=problem.merit)
    tight = np.flatnonzero(problem.levels(best) < problem.levels(best).min() + problem.unit)
    refilled = _refill(problem, best, best & np.isin(problem.group, tight))
    best = max(best, _level(problem, refilled), key=problem.merit)
    exact, proven = _solve(problem, best)
    return _level(problem, max(best, exact, key=problem.merit)), proven


def _favour(problem: Balance, favourites: Mask, start: Mask) -> Mask:
    """As many of the favourites as can be had, and then as many of the rest."""
    members, kept = np.flatnonzero(favourites), np.zeros_like(start)
    kept[members] = _largest(problem.graph, members, start)
    return _refill(problem, start, kept)


def _refill(problem: Balance, start: Mask, fixed: Mask) -> Mask:
    """`fixed`, and as many others as it leaves room for."""
    members, kept = np.flatnonzero(~fixed & (problem.graph.conflicts(fixed) == 0)), fixed.copy()
    kept[members] = _largest(problem.graph, members, start)
    return kept


def _largest(graph: Graph, members: Ints, start: Mask) -> Mask:
    ones = np.ones_like(members)
    return heaviest_set(graph.among(members), ones, start[members], Solver(0), HEAT).kept


def _haggle(problem: Balance, kept: Mask) -> Mask:
    """Raise the price of the groups that lag and lower the others', by ever smaller steps."""
    best, price = kept, np.ones(len(problem.shares))
    for step in PRICE_STEPS:
        levels = problem.levels(kept)
        lagging = levels <= np.average(levels, weights=price / problem.unit)
        price *= np.where(lagging, 1 + step, 1 / (1 + step))
        price /= price.max()
        weights = np.append(price, 0)[problem.group] + 1e-3
        kept = anneal(problem.graph, weights, kept, HEAT * step**0.2, effort=0.15)
        best = max(best, kept, key=problem.merit)
    return best


def _level(problem: Balance, start: Mask) -> Mask:
    """Make every single swap that helps the lowest groups, the count or the images."""
    unit, group, sizes = problem.unit.tolist(), problem.group.tolist(), problem.sizes.tolist()

    def standing(levels: list[int]) -> tuple[int, int]:
        return min(levels), -levels.count(min(levels))

    def polish(start: Mask, lift_ties: bool) -> Mask:
        levels = problem.levels(start).tolist()

        def take(vertex: int, evicted: Ints) -> bool:
            after, others = levels.copy(), evicted.tolist()
            for each, sign in ((vertex, 1), *((other, -1) for other in others)):
                if group[each] >= 0:
                    after[group[each]] += sign * unit[group[each]]
            old = *standing(levels)[: 1 + lift_ties], len(others), sum(sizes[o] for o in others)
            new = *standing(after)[: 1 + lift_ties], 1, sizes[vertex]
            if (*new, -vertex) <= (*old, -sum(others)):
                return False
            levels[:] = after
            return True

        return improve(problem.graph, start, take, most=8)

    # Where groups tie for lowest, lifting one is a step towards lifting all, though no gain yet.
    return max(polish(polish(start, True), False), polish(start, False), key=problem.merit)


def _solve(problem: Balance, best: Mask) -> tuple[Mask, bool]:
    """The three aims in turn by CP-SAT, and whether the first two were proven."""
    solver = Solver()
    if not solver.can_try(problem.graph.matrix.nnz // 2):
        return best, False
    model, chosen = solver.model(problem.graph)
    level = model.new_int_var(0, int(problem.levels(np.ones_like(best)).min()), "")
    for number, (assured, unit) in enumerate(zip(problem.assured, problem.unit, strict=True)):
        model.add(level <= int(assured * unit) + weighted(chosen, (problem.group == number) * unit))
    aims = level, weighted(chosen, np.ones_like(problem.sizes)), weighted(chosen, problem.sizes)
    for number, aim in enumerate(aims):
        answer = solver.maximise(model, chosen, aim)
        best = max(best, answer.kept, key=problem.merit) if answer else best
        if not answer or problem.merit(best)[number] < answer.bound:
            return best, number == 2
        model.add(aim >= answer.bound)
    return best, True
