"""Folding finer ethnicity labels into the five groups."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from curation.arrays import Floats
from curation.config.settings import ETHNICITIES
from curation.errors import InputError

# The multiracial study's fold, with the spellings of FairFace, deepface, FRCSyn, RFW and BUPT.
SPELLINGS = {
    "asian": ("east asian", "southeast asian", "south east asian"),
    "black": ("african", "african american", "black or african american"),
    "indian": ("south asian", "asian indian"),
    "white": (
        "caucasian",
        "european",
        "middle eastern",
        "latino hispanic",
        "hispanic latino",
        "hispanic or latino",
        "latino",
        "latina",
        "hispanic",
    ),
    "other": ("others", "mixed"),
}
FOLD = {label: group for group, labels in SPELLINGS.items() for label in (group, *labels)}


def normalise(label: str) -> str:
    """One spelling for `Latino_Hispanic`, `latino/hispanic` and `LatinoHispanic`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    return re.sub(r"[\s_/-]+", " ", words).strip().lower()


def fold(label: str, overrides: Mapping[str, str]) -> str:
    """The group of a finer label. `overrides` is the `fold` setting."""
    table = FOLD | {normalise(finer): group for finer, group in overrides.items()}
    spelt = normalise(label)
    by_letters = {finer.replace(" ", ""): group for finer, group in table.items()}
    if group := by_letters.get(spelt.replace(" ", "")):
        return group
    raise InputError(
        f"The ethnicity label '{label}' belongs to no group. Give it one with the `fold` setting, "
        f"such as `fold: {{{spelt}: other}}`. The groups are {', '.join(ETHNICITIES)}."
    )


def membership(classes: Sequence[str], overrides: Mapping[str, str]) -> Floats:
    """A (classes, groups) matrix of ones and zeros, with groups in the order of `ETHNICITIES`."""
    rows = [ETHNICITIES.index(fold(label, overrides)) for label in classes]
    return np.eye(len(ETHNICITIES), dtype=np.float32)[rows]


def decide(
    probabilities: Floats,
    classes: Sequence[str],
    overrides: Mapping[str, str],
    min_confidence: float,
) -> pl.DataFrame:
    """Each row's likeliest group, that group's probability, and its likeliest finer label.

    Probabilities are summed by group first: 0.3 white and 0.3 middle eastern outvote 0.4 indian.
    Below `min_confidence` the labels are null and the confidence is kept.
    """
    members = membership(classes, overrides)
    by_group = probabilities @ members
    group = by_group.argmax(axis=1)
    finer = (probabilities * members.T[group]).argmax(axis=1)
    sure = pl.col("ethnicity_confidence").fill_nan(None) >= min_confidence
    return pl.DataFrame(
        {
            "ethnicity": pl.Series(ETHNICITIES).gather(group),
            "ethnicity_fine": pl.Series(list(classes)).gather(finer),
            "ethnicity_confidence": by_group.max(axis=1).clip(max=1).astype(np.float32),
        }
    ).with_columns(pl.when(sure).then(pl.col("ethnicity", "ethnicity_fine")))
