"""How many images each identity gets: as many identities as fit, then the budget spread evenly."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from curation.algorithms.allocation.claims import grant
from curation.algorithms.allocation.fill import Cells, Order, largest, route, water_fill
from curation.algorithms.allocation.rules import NUDGE, Rules
from curation.arrays import Ints, Mask
from curation.errors import InputError

__all__ = ["Rules", "allocate"]


def allocate(
    available: Ints,
    group: Ints,
    source: Ints,
    rules: Rules,
    priority: Callable[[], Ints],
    claims: Sequence[Ints] = (),
) -> Ints:
    """The number of distinct images to take from each identity; 0 where there is no room.

    Args:
        available: Each identity's clean images. 0 for one that is out of the running.
        group: Its number in `rules.shares`, or -1 if it is in no balanced group.
        source: Its source's number.
        priority: Gives each identity's rank. Called only if some must be left out.
        claims: Each is a number of images for each identity. They are met first, and in order.
    """
    usable = rules.usable(available)
    if not usable.any():
        return usable
    groups = 0 if rules.balance == "none" else len(rules.shares)
    # Identities in no balanced group make up one more group, the last.
    group = np.where(group < 0, groups, group) if groups else np.zeros_like(source)
    grid = Cells(group, source, (groups + 1, int(source.max()) + 1))
    _require_every_group(grid.cells(usable).sum(axis=1)[:-1], rules)
    if rules.balance == "identities":
        usable[(group == groups) & (np.sum(claims, axis=0) == 0)] = 0

    caps = np.array([rules.source_caps.get(number, 1.0) for number in range(grid.shape[1])])
    supply = grid.cells(usable + rules.repeats * (usable > 0)).sum(axis=0)
    priority = cache(priority)

    def within_caps(choose: Callable[[Ints, Ints], Mask]) -> Ints:
        """Caps are shares of the final size, which they lower in turn. Descend until both agree."""
        size = rules.budget
        while True:
            allowed = np.where(caps < 1, caps * size + NUDGE, supply).astype(np.int64)
            if (reachable := int(np.minimum(supply, allowed).sum())) < size:
                size = reachable
                continue
            granted = grant(claims, usable, grid, allowed, rules, priority)
            kept = choose(allowed, granted)
            quota = _spread_images(usable * kept, granted * kept, grid, allowed, rules)
            rows = grid.cells(quota + rules.repeats * kept).sum(axis=0)
            size = int(rows.sum())
            if size == 0:
                raise InputError(_nothing_fits(rules))
            if (rows <= caps * size + NUDGE).all():
                return quota

    quota = within_caps(partial(_choose_identities, usable, grid, rules, priority))
    if rules.balance == "identities" and rules.source_caps:
        # Identities leave in whole sets, so the descent can overshoot what the images allow.
        return within_caps(lambda *_: quota > 0)
    return quota


def _choose_identities(
    usable: Ints, grid: Cells, rules: Rules, priority: Order, allowed: Ints, granted: Ints
) -> Mask:
    one_each, above = (usable > 0).astype(np.int64), rules.above_minimum(granted)
    sure, taken = np.sign(granted), grid.cells(above)
    by_source = (allowed - taken.sum(axis=0)) // rules.cost
    room = rules.identities_in(rules.budget - int(above.sum()))

    def fill(by_group: Ints) -> Ints:
        """Those that are sure of a place, and others until each group has its number."""
        given = grid.cells(sure)
        short = np.maximum(by_group - given.sum(axis=1), 0)
        short = water_fill(short, room - int(sure.sum()), lambda: np.arange(len(short)))
        return sure + grid.fill(one_each - sure, short, by_source - given.sum(axis=0), priority)

    if rules.balance == "none":
        return fill(np.array([room])) > 0
    if rules.balance == "identities":
        total = min(_balanced_total(grid.cells(one_each)[:-1], by_source, rules), room)
        return fill(np.append(rules.split(total), 0)) > 0

    left_by_claims = rules.split(rules.budget // rules.cost) - taken.sum(axis=1)[:-1] // rules.cost
    wanted = np.minimum(rules.split(rules.identities_in(rules.budget)), left_by_claims)
    kept = fill(np.append(wanted, 0))
    if not kept.any():
        return kept > 0
    # Identities in no group may have the rows that the groups can't use in order to draw level.
    *least, claimed_outside = grid.cells((rules.cost + above) * kept).sum(axis=1)
    most = grid.cells((usable + rules.repeats) * kept)[:-1].sum(axis=1)
    level = np.minimum(rules.split(rules.whole(np.array(least)).max()), most)
    spare = max(rules.budget - claimed_outside - level.sum(), 0)
    outsiders = np.append(np.zeros_like(least), min(spare // rules.cost, room - kept.sum()))
    left = by_source - grid.cells(kept).sum(axis=0)
    return kept + grid.fill(one_each - kept, outsiders, left, priority) > 0


def _spread_images(usable: Ints, granted: Ints, grid: Cells, by_source: Ints, rules: Rules) -> Ints:
    """Give each kept identity its minimum, then share out the rest of the budget."""
    kept, above = (usable > 0).astype(np.int64), rules.above_minimum(granted)
    least = rules.min_images * kept + above
    extra = usable - least
    spent = grid.cells(least + rules.repeats * kept)
    by_source = by_source - spent.sum(axis=0)
    left = rules.budget - int(spent.sum())
    if rules.balance == "images":
        by_group = _even_groups(spent[:-1], grid.cells(extra)[:-1], by_source, left, rules)
        by_group = np.append(by_group, 0)
    else:
        grid = Cells(np.zeros_like(grid.group), grid.source, (1, grid.shape[1]))
        by_group = np.array([left])
    # A scramble of the identity's number: no source or group gets all the odd images, and an
    # identity's place doesn't move when another drops out.
    place = np.arange(len(usable)) * 2654435761 % 2**32
    return least + grid.fill(extra, by_group, by_source, lambda: place, above)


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
    top = most if dry == rules.budget else top
    if top.sum() <= left:
        return top
    total = largest(rules.budget, lambda total: np.minimum(wanted(total), top).sum() <= left)
    given = np.minimum(wanted(total), top)
    given[np.flatnonzero(given < top)[: left - given.sum()]] += 1
    return given


def _balanced_total(supply: Ints, by_source: Ints, rules: Rules) -> float:
    """The most identities that can be had in the groups' shares."""

    def attainable(total: float) -> bool:
        return route(supply, rules.split(total), by_source).sum() == rules.split(total).sum()

    most = float(rules.whole(supply.sum(axis=1)).min())
    return most if attainable(most) else largest(int(most), attainable)


def _require_every_group(images: Ints, rules: Rules) -> None:
    if empty := [name for name, count in zip(rules.names, images, strict=False) if not count]:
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
    if rules.max_identities and rules.max_identities < rules.budget // rules.cost:
        return (
            f"max-identities {rules.max_identities} cannot give each balanced group an identity. "
            "Raise it."
        )
    return (
        f"A budget of {rules.budget} cannot give each balanced group an identity, which takes "
        f"{rules.cost} images. Raise budget."
    )
