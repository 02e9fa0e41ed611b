"""Attributes in a run's tables."""

import polars as pl

from curation.config.attributes import STANDARD, origin_column, value_column
from curation.config.settings import Settings
from curation.runs.schema import TABLES

_TAKEN = {*TABLES["manifest"], *TABLES["identities"], *TABLES["images"]} - set(STANDARD)


def published_name(attribute: str) -> str:
    """Its column. A name that is taken gets an underscore, which no attribute ends in."""
    return f"{attribute}_" if attribute in _TAKEN or attribute.endswith("_origin") else attribute


def published_names(settings: Settings, *, origins: bool = False) -> dict[str, str]:
    """The columns that a run has besides the declared ones, by their names while it is made."""
    names = {}
    for attribute in settings.attributes:
        if attribute not in STANDARD:
            name = names[value_column(attribute)] = published_name(attribute)
            names |= {origin_column(attribute): f"{name}_origin"} if origins else {}
    return names


def with_nested_attributes(identities: pl.LazyFrame, settings: Settings) -> pl.LazyFrame:
    """Put the groups' values in `attributes`, where users' names can clash with no others."""
    nested = (
        pl.struct(value=published_name(each), origin=f"{published_name(each)}_origin").alias(each)
        for each in settings.attributes
    )
    others = published_names(settings, origins=True).values()
    return identities.select(pl.exclude(*others, "attributes"), attributes=pl.struct(nested))


def published_group(settings: Settings) -> pl.Expr:
    """A row's group, as `shares` spells it. Null if it lacks one of the attributes."""
    return pl.concat_str([published_name(each) for each in settings.attributes], separator="_")
