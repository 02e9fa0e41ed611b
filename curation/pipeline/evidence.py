"""What the report needs from the embeddings, gathered while they are at hand.

Every run pays for this, so large pools are sampled.
"""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from curation.algorithms import measures
from curation.algorithms.measures import Portraits, nearest_other, portraits, some
from curation.arrays import Floats, Ints, Mask
from curation.pipeline.pool import Pool
from curation.pipeline.tables import Tables
from curation.report.evidence import Evidence, Nearest
from curation.runs.verdicts import NEAR_IDENTITY, Reason

MEASURED_IDENTITIES = 10_000
"""Of each source. Uniqueness falls as a set grows, so larger sources compare at this size."""
MEASURED_PEOPLE = 200
STRANGERS = 300
BY_CHANCE = 0.05
"""The share of strangers whose faces may be withheld for nothing."""
MULTIPLICATIONS = 4e10
"""The most that one search may take."""


def gather(tables: Tables) -> Evidence:
    pool, selection = tables.state.pool, tables.selection
    chosen = selection.chosen & ~np.isin(pool.groups.owner, selection.held_out)
    embedded = pool.vectors.at >= 0
    scalars, strangers = {}, {}
    for index, part in enumerate(pool.parts):
        name, identities = part.input.dataset.name, np.flatnonzero(pool.part_of == index)
        sample = some(identities, MEASURED_IDENTITIES)
        before, after = portraits(pool.vectors, pool.groups, sample, [embedded, chosen])
        scalars[name] = {
            "sampled": len(sample) < len(identities),
            "before": _measures(before),
            "after": _measures(after),
        }
        strangers[name] = _strangers(tables, identities)
    scalars |= _real_people(tables.references)

    reason = selection.identities.reason
    entrants = np.flatnonzero(np.isin(reason, [Reason.NO_ROOM, *NEAR_IDENTITY]))
    selected = np.flatnonzero(pool.groups.count(chosen))
    return Evidence(
        scalars,
        strangers,
        _nearest_identities(pool, selection.roster.centres, entrants),
        _nearest_identities(pool, selection.roster.centres, selected),
        _nearest_copies(tables, chosen),
        _chance(tables),
        partial(_copies, pool, tables.references),
    )


def _measures(subset: Portraits) -> dict[str, Any]:
    centres = subset.centres
    return {
        "identities": len(centres),
        "uniqueness": measures.uniqueness(centres),
        "consistency": subset.consistency,
        "variety": subset.variety,
        "diversity": measures.diversity(centres),
    }


def _real_people(references: Pool) -> dict[str, Any]:
    """How much one real person's photos vary: the yardstick for a generator."""
    found, groups = {}, references.groups
    for index, part in enumerate(references.parts):
        people = some(
            np.flatnonzero((references.part_of == index) & (groups.sizes > 1)), MEASURED_PEOPLE
        )
        [real] = portraits(references.vectors, groups, people, [references.vectors.at >= 0])
        found[part.input.dataset.name] = {
            "identities": len(people),
            "consistency": real.consistency,
            "variety": real.variety,
        }
    return found


def _strangers(tables: Tables, identities: Ints) -> Floats:
    """Some clean images against the centres of other identities."""
    pool, clean = tables.state.pool, tables.selection.images.open
    identities = some(identities[pool.groups.count(clean)[identities] > 0], STRANGERS)
    rows = some(pool.groups.rows(identities, clean), STRANGERS)
    scores = pool.vectors[rows] @ tables.selection.roster.centres[identities].T
    return scores[pool.groups.owner[rows][:, None] != identities]


def _chance(tables: Tables) -> float | None:
    if not tables.screens:
        return None
    vectors, people = tables.state.pool.vectors, tables.screens[0].centres
    images = vectors[some(np.flatnonzero(vectors.at >= 0), STRANGERS)]
    scores = images @ people[some(np.arange(len(people)), STRANGERS)].T
    return round(measures.chance_similarity(scores, len(people), BY_CHANCE), 3)


def _nearest_identities(pool: Pool, centres: Floats, among: Ints) -> Nearest:
    sample = some(among, max(100, int(MULTIPLICATIONS / max(1, len(among)) / centres.shape[1])))
    index, score = nearest_other(centres[sample], sample, centres[among], among)
    names, found = pool.identities.select("source", "identity"), index >= 0
    others = names[among[index[found]]].select(pl.all().name.prefix("matched_"))
    return Nearest(names[sample[found]].hstack(others).with_columns(score=score[found]), len(among))


def _nearest_copies(tables: Tables, chosen: Mask) -> pl.DataFrame | None:
    """The copy check looks only over its threshold. Small runs can afford to look under it."""
    pool, references, rows = tables.state.pool, tables.references, np.flatnonzero(chosen)
    count, width = references.vectors.shape
    if not 0 < len(rows) * count * width <= MULTIPLICATIONS / 4:
        return None
    index, score = _nearest_reference(pool.vectors[rows], references)
    people = references.identities[references.groups.owner[index]]
    return pool.identities.select("source", "identity")[pool.groups.owner[rows]].with_columns(
        pool.column("key", rows),
        score=score,
        matched_source=people["source"],
        matched_identity=people["identity"],
        matched_key=references.column("key", index),
    )


def _copies(pool: Pool, references: Pool, hashes: list[str], limit: float) -> set[str]:
    rows = np.flatnonzero(pool.column("content_hash").is_in(hashes).fill_null(False).to_numpy())
    _, score = _nearest_reference(pool.vectors[rows], references)
    return set(pool.column("content_hash", rows[score > limit]))


def _nearest_reference(images: Floats, references: Pool) -> tuple[Ints, Floats]:
    nobody = np.full(len(images), -1)
    return nearest_other(images, nobody, references.vectors, references.groups.owner)
