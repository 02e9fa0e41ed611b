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
    folders = suspect_folders(run).with_columns(suspect=True)
    images = images.join(folders, on=IDENTITY, how="left", maintain_order="left")
    unrecognised = pl.col("status").is_in(UNRECOGNISED) & _over(limit.unrecognised)
    suspect = pl.col("suspect").fill_null(False) | _over(limit.face) | unrecognised
    if run.record.get("decisions"):
        # A moved image's key still names the folder that it came in.
        left = pl.struct("source", identity="moved_from")
        suspect |= left.is_in(folders.select(pl.struct(IDENTITY)).collect().to_series().implode())
    return images.with_columns(
        suspect=suspect, withheld=suspect | unseen | (pl.col("status") == "no_face")
    )


def suspect_folders(run: Run) -> pl.LazyFrame:
    """The identities that may bear a real person's name, whatever became of them."""
    limit = limits(run)
    # One image of a real person is enough, both where it is and where it came from.
    near = run.images.filter(_over(limit.sibling))
    found = [
        run.identities.filter(_over(limit.face)).select(IDENTITY),
        near.select(IDENTITY),
        near.select("source", identity="moved_from").drop_nulls(),
    ]
    if run.references and run.settings.preview:
        found.append(run.identities.select(IDENTITY).join(previewed(run), IDENTITY, "anti"))
    return pl.concat(found).unique()


def previewed(run: Run) -> pl.LazyFrame:
    """By their images, since a decision also gives its status to an identity that was not."""
    seen = run.images.filter(pl.col("reason") != NOT_LOOKED_AT)
    return seen.select("source", identity=pl.coalesce("moved_from", "identity")).unique()


def _over(similarity: float) -> pl.Expr:
    near = (pl.col("reference_similarity") > similarity).fill_null(False)
    waived = pl.col("overruled").is_in(OVERLAPS).fill_null(False)
    return near | waived | (pl.col("status") == "reference_overlap")
