"""Keep the largest set of identities in which no two conflict: a maximum independent set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curation.algorithms.allocation.fill import largest, turns
from curation.algorithms.independent_set.balance import HEAT, Balance, balanced_set
from curation.algorithms.independent_set.crowd import degree_bound, find_conflicts, keep_in_order
from curation.algorithms.independent_set.graph import (
    Graph,
    heavier,
    improve,
    in_order,
    least_conflicted_first,
)
from curation.algorithms.independent_set.solve import Solver, heaviest_set, most_images
from curation.algorithms.search.gallery import Gallery
from curation.arrays import Floats, Ints, Mask

MOST_CONFLICTS = 4_000_000
"""No more pairs than this are ever stored."""


@dataclass(frozen=True)
class Separation:
    kept: Mask
    """Every identity that is left out conflicts with one that is kept."""
    upper_bound: int
    """No set without a conflict is larger."""
    keep_first: int
    """How many the papers' rule keeps: each in listed order, unless it conflicts with one kept."""
    exact: bool
    """Whether the count, or under balance the balanced total and then the count, is proven best."""


def separate(
    centres: Floats,
    sizes: Ints,
    threshold: float,
    *,
    group: Ints | None = None,
    shares: Sequence[float] | None = None,
    listed: Ints | None = None,
    device: str = "cpu",
) -> Separation:
    """Choose among identities whose centres are over the threshold. The work is fixed, not timed.

    Args:
        sizes: Each identity's clean images. Among equal counts more images win, then lower indices.
        group: Each identity's place in `shares`, or -1. Given these, the most identities that can
            be had in those shares comes before the count.
        listed: The identities in the order that the keep-first rule takes them.
    """
    listed = np.arange(len(centres)) if listed is None else listed
    if group is None or not shares:
        group, shares = np.full(len(centres), -1), ()
    sizes = sizes.astype(np.int64)
    graph, degree = find_conflicts(centres, threshold, device, MOST_CONFLICTS)
    if graph is not None:
        return separate_graph(graph, sizes, group, shares, listed)

    # A collapsed generator. Take the least conflicted first, then search for better among
    # that answer and as many of the least conflicted as there is room for.
    def greedy(order: Ints) -> Mask:
        return keep_in_order(centres, threshold, order[degree[order] > 0], device) | (degree == 0)

    order, first = np.lexsort((-sizes, degree)), greedy(listed)
    start = max(greedy(order), first, key=np.count_nonzero)
    queue = order[np.argsort(turns(group[order]), kind="stable")]
    few = np.union1d(np.flatnonzero(start), queue[: _room(degree[queue], start[degree > 0].sum())])
    contested = np.flatnonzero(degree[few])
    links = Gallery(centres[few[contested]], device).links(threshold)
    graph = Graph.of_links(len(few), [contested[np.array(pairs)] for pairs in links])
    start_first = np.argsort(~start[few], kind="stable")
    chosen = few[separate_graph(graph, sizes[few], group[few], shares, start_first).kept]
    kept, bound = greedy(np.append(chosen, order[~np.isin(order, chosen)])), degree_bound(degree)
    return Separation(kept, bound, int(first.sum()), bool(kept.sum() == bound and not shares))


def separate_graph(
    whole: Graph, sizes: Ints, group: Ints, shares: Sequence[float], listed: Ints
) -> Separation:
    """`separate`, for conflicts that are already known."""
    kept = whole.degree == 0
    contested, assured = np.flatnonzero(~kept), int(kept.sum())
    if not len(contested):
        return Separation(kept, assured, assured, exact=True)
    graph, sizes, ones = whole.among(contested), sizes[contested], np.ones_like(contested)

    first = in_order(graph, np.searchsorted(contested, listed[~kept[listed]]))
    start = heavier(graph, ones, in_order(graph, np.lexsort((-sizes, graph.degree))), first)
    start = heavier(graph, ones, least_conflicted_first(graph, sizes), start)
    solver = Solver()
    chosen, bound = heaviest_set(graph, ones, start, solver, HEAT)
    exact = bool(chosen.sum() == bound)
    if shares:
        counts = np.bincount(group[kept] + 1, minlength=len(shares) + 1)[1:]
        chosen, exact = balanced_set(
            Balance(graph, sizes, group[contested], counts, shares), chosen
        )
    else:

        def take(vertex: int, evicted: Ints) -> bool:
            return all((sizes[vertex], -vertex) > (sizes[other], -other) for other in evicted)

        chosen = improve(graph, most_images(graph, ones, sizes, chosen, solver), take, most=1)
    kept[contested] = chosen
    return Separation(kept, assured + bound, assured + int(first.sum()), exact)


def _room(degree: Ints, others: int) -> int:
    """How many from the front can be stored with their conflicts, mutual and with some others."""
    return largest(
        len(degree),
        lambda count: np.minimum(degree[:count], count + others).sum() <= MOST_CONFLICTS,
    )
