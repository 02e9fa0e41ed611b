"""A run's identities or images: filtered, searched, sorted and paged."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from curation.arrays import Ints
from curation.review.snapshot import Snapshot
from curation.runs.record import Level

FACETS = ("status", "reason", "source", "group", "decision")
_SCORE = pl.coalesce(pl.col("^(score|identity_similarity)$"))
SORTS = {
    "name": ("Name", None),
    "low": ("Lowest score", _SCORE),
    "high": ("Highest score", -_SCORE),
    "real": ("Nearest a real person", -pl.col("reference_similarity")),
}


@dataclass(frozen=True)
class Browsed:
    rows: Ints
    """In the table, in the order asked for."""
    facets: dict[str, dict[str, int]]
    """What each value would give, with the other filters as they are."""


def browse(snapshot: Snapshot, level: Level, query: Mapping[str, str]) -> Browsed:
    table = snapshot.table(level)
    filters = {name: pl.col(name) == query[name] for name in FACETS if query.get(name)}
    wanted = _mask(table, pl.all_horizontal(True, *filters.values()))
    if text := query.get("q", "").strip():
        holds = pl.col("^(identity|key)$").str.contains(f"(?i){pl.escape_regex(text)}")
        # Or a search would confirm a withheld name.
        named = _mask(table, pl.any_horizontal(holds) & ~pl.col("suspect"))
        wanted, counts = wanted & named, _counts(table.select(FACETS).filter(named))
    else:
        counts = snapshot.soon(("counts", level), lambda: _counts(table)).result()

    def facet(name: str) -> dict[str, int]:
        others = counts.filter(True, *(each for key, each in filters.items() if key != name))
        return dict(others.drop_nulls(name).group_by(name).agg(pl.sum("len")).sort(name).rows())

    order = order_of(snapshot, level, query.get("sort", ""))
    return Browsed(order[wanted[order]], {name: facet(name) for name in FACETS})


def order_of(snapshot: Snapshot, level: Level, sort: str) -> Ints:
    table, (_, by) = snapshot.table(level), SORTS.get(sort, SORTS["name"])
    if by is None:
        return np.arange(table.height)

    def order() -> Ints:
        return np.argsort(table.select(by).to_series().to_numpy(), kind="stable")

    return snapshot.soon(("order", level, sort), order).result()


def _counts(table: pl.DataFrame) -> pl.DataFrame:
    return table.group_by(FACETS).len()


def _mask(table: pl.DataFrame, where: pl.Expr) -> np.ndarray:
    return table.with_columns(where=where.fill_null(False))["where"].to_numpy()
