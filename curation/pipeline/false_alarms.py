"""How near someone who is not in the references comes to them.

Each of their people is a stranger to all the others, so each is checked in turn against the rest.
"""

from typing import Literal

import numpy as np
import polars as pl

from curation.algorithms.chance import nearest_threshold
from curation.algorithms.measures import nearest_other, some
from curation.arrays import Floats, Ints
from curation.config.settings import Settings
from curation.errors import InputError
from curation.pipeline.overlap_check import OverlapCheck
from curation.progress import log
from curation.store.memo import Memo

Comparison = Literal["centre", "image", "copy"]
COMPARISONS: tuple[Comparison, ...] = ("centre", "image", "copy")
SAME_PERSON = 0.7
"""Two centres over this are one person who is listed twice, and no false alarm."""
MOST_LISTED_TWICE = 0.1
FEWEST_PEOPLE = 5
MULTIPLICATIONS = 2e11
THOROUGH, QUICK = (1000, 10_000), (100, 2000)
"""The fewest and the most strangers to try. Between them, their cost decides."""
UNMEASURABLE = (
    f"Chance can be measured only on references of at least {FEWEST_PEOPLE} people, each with "
    "one image or with identities."
)


def nearest_by_chance(
    check: OverlapCheck, comparison: Comparison, effort: tuple[int, int] = THOROUGH
) -> Floats | None:
    """Some strangers' nearest matches. None if the references cannot tell who is a stranger."""
    people = _strangers(check, effort)
    if people is None:
        return None
    if comparison == "centre":
        return people["score"].to_numpy()
    vectors, index = check.people.images, check.people.index
    assert index is not None

    def search() -> pl.DataFrame:
        owner = _folders(check)[index.owner]
        rows = index.rows(people["person"].to_numpy(), np.ones(len(vectors), bool))
        if comparison == "image":
            rows = _affordable(rows, check.people.centres.size, effort)
            found = nearest_other(vectors[rows], owner[rows], check.people.centres, _folders(check))
        else:
            rows = _affordable(rows, len(vectors) * vectors.width, effort)
            found = nearest_other(vectors[rows], owner[rows], vectors, owner)
        return pl.DataFrame({"score": found[1]})

    key = "by chance", comparison, effort, check.references.fingerprint
    return Memo(check.settings.cache_folder).cached(key, search)["score"].to_numpy()


def thresholds_for(check: OverlapCheck, rate: float) -> Settings:
    """The settings, with the overlap thresholds that were left at their default set for a rate."""
    centre, image, copy = (nearest_by_chance(check, each) for each in COMPARISONS)
    if centre is None or image is None or copy is None:
        raise InputError(f"{UNMEASURABLE} Drop --false-alarm-rate, or add such a reference.")
    found = {
        "overlap_threshold": max(nearest_threshold(each, rate) for each in (centre, image)),
        "copy_threshold": nearest_threshold(copy, rate),
    }
    chosen = {
        name: max(value, 0.001)
        for name, value in found.items()
        if getattr(check.settings, name) == Settings.model_fields[name].default
    }
    for name, value in chosen.items():
        log.info(f"For a false-alarm rate of {rate:g}, {name.replace('_', '-')} is {value:g}.")
    return check.settings.model_copy(update=chosen)


def _strangers(check: OverlapCheck, effort: tuple[int, int]) -> pl.DataFrame | None:
    """Some people who are listed once, and their centres' nearest matches."""

    def search() -> pl.DataFrame:
        centres, folders = check.people.centres, _folders(check)
        people = _affordable(np.arange(len(centres)), centres.size, effort)
        _, score = nearest_other(centres[people], folders[people], centres, folders)
        return pl.DataFrame({"person": people, "score": score})

    key = "by chance", effort, check.references.fingerprint
    tried = Memo(check.settings.cache_folder).cached(key, search)
    once = tried.filter(pl.col("score").is_between(-1, SAME_PERSON))
    enough = max(FEWEST_PEOPLE, (1 - MOST_LISTED_TWICE) * tried.height)
    return once if once.height >= enough else None


def _folders(check: OverlapCheck) -> Ints:
    """A stray may be a poor photo of its identity after all, so the two are never compared."""
    return check.references.index.owner[check.first_image]


def _affordable(items: Ints, each: int, effort: tuple[int, int]) -> Ints:
    fewest, most = effort
    return some(items, int(np.clip(MULTIPLICATIONS * most / THOROUGH[1] / each, fewest, most)))
