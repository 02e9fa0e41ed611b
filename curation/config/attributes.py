"""Attributes, such as ethnicity or age: their names, and the groups that their values make."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from curation.errors import InputError, suggest

GROUPS = ("asian", "black", "indian", "white")
ETHNICITIES = (*GROUPS, "other")
GENDERS = ("female", "male")
AGE_BANDS = ("0-2", "3-9", "10-19", "20-29", "30-39", "40-49", "50-59", "60-69", "70+")
"""FairFace's."""
BAND_STARTS = (0, 3, 10, 20, 30, 40, 50, 60, 70)
STANDARD = {"ethnicity": ETHNICITIES, "gender": GENDERS}
"""The attributes that every run has a column for, with their values."""
SYNONYMS = {"race": "ethnicity", "sex": "gender"}
MAX_GROUPS = 256
PREFIX = "attribute:"
"""No heading has a colon, so with this a user's column cannot pass for one of the package's."""


def attribute_name(text: str) -> str:
    """Spelt as headings are compared: `Age Band` is `age_band`."""
    if not (name := re.sub(r"[\W_]+", "_", text.lower()).strip("_")):
        raise ValueError(f"'{text}' names no column. Give a heading, such as age.")
    return SYNONYMS.get(name, name)


def as_given(attributes: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The columns that readers put the attributes in, with the headings that each may have."""
    return {
        PREFIX + name: (name, *(other for other, same in SYNONYMS.items() if same == name))
        for name in attributes
    }


def value_column(attribute: str) -> str:
    """Among the identities' labels, while a run is made."""
    return attribute if attribute in STANDARD else PREFIX + attribute


def origin_column(attribute: str) -> str:
    return f"{attribute}_origin" if attribute in STANDARD else f"origin:{attribute}"


def shares_of(values: Mapping[str, Sequence[str]], shares: Mapping[str, float]) -> dict[str, float]:
    """The groups to balance with their shares, given each attribute's values and the setting.

    The setting names groups, or values. A value's share is spread evenly over its groups.
    """
    usual = {name: GROUPS if name == "ethnicity" else each for name, each in values.items()}
    if (count := math.prod(map(len, usual.values()))) > MAX_GROUPS:
        most = max(usual, key=lambda name: len(usual[name]))
        raise InputError(
            f"Balancing by {' and '.join(usual)} makes {count:,} groups, over the limit of "
            f"{MAX_GROUPS}: {most} has {len(usual[most]):,} values, such as '{usual[most][0]}'. "
            "Put them in a few bands, or balance by fewer columns."
        )
    if not shares:
        return dict.fromkeys(_groups(usual), 1 / max(count, 1))
    meanings = {group: [group] for group in _groups(values)}
    uses = Counter(value for each in values.values() for value in each)
    for name, each in values.items():
        meanings |= {value: _groups(usual | {name: [value]}) for value in each if uses[value] == 1}
    named: dict[str, float] = {}
    for typed, share in shares.items():
        alike = (each for each in meanings if _loosely(each) == _loosely(typed))
        if (meant := typed if typed in meanings else next(alike, None)) is None:
            raise InputError(f"shares names an unknown group '{typed}'. {suggest(typed, meanings)}")
        for group in meanings[meant]:
            if group in named:
                raise InputError(
                    f"shares covers the group '{group}' twice. Name whole groups, or the values "
                    "of one attribute."
                )
            named[group] = share / len(meanings[meant])
    return dict(sorted(named.items()))


def _groups(values: Mapping[str, Sequence[str]]) -> list[str]:
    return ["_".join(each) for each in itertools.product(*values.values())]


def _loosely(group: str) -> list[str]:
    return group.lower().replace("_", " ").split()
