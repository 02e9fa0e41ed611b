"""Which of a source's images may show a real person, and so get no picture and no name."""

from typing import NamedTuple

import polars as pl

from curation.config.settings import Settings
from curation.runs.reasons import NOT_LOOKED_AT, Reason
from curation.runs.run import Run
from curation.runs.schema import RECORDED_FROM

IDENTITY = ["source", "identity"]
NEAR_MISS = 0.05
UNRECOGNISED = ("outlier", "low_quality", "duplicate_image", "too_few_images", "dropped_by_user")
"""No identity vouches for such an image, and the model may have failed on it."""
OVERLAPS = [reason.name.lower() for reason in Reason.giving("reference_overlap")]


class Limits(NamedTuple):
    """The similarities over which a face is withheld."""

    face: float
    """Of an image or its identity, against a reference centre."""
    unrecognised: float
    """The same, for an image that no identity vouches for."""
    sibling: float
    """The same, for any other image of its identity."""
    copy: float
    """Of an image against a reference image."""


def limits(run: Run) -> Limits:
    """A near miss may be the person too, and a lenient run does not make a face less real."""
    own, default = run.settings, Settings()
    overlap = min(own.overlap_threshold, default.overlap_threshold) - run.record["margin"]
    copy = min(own.copy_threshold, default.copy_threshold) - run.record["margin"]
    chance = max(run.record.get("chance_similarity") or 1, RECORDED_FROM)
    face, unrecognised = (min(chance, overlap - n * NEAR_MISS) for n in (1, 2))
    return Limits(face, unrecognised, overlap, copy - NEAR_MISS)


def is_guarded(run: Run) -> bool:
    return bool(run.references) and not run.settings.show_reference


def trusts_copy_check(run: Run) -> bool:
    """A more lenient run may have selected a real person's photo."""
    return run.settings.copy_threshold <= Settings().copy_threshold


def with_withheld(run: Run, images: pl.LazyFrame) -> pl.LazyFrame:
    """Add `suspect` and `withheld` to rows of images.parquet.

    A suspect is like a real person, and may bear their name. Its picture is withheld, as is one
    that could not be compared. Images that were never copy-checked need that check too.
    """
    if not is_guarded(run):
        return images.with_columns(suspect=False, withheld=False)
    limit = limits(run)
    unseen = pl.col("status") == NOT_LOOKED_AT
    # One image of a real person makes its whole folder suspect, whatever it was dropped for.
    folders = pl.concat(
        [
            run.identities.filter(_over(limit.face) | unseen).select(IDENTITY),
            run.images.filter(_over(limit.sibling)).select(IDENTITY),
        ]
    )
    folders = folders.unique().with_columns(suspect=True)
    unrecognised = pl.col("status").is_in(UNRECOGNISED) & _over(limit.unrecognised)
    suspect = pl.col("suspect").fill_null(False) | _over(limit.face) | unrecognised
    return images.join(folders, on=IDENTITY, how="left", maintain_order="left").with_columns(
        suspect=suspect, withheld=suspect | unseen | (pl.col("status") == "no_face")
    )


def _over(similarity: float) -> pl.Expr:
    near = (pl.col("reference_similarity") > similarity).fill_null(False)
    waived = pl.col("overruled").is_in(OVERLAPS).fill_null(False)
    return near | waived | (pl.col("status") == "reference_overlap")
