"""How often the overlap checks would match someone who is not in the references.

Each person of a labelled reference is a stranger to all the others, so each is checked in turn
against the rest.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from curation.algorithms.measures import nearest_other, some, threshold_for
from curation.arrays import Ints
from curation.pipeline.intake import Pools
from curation.pipeline.pool import Pool
from curation.store.memo import Memo

STRANGERS = 1000, 10_000
"""The fewest and the most that a check is tried on. Between them, its cost decides."""
MULTIPLICATIONS = 2e11


def false_alarms(
    pools: Pools, thresholds: Sequence[float], rate: float, cache: Path
) -> dict[str, Any] | None:
    """Each check's rate at each threshold, and its threshold for `rate`. None without labels."""
    references, margin = pools.references, pools.margin
    labelled = [not part.input.items["identity"].has_nulls() for part in references.parts]
    rows, index = references.people
    identity = references.groups.owner[rows[index.starts[:-1]]]
    whole = ~references.strays[rows[index.starts[:-1]]]
    people = np.flatnonzero(np.array(labelled, bool)[references.part_of[identity]] & whole)
    if len(people) < 2:
        return None
    key = "false alarms", references.fingerprint, labelled
    checks = {}
    for check, found in Memo(cache).cached(key, lambda: _nearest(references, people)).iter_rows():
        scores = np.array(found, np.float32)
        checks[check] = {
            "strangers": len(scores),
            "rates": [float(np.mean(scores > np.float32(each - margin))) for each in thresholds],
            "threshold": threshold_for(scores + np.float32(margin), rate),
        }
    return {
        "people": len(index),
        "images": len(references.vectors),
        "thresholds": list(thresholds),
        "rate": rate,
        "checks": checks,
    }


def _nearest(references: Pool, people: Ints) -> pl.DataFrame:
    order, groups = references.people
    vectors, every = references.vectors.select(order), np.ones(len(order), bool)
    # A stray may be a poor photo of its identity after all, so the two are never compared.
    owner = references.groups.owner[order]
    everyone = owner[groups.starts[:-1]]
    centres, images = groups.centres(vectors, every), groups.rows(people, every)

    def affordable(items: Ints, gallery: int) -> Ints:
        return some(items, int(np.clip(MULTIPLICATIONS / gallery / vectors.width, *STRANGERS)))

    people = affordable(people, len(centres))
    rows, few = affordable(images, len(centres)), affordable(images, len(vectors))
    scores = {
        "centre": nearest_other(centres[people], everyone[people], centres, everyone)[1],
        "image": nearest_other(vectors[rows], owner[rows], centres, everyone)[1],
        "copy": nearest_other(vectors[few], owner[few], vectors, owner)[1],
    }
    return pl.DataFrame({"check": list(scores), "scores": list(map(pl.Series, scores.values()))})
