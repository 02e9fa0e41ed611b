"""The sample step: spread the budget, choose images, and give what is left its last verdict."""

from functools import cache

import numpy as np

from curation.algorithms.allocation import coverage
from curation.algorithms.allocation.allocate import allocate
from curation.arrays import Ints
from curation.errors import InputError
from curation.pipeline.context import Context
from curation.pipeline.limits import causes, group_numbers, rules_of
from curation.pipeline.pool import Pool
from curation.pipeline.steps.settle import Selection
from curation.pipeline.verdicts import Verdicts
from curation.runs.reasons import Reason


def sample(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
    settings, images, identities = context.settings, verdicts.images, verdicts.identities
    group, rules = (
        group_numbers(verdicts.labels, settings),
        rules_of(pool, verdicts.labels, settings),
    )
    standing = np.flatnonzero(identities.undecided)
    if len(standing) and settings.holdout >= len(standing):
        raise InputError(
            f"--holdout {settings.holdout} would leave nothing of the {len(standing):,} clean, "
            "separated identities. Lower it."
        )

    @cache
    def priority() -> Ints:
        # Identities let back in while settling come last.
        ranks = len(standing) + np.arange(len(pool.index))
        ranks[standing] = coverage.priority(verdicts.centres[standing], settings.choose)
        return ranks

    def quotas(available: Ints, claims: list[Ints]) -> Ints:
        return allocate(available, group, pool.dataset_of, rules, priority, claims)

    selection = Selection(pool, verdicts, context, quotas)
    selection.settle()
    chosen = pool.index.count(selection.chosen)
    chosen[selection.held_out] = 0
    cause = causes(chosen, group, pool.dataset_of, rules)
    identities.assign(identities.undecided, cause[identities.undecided])
    identities.assign(chosen > 0, Reason.SELECTED)
    identities.assign(selection.held_out, Reason.HELD_OUT)
    selected = (identities.reason == Reason.SELECTED)[pool.index.owner] & images.undecided
    images.assign(selected, cause[pool.index.owner[selected]])
    images.assign(selected & selection.chosen, Reason.SELECTED)
    return verdicts
