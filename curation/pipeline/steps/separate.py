"""The separate step: keep the most identities of which no two conflict."""

import numpy as np

from curation.algorithms.independent_set import separate as independent_set
from curation.algorithms.search.gallery import Gallery
from curation.arrays import Ints
from curation.pipeline.context import Context
from curation.pipeline.limits import group_numbers
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import UNDECIDED, Verdicts
from curation.runs.reasons import Reason


def separate(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
    settings, clean = context.settings, verdicts.images.undecided
    verdicts.centres = pool.index.centres(pool.vectors, clean)
    entrants = np.flatnonzero(verdicts.identities.undecided)
    result = independent_set.separate(
        verdicts.centres[entrants],
        pool.index.count(clean)[entrants],
        context.identity_threshold,
        group=group_numbers(verdicts.labels, settings)[entrants],
        shares=list(settings.group_shares.values()) if settings.balance == "identities" else None,
        listed=np.argsort(pool.identities["listed"].to_numpy()[entrants]),
        device=context.device,
    )
    _evict_conflicting(entrants[~result.kept], verdicts, context)
    verdicts.separation = {
        "candidates": len(entrants),
        "kept": int(result.kept.sum()),
        "upper_bound": int(result.upper_bound),
        "keep_first": int(result.keep_first),
        "exact": bool(result.exact),
    }
    return verdicts


def compete_again(changed: Ints, pool: Pool, verdicts: Verdicts, context: Context) -> None:
    """Some identities moved or left. They, and those that they had evicted, compete again."""
    identities = verdicts.identities
    evicted = identities.reason == Reason.CENTRE_NEAR_IDENTITY
    freed = np.flatnonzero(evicted & np.isin(identities.matched_identity, changed))
    entrants = np.union1d(freed, changed[identities.undecided[changed]])
    free = _evict_conflicting(entrants, verdicts, context)
    if len(free) > 1:
        sizes = pool.index.count(verdicts.images.undecided)[free]
        result = independent_set.separate(verdicts.centres[free], sizes, context.identity_threshold)
        _evict_conflicting(free[~result.kept], verdicts, context)


def _evict_conflicting(entrants: Ints, verdicts: Verdicts, context: Context) -> Ints:
    """Admit the entrants that conflict with no other standing identity, and return them."""
    identities, centres, threshold = (
        verdicts.identities,
        verdicts.centres,
        context.identity_threshold,
    )
    identities.assign(entrants, UNDECIDED)
    standing = np.setdiff1d(np.flatnonzero(identities.undecided), entrants)
    if not len(entrants) or not len(standing):
        return entrants
    index, score, _ = Gallery(centres[standing], context.device).best(centres[entrants], threshold)
    lost, reason = index >= 0, Reason.CENTRE_NEAR_IDENTITY
    identities.assign(entrants[lost], reason, score[lost], threshold, standing[index[lost]])
    return entrants[~lost]
