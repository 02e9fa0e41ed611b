"""Which of a source's images may show a real person, and so get no thumbnail by default."""

from typing import Literal

import polars as pl

from curation.config.settings import Settings
from curation.runs.run import Run

IDENTITY = ["source", "identity"]
NEAR_MISS = 0.05


def limit(run: Run, threshold: Literal["overlap_threshold", "copy_threshold"]) -> float:
    """A near miss may be the person too, and a lenient run does not make a face less real."""
    strictest = min(getattr(settings, threshold) for settings in (run.settings, Settings()))
    return strictest - run.record["margin"] - NEAR_MISS


def is_guarded(run: Run) -> bool:
    return bool(run.references) and not run.settings.show_reference


def with_withheld(run: Run, images: pl.LazyFrame) -> pl.LazyFrame:
    """Add `withheld` to rows of images.parquet. Images never copy-checked need that check too."""
    if not is_guarded(run):
        return images.with_columns(withheld=False)
    near_miss = limit(run, "overlap_threshold")
    alike = _over(near_miss)
    # One image of a real person makes its whole folder suspect, whatever it was dropped for.
    suspects = pl.concat(
        [
            run.identities.filter(alike).select(IDENTITY),
            run.images.filter(_over(near_miss + NEAR_MISS)).select(IDENTITY),
        ]
    )
    suspects = suspects.unique().with_columns(withheld=True)
    never_compared = pl.col("status") == "no_face"
    return images.join(suspects, on=IDENTITY, how="left", maintain_order="left").with_columns(
        withheld=pl.col("withheld").fill_null(False) | alike | never_compared
    )


def _over(similarity: float) -> pl.Expr:
    near = (pl.col("reference_similarity") > similarity).fill_null(False)
    return near | (pl.col("status") == "reference_overlap")
