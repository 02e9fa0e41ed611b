"""What the report needs from the embeddings, gathered while they are at hand.

Every run pays for this, so large pools are sampled.
"""

from typing import Any

import numpy as np
import polars as pl

from curation.algorithms import measures
from curation.algorithms.chance import nearest_quantile, normal_fit
from curation.algorithms.measures import Portraits, nearest_other, portraits, some
from curation.arrays import Floats, Ints
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Verdicts
from curation.report.evidence import Evidence, Nearest

MEASURED_IDENTITIES = 10_000
"""Of each source. Uniqueness falls as a set grows, so larger sources compare at this size."""
MEASURED_PEOPLE = 200
STRANGERS = 300
BY_CHANCE = 0.05
"""The share of strangers whose faces may be withheld for nothing."""
MULTIPLICATIONS = 4e10
"""The most that one search may take."""


def gather(pool: Pool, verdicts: Verdicts, context: Context) -> Evidence:
    chosen, embedded = verdicts.images.with_status("selected"), pool.vectors.at >= 0
    scalars, strangers = {}, {}
    for number, dataset in enumerate(pool.datasets):
        identities = np.flatnonzero(pool.dataset_of == number)
        sample = some(identities, MEASURED_IDENTITIES)
        all_images, selection = portraits(pool.vectors, pool.index, sample, [embedded, chosen])
        scalars[dataset.name] = {
            "sampled": len(sample) < len(identities),
            "before": _measures(all_images),
            "after": _measures(selection),
        }
        strangers[dataset.name] = _strangers(pool, verdicts, identities)
    fates = verdicts.identities
    entrants = np.flatnonzero(fates.clean | fates.with_status("duplicate_identity"))
    kept = np.flatnonzero(fates.clean)
    before, after = (_nearest_identities(pool, verdicts.centres, n) for n in (entrants, kept))
    if not context.checks:
        return Evidence(scalars, strangers, before, after)
    references = context.checks[0].references
    return Evidence(
        scalars | _real_people(references),
        strangers,
        before,
        after,
        _chance(pool, context.checks[0].people.centres),
    )


def _measures(subset: Portraits) -> dict[str, Any]:
    centres = subset.centres
    return {
        "identities": len(centres),
        "uniqueness": measures.uniqueness(centres),
        "consistency": measures.mean(subset.consistency),
        "variety": measures.mean(subset.variety),
        "diversity": measures.diversity(centres),
    }


def _real_people(references: Pool) -> dict[str, Any]:
    """How much one real person's photos vary: the yardstick for a generator."""
    found, index = {}, references.index
    for number, dataset in enumerate(references.datasets):
        people = some(
            np.flatnonzero((references.dataset_of == number) & (index.sizes > 1)), MEASURED_PEOPLE
        )
        [real] = portraits(references.vectors, index, people, [references.vectors.at >= 0])
        found[dataset.name] = {
            "identities": len(people),
            "consistency": measures.mean(real.consistency),
            "variety": measures.mean(real.variety),
        }
    return found


def _strangers(pool: Pool, verdicts: Verdicts, identities: Ints) -> Floats:
    """Some clean images against the centres of other identities."""
    clean = verdicts.images.clean
    identities = some(identities[pool.index.count(clean)[identities] > 0], STRANGERS)
    rows = some(pool.index.rows(identities, clean), STRANGERS)
    scores = pool.vectors[rows] @ verdicts.centres[identities].T
    return scores[pool.index.owner[rows][:, None] != identities]


def _chance(pool: Pool, people: Floats) -> float:
    images = pool.vectors[some(np.flatnonzero(pool.vectors.at >= 0), STRANGERS)]
    scores = images @ people[some(np.arange(len(people)), STRANGERS)].T
    return round(nearest_quantile(normal_fit(scores), len(people), BY_CHANCE), 3)


def _nearest_identities(pool: Pool, centres: Floats, among: Ints) -> Nearest:
    sample = some(among, max(100, int(MULTIPLICATIONS / max(1, len(among)) / centres.shape[1])))
    index, score = nearest_other(centres[sample], sample, centres[among], among)
    names, found = pool.identities.select("source", "identity"), index >= 0
    others = names[among[index[found]]].select(pl.all().name.prefix("matched_"))
    return Nearest(names[sample[found]].hstack(others).with_columns(score=score[found]), len(among))
