"""What comes first in a selection: what people kept, and then what an extended run had."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from curation.algorithms.steering.steer import POOL, Privileges
from curation.arrays import Ints, Mask
from curation.pipeline.overlap_check import OverlapCheck
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Verdicts


def claims(pool: Pool, clean: Mask) -> list[Ints]:
    """The images that each identity needs for its decisions, and then for the extended run too."""
    rulings, count = pool.rulings, pool.index.count
    kept, earlier = clean & rulings.images.kept, clean & rulings.images.earlier
    return [
        np.maximum(count(kept), rulings.identities.kept),
        np.maximum(count(kept | earlier), 1) * (rulings.label >= 0),
    ]


def to_hold_out(fit: Mask, claimed: list[Ints], pool: Pool) -> Ints:
    """Those without a claim on the manifest. The extended run's held-out identities come first."""
    free = np.flatnonzero(fit & (np.sum(claimed, axis=0) == 0))
    return free[np.argsort(~pool.rulings.identities.earlier[free], kind="stable")]


def privileges_of(
    pinned: Mask, pool: Pool, verdicts: Verdicts, checks: Sequence[OverlapCheck]
) -> Privileges:
    excused: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for each in verdicts.waivers.values():
        if each.reason.against == "sources":
            excused[each.identity][POOL].append(each.match)
            excused[each.match][POOL].append(each.identity)
    for place, check in enumerate(checks, POOL + 1):
        people = check.individuals[check.first_image]
        for (identity, image), person in verdicts.excused.items():
            if image < 0:
                excused[identity][place] += np.flatnonzero(people == person).tolist()
    # Among equals a kept identity is the one to lose, since its conflict is then waived.
    seniority = 2 * pool.rulings.seniority + ~pool.rulings.identities.kept
    return Privileges(pinned, seniority, excused)
