"""The columns of a run's Parquet files. docs/outputs.md says what each means."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from curation.algorithms.allocation import shortfall

Columns = dict[str, type[pl.DataType]]

FORMAT_VERSION = 2
MATCHES = "reference_matches"
NOTES = "decision_notes"
PRIVATE = {MATCHES: "Real people's names", NOTES: "The notes of decisions"}
"""The tables that name real people, or may. Only their owner reads them."""
REPORT = "report.html"
OUTCOMES, WAIVERS, EXTENDED = "decision_outcomes", "waivers", "extended"
ROWS_PER_GROUP = 65_536
RECORDED_FROM = 0.3
"""Matches are recorded from here up, so that other thresholds need no new search."""


_RUN: Columns = {"run_id": pl.String, "format_version": pl.Int32}
_IDENTITY: Columns = {"source": pl.String, "identity": pl.String}
_IMAGE: Columns = {**_IDENTITY, "key": pl.String}
_VERDICT: Columns = {
    "status": pl.String,
    "reason": pl.String,
    "score": pl.Float32,
    "threshold": pl.Float32,
    "matched_source": pl.String,
    "matched_identity": pl.String,
    "decision": pl.String,
    "overruled": pl.String,
}

TABLES: dict[str, Columns] = {
    "manifest": {
        **_IMAGE,
        "label": pl.Int32,
        "ethnicity": pl.String,
        "gender": pl.String,
        "content_hash": pl.String,
        "centre_similarity": pl.Float32,
        "repeat": pl.Boolean,
        **_RUN,
    },
    "images": {
        **_IMAGE,
        **_VERDICT,
        "matched_key": pl.String,
        "moved_from": pl.String,
        "copy_checked": pl.Boolean,
        "identity_similarity": pl.Float32,
        "reference_similarity": pl.Float32,
        "content_hash": pl.String,
        **_RUN,
    },
    "identities": {
        **_IDENTITY,
        **_VERDICT,
        "label": pl.Int32,
        "images": pl.Int32,
        "clean_images": pl.Int32,
        "selected_images": pl.Int32,
        "consistency": pl.Float32,
        "variety": pl.Float32,
        "reference_similarity": pl.Float32,
        "ethnicity": pl.String,
        "ethnicity_fine": pl.String,
        "ethnicity_confidence": pl.Float32,
        "ethnicity_origin": pl.String,
        "ethnicity_probabilities": pl.String,
        "gender": pl.String,
        "gender_origin": pl.String,
        **_RUN,
    },
    MATCHES: {
        **_IDENTITY,
        "key": pl.String,
        "matched_source": pl.String,
        "matched_identity": pl.String,
        "matched_key": pl.String,
        **_RUN,
    },
    OUTCOMES: {
        **_IDENTITY,
        "key": pl.String,
        "action": pl.String,
        "target": pl.String,
        "content_hash": pl.String,
        "note": pl.String,
        "outcome": pl.String,
        **_RUN,
    },
    NOTES: {"note": pl.String, **_RUN},
    WAIVERS: {
        **_IDENTITY,
        "key": pl.String,
        "reason": pl.String,
        **{n: _VERDICT[n] for n in ("score", "threshold", "matched_source", "matched_identity")},
        **_RUN,
    },
    EXTENDED: {
        **_IMAGE,
        "content_hash": pl.String,
        "reason": pl.String,
        "label": pl.Int32,
        "image_overruled": pl.Boolean,
        "identity_overruled": pl.Boolean,
        **_RUN,
    },
    "shortfall": shortfall.COLUMNS | _RUN,
}


def write_table(
    folder: Path,
    name: str,
    parts: Iterable[pl.DataFrame],
    run_id: str,
    attributes: Iterable[str] = (),
) -> None:
    """Write `name`.parquet with exactly the declared columns and types, then the `attributes`."""
    columns = TABLES[name] | dict.fromkeys(attributes, pl.String)
    plain = pl.CompatLevel.oldest()
    schema = pl.DataFrame(schema=columns).to_arrow(compat_level=plain).schema
    path = folder / f"{name}.parquet"
    if name in PRIVATE:
        path.touch(mode=0o600)
    with pq.ParquetWriter(path, schema, compression="zstd", store_schema=False) as writer:
        for part in parts:
            part = part.with_columns(run_id=pl.lit(run_id), format_version=FORMAT_VERSION)
            part = part.select(pl.col(c).cast(dtype) for c, dtype in columns.items()).fill_nan(None)
            for group in part.iter_slices(ROWS_PER_GROUP):
                writer.write_table(group.to_arrow(compat_level=plain))
