"""The separate step: keep the most identities of which no two conflict."""

from collections.abc import Callable
from typing import Any

import numpy as np

from curation.algorithms.independent_set import separate as independent_set
from curation.algorithms.independent_set.separate import Separation
from curation.algorithms.search.gallery import Gallery, Pairs
from curation.arrays import Ints, Mask
from curation.pipeline.context import Context
from curation.pipeline.limits import group_numbers, group_shares
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import UNDECIDED, Verdicts, Waiver
from curation.runs.reasons import Reason


def separate(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
    settings, listed = context.settings, pool.identities["listed"].to_numpy()
    verdicts.centres = pool.index.centres(pool.vectors, verdicts.images.undecided)
    group = group_numbers(verdicts.labels, settings)
    balanced = settings.balance == "identities"
    shares = list(group_shares(verdicts.labels, settings).values()) if balanced else None

    def how(free: Ints) -> dict[str, Any]:
        order = np.argsort(listed[free])
        return {"group": group[free], "shares": shares, "listed": order, "device": context.device}

    entrants = np.flatnonzero(verdicts.identities.undecided)
    results = _admit(entrants, pool, verdicts, context, how)
    verdicts.separation = {
        "candidates": len(entrants),
        "kept": sum(int(each.kept.sum()) for each in results),
        "upper_bound": sum(int(each.upper_bound) for each in results),
        "keep_first": sum(int(each.keep_first) for each in results),
        "exact": all(each.exact for each in results),
    }
    return verdicts


def compete_again(changed: Ints, pool: Pool, verdicts: Verdicts, context: Context) -> None:
    """Some identities moved or left. They, and those that they had evicted, compete again."""
    identities, seniority = verdicts.identities, pool.rulings.seniority
    # One that an extended run had may have moved near a newer one, which must then give way.
    seniors = changed[identities.undecided[changed] & (seniority[changed] > 0)]
    senior, other, _ = _conflicts(seniors, verdicts, context)
    changed = np.union1d(changed, other[seniority[other] < seniority[senior]])
    evicted = identities.reason == Reason.CENTRE_NEAR_IDENTITY
    freed = np.flatnonzero(evicted & np.isin(identities.matched_identity, changed))
    standing = identities.undecided & ~verdicts.guests
    _admit(np.union1d(freed, changed[standing[changed]]), pool, verdicts, context)


def _admit(
    entrants: Ints,
    pool: Pool,
    verdicts: Verdicts,
    context: Context,
    how: Callable[[Ints], dict[str, Any]] = lambda _: {},
) -> list[Separation]:
    """Let in the most entrants that conflict with nobody, by seniority, and then the kept ones."""
    identities, seniority, results = verdicts.identities, pool.rulings.seniority, []
    # Without what decisions added, or keeping an identity's images could evict its twin.
    sizes = np.maximum(pool.index.count(verdicts.images.undecided) - verdicts.gained, 1)
    identities.assign(entrants, Reason.CENTRE_NEAR_IDENTITY)  # Out, until their turn comes.
    for level in np.unique(seniority[entrants])[::-1]:
        peers, harmless = (
            entrants[seniority[entrants] == level],
            verdicts.guests & (seniority <= level),
        )
        if len(free := _evict_conflicting(peers, harmless, verdicts, context)):
            results.append(
                independent_set.separate(
                    verdicts.centres[free], sizes[free], context.identity_threshold, **how(free)
                )
            )
            _evict_conflicting(free[~results[-1].kept], harmless, verdicts, context)
        guests = peers[pool.rulings.identities.kept[peers] & ~identities.undecided[peers]]
        identities.assign(guests, UNDECIDED)
        verdicts.guests[guests] = True
    guests = np.flatnonzero(verdicts.guests & identities.undecided)
    for guest, other, score in zip(*_conflicts(guests, verdicts, context), strict=True):
        reason, threshold = Reason.CENTRE_NEAR_IDENTITY, context.identity_threshold
        verdicts.record(Waiver(int(guest), -1, reason, int(other), score, threshold))
    return results


def _conflicts(which: Ints, verdicts: Verdicts, context: Context) -> Pairs:
    """Each pair of one of these and another standing identity whose centres are too near."""
    gallery, threshold = Gallery(verdicts.centres, context.device), context.identity_threshold
    rows, others, scores = gallery.all_pairs(verdicts.centres[which], threshold)
    wanted = verdicts.identities.undecided[others] & (others != which[rows])
    return which[rows[wanted]], others[wanted], scores[wanted]


def _evict_conflicting(
    entrants: Ints, harmless: Mask, verdicts: Verdicts, context: Context
) -> Ints:
    """Admit the entrants that conflict with no other standing identity, and return them."""
    identities, centres = verdicts.identities, verdicts.centres
    identities.assign(entrants, UNDECIDED)
    standing = np.setdiff1d(np.flatnonzero(identities.undecided & ~harmless), entrants)
    if not len(entrants) or not len(standing):
        return entrants
    threshold = context.identity_threshold
    index, score, _ = Gallery(centres[standing], context.device).best(centres[entrants], threshold)
    lost, reason = index >= 0, Reason.CENTRE_NEAR_IDENTITY
    identities.assign(entrants[lost], reason, score[lost], threshold, standing[index[lost]])
    return entrants[~lost]
