"""How many images each identity gets: as many identities as fit, then the budget spread evenly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np

from curation.arrays import Ints, Mask
from curation.errors import InputError
from curation.steps.fill import Grid, Order, largest, route

NUDGE = 1e-6
"""Added before rounding down, since 0.29 * 100 is 28.999... in floating point."""


@dataclass(frozen=True)
class Rules:
    """The limits on a manifest. A row is an image or a repeat of one."""

    budget: int
    min_images: int = 3
    max_images: int | None = None
    max_identities: int | None = None
    repeats: int = 0
    """Extra rows that each kept identity costs."""
    balance: Literal["none", "identities", "images"] = "none"
    shares: Sequence[float] = ()
    """Each group's share, by group number."""
    source_caps: Mapping[int, float] = field(default_factory=dict)
    """The largest share of the manifest's rows, by source number."""
    group_names: Sequence[str] = ()
    """What messages call the groups."""

    @property
    def cost(self) -> int:
        """The fewest rows that a kept identity takes."""
        return self.min_images + self.repeats

    def usable(self, available: Ints) -> Ints:
        """The most distinct images that each identity can give."""
        most = np.minimum(available, self.max_images or self.budget)
        return np.where(available >= self.min_images, most, 0).astype(np.int64)

    def split(self, total: float) -> Ints:
        """Each group's share of `total`, rounded down."""
        shares = np.array(self.shares)
        return (shares / shares.sum() * total + NUDGE).astype(np.int64)

    def whole(self, parts: Ints) -> np.ndarray:
        """For each group, the total of which its part would be the right share."""
        return parts * sum(self.shares) / np.array(self.shares)


def allocate(
    available: Ints, group: Ints, source: Ints, rules: Rules, priority: Callable[[], Ints]
) -> Ints:
    """The number of distinct images to take from each identity; 0 where there is no room.

    Args:
        available: Each identity's clean images. 0 for one that is out of the running.
        group: Its number in `rules.shares`, or -1 if it is in no balanced group.
        source: Its source's number.
        priority: Gives each identity's rank. Called only if some must be left out.
    """
    usable = rules.usable(available)
    if not usable.any():
        return usable
    groups = 0 if rules.balance == "none" else len(rules.shares)
    # Identities in no balanced group make up one more group, the last.
    group = np.where(group < 0, groups, group) if groups else np.zeros_like(source)
    grid = Grid(group, source, (groups + 1, int(source.max()) + 1))
    _require_every_group(grid.cells(usable).sum(axis=1)[:-1], rules)
    if rules.balance == "identities":
        usable[group == groups] = 0

    caps = np.array([rules.source_caps.get(number, 1.0) for number in range(grid.shape[1])])
    supply = grid.cells(usable + rules.repeats * (usable > 0)).sum(axis=0)
    size, priority = rules.budget, cache(priority)
    while True:
        # A cap is a share of the final size, which the caps lower in turn. Descend to the
        # largest size at which both agree.
        allowed = np.where(caps < 1, caps * size + NUDGE, rules.budget).astype(np.int64)
        if (reachable := int(np.minimum(supply, allowed).sum())) < size:
            size = reachable
            continue
        kept = _choose_identities(usable > 0, grid, allowed // rules.cost, rules, priority)
        quota = _spread_images(usable * kept, grid, allowed, rules)
        rows = grid.cells(quota + rules.repeats * kept).sum(axis=0)
        size = int(rows.sum())
        if size == 0:
            raise InputError(_nothing_fits(rules))
        if (rows <= caps * size + NUDGE).all():
            return quota


def _choose_identities(
    usable: Mask, grid: Grid, by_source: Ints, rules: Rules, priority: Order
) -> Mask:
    one_each = usable.astype(np.int64)
    room = min(rules.budget // rules.cost, rules.max_identities or rules.budget)
    supply = grid.cells(one_each)
    if rules.balance == "none":
        by_group = np.array([room])
    elif rules.balance == "identities":
        level = _balanced_total(supply[:-1], by_source, rules)
        by_group = np.append(rules.split(min(level, room)), 0)
    else:
        inside = route(supply[:-1], rules.split(room), by_source).sum(axis=1)
        # The others may have the room that the groups don't need in order to draw level.
        by_group = np.append(inside, max(room - int(np.ceil(rules.whole(inside).max() - NUDGE)), 0))
        outside = grid.group == len(inside)
        kept = grid.fill(one_each * ~outside, by_group, by_source, priority)
        left = by_source - grid.cells(kept).sum(axis=0)
        return kept + grid.fill(one_each * outside, by_group, left, priority) > 0
    return grid.fill(one_each, by_group, by_source, priority) > 0


def _spread_images(usable: Ints, grid: Grid, by_source: Ints, rules: Rules) -> Ints:
    """Give each kept identity its minimum, then share out the rest of the budget."""
    kept = (usable > 0).astype(np.int64)
    extra = usable - rules.min_images * kept
    spent = grid.cells(kept) * rules.cost
    by_source = by_source - spent.sum(axis=0)
    left = rules.budget - int(spent.sum())
    if rules.balance == "images":
        by_group = _even_groups(spent[:-1], grid.cells(extra)[:-1], by_source, left, rules)
        by_group = np.append(by_group, 0)
    else:
        grid = Grid(np.zeros_like(grid.group), grid.source, (1, grid.shape[1]))
        by_group = np.array([left])
    # A scramble of the identity's number: no source or group gets all the odd images, and an
    # identity's place doesn't move when another drops out.
    place = np.arange(len(usable)) * 2654435761 % 2**32
    return rules.min_images * kept + grid.fill(extra, by_group, by_source, lambda: place)


def _even_groups(spent: Ints, extra: Ints, by_source: Ints, left: int, rules: Rules) -> Ints:
    """Each group's rows beyond its identities' minimums, so that the groups draw level."""
    least, most = spent.sum(axis=1), extra.sum(axis=1)

    def wanted(total: float) -> Ints:
        return np.maximum(rules.split(total) - least, 0)

    def attainable(total: float) -> bool:
        return route(extra, wanted(total), by_source).sum() == wanted(total).sum()

    # Stop where the first group runs dry, unless another's minimums already stand above that.
    dry = min(rules.whole(least + most).min(), rules.budget)
    if not attainable(dry):
        dry = largest(int(dry), attainable)
    top = np.minimum(wanted(max(dry, rules.whole(least).max())), most)
    if dry == rules.budget:
        top = most
    total = largest(rules.budget, lambda total: np.minimum(wanted(total), top).sum() <= left)
    given = np.minimum(wanted(total), top)
    if top.sum() <= left:
        return top
    given[np.flatnonzero(given < top)[: left - given.sum()]] += 1
    return given


def _balanced_total(supply: Ints, by_source: Ints, rules: Rules) -> float:
    """The most identities that can be had in the groups' shares."""

    def attainable(total: float) -> bool:
        return route(supply, rules.split(total), by_source).sum() == rules.split(total).sum()

    most = float(rules.whole(supply.sum(axis=1)).min())
    return most if attainable(most) else largest(int(most), attainable)


def _require_every_group(images: Ints, rules: Rules) -> None:
    names = rules.group_names or [f"group {number}" for number in range(len(images))]
    if empty := [names[number] for number in np.flatnonzero(images == 0)]:
        raise InputError(
            f"Cannot balance {rules.balance}: no usable identity is labelled {' or '.join(empty)}. "
            "Set shares to the groups that the pool has, supply labels, or set balance to none."
        )


def _nothing_fits(rules: Rules) -> str:
    if rules.source_caps:
        return (
            "No manifest can meet source-caps: the other sources have too few usable images to "
            "make up the rest. Raise the caps or add a source."
        )
    return (
        f"A budget of {rules.budget} cannot give each balanced group an identity, which takes "
        f"{rules.cost} images. Raise budget."
    )
