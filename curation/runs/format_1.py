"""Reading the runs of format 1, which have no checksums and name real people in their tables."""

from collections.abc import Callable, Iterable

import polars as pl

from curation.runs.matches import matches_of
from curation.runs.record import Json, RunRecord
from curation.runs.schema import MATCHES, TABLES

Table = Callable[[str], pl.LazyFrame]
_TABLES = ("manifest", "images", "identities", "shortfall")

SETTINGS: Json = {
    "near_copy_threshold": 1,
    "second_person_threshold": 0,
    "choose_images": "farthest",
}
"""The values at which later settings do what format 1 did."""


def files(present: Iterable[str], record: RunRecord) -> set[str]:
    """What format 2 lists in run.json. `present` are the files in the run's folder."""
    names = {"report.html", *(f"{name}.parquet" for name in _TABLES)}
    if record.get("refine"):
        names.add("refined.safetensors")
    return names | {name for name in present if record.get("drawn") and name.startswith("inputs/")}


def with_later_columns(table: pl.LazyFrame, name: str) -> pl.LazyFrame:
    """They are null."""
    present = table.collect_schema()
    later = {column: dtype for column, dtype in TABLES[name].items() if column not in present}
    return table.with_columns(pl.lit(None, dtype).alias(column) for column, dtype in later.items())


def reference_matches(table: Table) -> pl.LazyFrame:
    return matches_of(table("images"), table("identities")).select(*TABLES[MATCHES])


def is_consistent(table: Table, record: RunRecord) -> bool:
    """Whether the tables agree with each other and with the record, as edited ones would not."""
    every = record["counts"]
    for name, counts in (("images", every["images"]), ("identities", every["identities"])):
        counted = dict(table(name).group_by("status").len().collect().iter_rows())
        if counted != {status: n for status, n in counts.items() if n}:
            return False
    columns = ["source", "identity", "key", "content_hash", "label", "ethnicity"]
    manifest = table("manifest").collect()
    selected = table("images").filter(status="selected").join(table("identities"), on=columns[:2])
    return manifest.height == record["counts"]["manifest_rows"] and (
        manifest.select(columns)
        .unique()
        .sort(columns)
        .equals(selected.select(columns).sort(columns).collect())
    )
