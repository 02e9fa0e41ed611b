"""How often the overlap checks would match someone who is not in the references.

Each person of a labelled reference is a stranger to all the others, so each is checked in turn
against the rest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from curation.algorithms.measures import nearest_other, some, threshold_for
from curation.arrays import Ints
from curation.pipeline.overlap_check import OverlapCheck
from curation.store.memo import Memo

STRANGERS = 1000, 10_000
"""The fewest and the most that a check is tried on. Between them, its cost decides."""
MULTIPLICATIONS = 2e11


def false_alarms(
    check: OverlapCheck, thresholds: Sequence[float], rate: float
) -> dict[str, Any] | None:
    """Each check's rate at each threshold, and its threshold for `rate`. None without labels."""
    references, margin, first = check.references, check.margin, check.first_image
    labelled = np.array([not each.items["identity"].has_nulls() for each in references.datasets])
    named = labelled[references.dataset_of[references.index.owner[first]]]
    people = np.flatnonzero(named & ~check.strays[first])
    if len(people) < 2:
        return None
    key, rates = ("false alarms", references.fingerprint, labelled.tolist()), {}
    nearest = Memo(check.settings.cache_folder).cached(key, lambda: _nearest(check, people))
    for name, found in nearest.iter_rows():
        scores = np.array(found, np.float32)
        rates[name] = {
            "strangers": len(scores),
            "rates": [float(np.mean(scores > np.float32(each - margin))) for each in thresholds],
            "threshold": threshold_for(scores + np.float32(margin), rate),
        }
    return {
        "people": len(first),
        "images": len(references.vectors),
        "thresholds": list(thresholds),
        "rate": rate,
        "checks": rates,
    }


def _nearest(check: OverlapCheck, people: Ints) -> pl.DataFrame:
    vectors, index, centres = check.people.images, check.people.index, check.people.centres
    assert index is not None
    # A stray may be a poor photo of its identity after all, so the two are never compared.
    everyone = check.references.index.owner[check.first_image]
    owner, images = everyone[index.owner], index.rows(people, np.ones(len(vectors), bool))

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
