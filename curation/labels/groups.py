"""From a model's classes to an attribute's values. Finer ethnicities fold into five groups."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from curation.arrays import Floats
from curation.config.attributes import ETHNICITIES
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


def membership(
    classes: Sequence[str], overrides: Mapping[str, str], attribute: str = "ethnicity"
) -> tuple[Sequence[str], Floats]:
    """The attribute's values, and a (classes, values) matrix of ones and zeros."""
    if attribute != "ethnicity":
        return classes, np.eye(len(classes), dtype=np.float32)
    rows = [ETHNICITIES.index(fold(label, overrides)) for label in classes]
    return ETHNICITIES, np.eye(len(ETHNICITIES), dtype=np.float32)[rows]


def decide(
    probabilities: Floats,
    classes: Sequence[str],
    overrides: Mapping[str, str],
    min_confidence: float,
    attribute: str = "ethnicity",
) -> pl.DataFrame:
    """Each row's likeliest `value`, its probability as `confidence`, and its best `fine` class.

    Probabilities are summed by value first: 0.3 white and 0.3 middle eastern outvote 0.4 indian.
    Below `min_confidence` the labels are null and the confidence is kept.
    """
    values, members = membership(classes, overrides, attribute)
    by_value = probabilities @ members
    value = by_value.argmax(axis=1)
    finer = (probabilities * members.T[value]).argmax(axis=1)
    sure = pl.col("confidence").fill_nan(None) >= min_confidence
    return pl.DataFrame(
        {
            "value": pl.Series(list(values)).gather(value),
            "fine": pl.Series(list(classes)).gather(finer),
            "confidence": by_value.max(axis=1).clip(max=1).astype(np.float32),
        }
    ).with_columns(pl.when(sure).then(pl.col("value", "fine")))
