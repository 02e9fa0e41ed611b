"""Share out whole units evenly, under limits on groups and on sources."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph, csr_array

from curation.arrays import Ints

Order = Callable[[], Ints]
"""Each identity's place in the queue for remainders. Called only when there is one."""


def largest(limit: int, fits: Callable[[int], object]) -> int:
    """The largest number from 0 to `limit` that fits, where all smaller ones fit too."""
    return bisect_left(range(1, limit + 1), True, key=lambda number: not fits(number))


def turns(labels: Ints) -> Ints:
    """How many earlier items have the same label. Sorting by it takes from each label in turn."""
    order = np.argsort(labels, kind="stable")
    result = np.empty_like(order)
    result[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return result


def water_fill(capacity: Ints, total: int, place: Order, start: Ints | int = 0) -> Ints:
    """Raise everyone from their `start` to one level, or by their capacity, to use up `total`."""
    if capacity.sum() <= total:
        return capacity

    def up_to(level: int) -> Ints:
        return np.clip(level - start, 0, capacity)

    level = largest(int((capacity + start).max()), lambda level: up_to(level).sum() <= total)
    amounts = up_to(level)
    if remainder := total - int(amounts.sum()):
        waiting = np.flatnonzero(up_to(level + 1) > amounts)
        amounts[waiting[np.argsort(place()[waiting], kind="stable")[:remainder]]] += 1
    return amounts


@dataclass(frozen=True)
class Cells:
    """Identities sorted into cells by group and source. Both count from 0."""

    group: Ints
    source: Ints
    shape: tuple[int, int]

    def cells(self, amounts: Ints) -> Ints:
        """The sum of `amounts` in each cell."""
        cell = self.group * self.shape[1] + self.source
        sums = np.bincount(cell, amounts, self.shape[0] * self.shape[1])
        return sums.astype(np.int64).reshape(self.shape)

    def fill(
        self, capacity: Ints, by_group: Ints, by_source: Ints, place: Order, start: Ints | int = 0
    ) -> Ints:
        """Give out as many units as the limits allow, as evenly as they allow."""
        amounts, starts = capacity.copy(), np.broadcast_to(start, capacity.shape)

        def limit(members: Ints, to: Ints, total: int) -> None:
            amounts[members] = water_fill(
                to[members], total, lambda: place()[members], starts[members]
            )

        for labels, totals in ((self.source, by_source), (self.group, by_group)):
            for label, total in enumerate(totals):
                limit(np.flatnonzero(labels == label), amounts, total)
        # A capped source may have spent its allowance on a group that had no need of it.
        given = self.cells(amounts)
        wanted = route(self.cells(capacity), by_group, by_source, given)
        for group, source in np.argwhere(wanted != given):
            members = np.flatnonzero((self.group == group) & (self.source == source))
            limit(members, capacity, wanted[group, source])
        return amounts


def route(supply: Ints, by_group: Ints, by_source: Ints, given: Ints | None = None) -> Ints:
    """The most that each cell can give within both limits: a maximum flow, starting at `given`."""
    given = np.zeros_like(supply) if given is None else given
    groups, sources = slice(2, 2 + len(by_group)), slice(2 + len(by_group), None)
    spare = np.zeros((2 + sum(supply.shape),) * 2, np.int64)
    spare[0, groups] = np.minimum(by_group, supply.sum(axis=1)) - given.sum(axis=1)
    spare[groups, sources] = supply - given
    spare[sources, groups] = given.T
    spare[sources, 1] = np.minimum(by_source, supply.sum(axis=0)) - given.sum(axis=0)
    flow = csgraph.maximum_flow(csr_array(spare.astype(np.int32)), 0, 1).flow
    return given + flow.toarray()[groups, sources]
