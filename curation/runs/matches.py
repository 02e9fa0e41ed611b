"""The names of real people, which are kept apart so that the rest of a run can be shared."""

from typing import TypeVar

import polars as pl

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
_OVERLAP = pl.col("status") == "reference_overlap"
_NAMES = ("matched_identity", "matched_key")


def without_names(verdicts: Frame) -> Frame:
    names = [name for name in _NAMES if name in verdicts.collect_schema()]
    return verdicts.with_columns(pl.when(~_OVERLAP).then(name).alias(name) for name in names)


def matches_of(images: pl.LazyFrame, identities: pl.LazyFrame) -> pl.LazyFrame:
    """The rows of reference_matches.parquet, from tables that still have the names."""
    rows = pl.concat([identities.filter(_OVERLAP), images.filter(_OVERLAP)], how="diagonal_relaxed")
    return rows.sort("source", "identity", "key")


def with_names(verdicts: pl.LazyFrame, matches: pl.LazyFrame) -> pl.LazyFrame:
    """Put the names back in rows of images.parquet or identities.parquet."""
    columns = verdicts.collect_schema().names()
    on = [name for name in ("source", "identity", "key") if name in columns]
    own = matches.filter(pl.col("key").is_not_null() == ("key" in on))
    return verdicts.update(own.select(*on, *(n for n in _NAMES if n in columns)), on=on)
