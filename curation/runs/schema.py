"""The columns of a run's Parquet files. The writers and the docs' check both read this."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow.parquet as pq

from curation.algorithms.allocation import shortfall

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


class Column(NamedTuple):
    dtype: type[pl.DataType]
    description: str


_RUN = {
    "run_id": Column(pl.String, "Names the content and settings that gave this result."),
    "format_version": Column(pl.Int32, "The version of this schema."),
}
_IDENTITY = {
    "source": Column(pl.String, "The source's name."),
    "identity": Column(pl.String, "The folder under the source's root, or the class label."),
}
_IMAGE = {
    **_IDENTITY,
    "key": Column(pl.String, "The path under the source's root, or the record key."),
}
_HASH = Column(pl.String, "XXH3-128 of the image file, or of an imported vector.")
_KEY_IF_IMAGE = Column(pl.String, "The image, or null on the row of a whole identity.")
_ETHNICITY = Column(pl.String, "asian, black, indian, white, other, or null.")
_GENDER = Column(pl.String, "female, male, or null.")
_VERDICT = {
    "status": Column(pl.String, "What became of it."),
    "reason": Column(pl.String, "The check behind the status."),
    "score": Column(pl.Float32, "The value that failed the check."),
    "threshold": Column(pl.Float32, "The limit that the score was held to, less any margin."),
    "matched_source": Column(pl.String, "The source or reference of what it was too near."),
    "matched_identity": Column(
        pl.String, "The identity that it was too near, unless that is real."
    ),
    "decision": Column(pl.String, "keep, drop, merge or move, where a person decided so."),
    "overruled": Column(pl.String, "The reason that a decision or `--extend` set aside."),
}
_NEAREST_REFERENCE = Column(pl.Float32, "Similarity to the nearest reference centre, if over 0.3.")

TABLES = {
    "manifest": {
        **_IMAGE,
        "label": Column(pl.Int32, "The class, from 0 to C-1 without gaps."),
        "ethnicity": _ETHNICITY,
        "gender": _GENDER,
        "content_hash": _HASH,
        "centre_similarity": Column(pl.Float32, "Similarity to the centre of its clean images."),
        "repeat": Column(pl.Boolean, "True on the extra copies of a central image."),
        **_RUN,
    },
    "images": {
        **_IMAGE,
        **_VERDICT,
        "matched_key": Column(pl.String, "The image that it repeats."),
        "moved_from": Column(pl.String, "Its identity in the source, if it was merged or moved."),
        "copy_checked": Column(pl.Boolean, "Whether it was compared with every reference image."),
        "identity_similarity": Column(pl.Float32, "Similarity to the rest of its identity."),
        "reference_similarity": _NEAREST_REFERENCE,
        "content_hash": _HASH,
        **_RUN,
    },
    "identities": {
        **_IDENTITY,
        **_VERDICT,
        "label": Column(pl.Int32, "Its class in the manifest, if it is there."),
        "images": Column(pl.Int32, "Its input images."),
        "clean_images": Column(pl.Int32, "Those that passed every check of single images."),
        "selected_images": Column(pl.Int32, "Its distinct images in the manifest."),
        "consistency": Column(
            pl.Float32, "The share of its input images that are over 0.3 against their centre."
        ),
        "variety": Column(pl.Float32, "One less the mean similarity of two of its input images."),
        "reference_similarity": _NEAREST_REFERENCE,
        "ethnicity": _ETHNICITY,
        "ethnicity_fine": Column(pl.String, "The label before it was folded into a group."),
        "ethnicity_confidence": Column(pl.Float32, "A model's probability for the group."),
        "ethnicity_origin": Column(pl.String, "supplied, or model: and the model's name."),
        "ethnicity_probabilities": Column(pl.String, "JSON: a model's probability for each label."),
        "gender": _GENDER,
        "gender_origin": Column(pl.String, "As ethnicity_origin."),
        **_RUN,
    },
    MATCHES: {
        **_IDENTITY,
        "key": _KEY_IF_IMAGE,
        "matched_source": Column(pl.String, "The reference."),
        "matched_identity": Column(pl.String, "The real person's folder or label there."),
        "matched_key": Column(pl.String, "The image nearly copied, or that stood for a person."),
        **_RUN,
    },
    OUTCOMES: {
        **_IDENTITY,
        "key": _KEY_IF_IMAGE,
        "action": Column(pl.String, "keep, drop, merge or move."),
        "target": Column(pl.String, "The identity to merge or move into."),
        "content_hash": _HASH,
        "note": Column(pl.String, "`withheld` where there is a note."),
        "outcome": Column(pl.String, "applied, or [why not](review.md#rows-that-are-not-applied)."),
        **_RUN,
    },
    NOTES: {"note": Column(pl.String, "The note of the same row of the outcomes."), **_RUN},
    WAIVERS: {
        **_IDENTITY,
        "key": _KEY_IF_IMAGE,
        "reason": Column(pl.String, "The check that was waived."),
        **{n: _VERDICT[n] for n in ("score", "threshold", "matched_source", "matched_identity")},
        **_RUN,
    },
    EXTENDED: {
        **_IMAGE,
        "content_hash": _HASH,
        "reason": Column(pl.String, "In that run: selected, held_out or copy_of_reference."),
        "label": Column(pl.Int32, "Its identity's class in that run's manifest, if it was there."),
        "image_overruled": Column(pl.Boolean, "Whether only a decision kept the image."),
        "identity_overruled": Column(pl.Boolean, "Whether only a decision kept its identity."),
        **_RUN,
    },
    "shortfall": {name: Column(*declared) for name, declared in shortfall.COLUMNS.items()} | _RUN,
}


def write_table(
    folder: Path,
    name: str,
    parts: Iterable[pl.DataFrame],
    run_id: str,
    attributes: Iterable[str] = (),
) -> None:
    """Write `name`.parquet with exactly the declared columns and types, then the `attributes`."""
    columns = {column: declared.dtype for column, declared in TABLES[name].items()}
    columns |= dict.fromkeys(attributes, pl.String)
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
