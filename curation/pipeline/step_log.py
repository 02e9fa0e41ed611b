"""What each step did, in counts."""

from collections import Counter

import numpy as np

from curation.pipeline.context import Context, Step
from curation.pipeline.limits import group_name
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import UNDECIDED, Verdicts
from curation.progress import log
from curation.runs.reasons import Reason
from curation.runs.wording import plural

_LEFT = "undecided"


def logged(name: str, step: Step) -> Step:
    """The step, followed by a line on the verdicts and labels that it gave."""

    def run(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
        before, labels = _statuses(pool, verdicts), verdicts.labels
        verdicts = step(pool, verdicts, context)
        if verdicts.labels is not labels:
            standing = verdicts.labels.filter(verdicts.identities.undecided)
            groups = standing.select(group_name(context.settings)).to_series()
            counts = Counter(groups.fill_null("unlabelled"))
            log.info(f"{name}: {plural(len(groups), 'identity')}: {_listed(counts)}.")
            return verdicts
        parts = []
        for noun, now in _statuses(pool, verdicts).items():
            given = _listed(now - before[noun]) or "none dropped"
            left = f", {now[_LEFT]:,} left" if now[_LEFT] else ""
            parts.append(f"of {plural(before[noun][_LEFT], noun)}, {given}{left}")
        log.info(f"{name}: {'; '.join(parts)}.")
        return verdicts

    return run


def _statuses(pool: Pool, verdicts: Verdicts) -> dict[str, Counter[str]]:
    images, identities = verdicts.images, verdicts.identities
    shared = np.where(images.undecided, identities.reason[pool.index.owner], images.reason)
    return {"image": _by_status(shared), "identity": _by_status(identities.reason)}


def _by_status(reasons: np.ndarray) -> Counter[str]:
    counts: Counter[str] = Counter()
    for reason, count in zip(*np.unique(reasons, return_counts=True), strict=True):
        counts[_LEFT if reason == UNDECIDED else list(Reason)[reason].status] += int(count)
    return counts


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
