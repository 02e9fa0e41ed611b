"""The counts behind the report's tables and findings."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl

from curation.runs.attributes import published_group
from curation.runs.privacy import IDENTITY
from curation.runs.run import Run

UNLABELLED = "unlabelled"


@dataclass(frozen=True)
class Tally:
    """The fates of one source, or of one group."""

    images: Counter[str]
    identities: Counter[str]
    reasons: Counter[tuple[str, str]]
    """Images by status and reason."""


def tallies(run: Run) -> tuple[dict[str, Tally], dict[str, Tally]]:
    """By source, and by group."""
    group = published_group(run.settings).fill_null(UNLABELLED)
    identities = run.identities.with_columns(group=group)
    images = (
        run.images.group_by(*IDENTITY, "status", "reason")
        .len()
        .join(identities.select(*IDENTITY, "group"), on=IDENTITY)
        .group_by("source", "group", "status", "reason")
        .agg(pl.col("len").sum())
    )
    counted = pl.collect_all(
        table.sort(pl.all())
        for table in (images, identities.group_by("source", "group", "status").len())
    )

    def by(column: str) -> dict[str, Tally]:
        found: dict[str, Tally] = defaultdict(lambda: Tally(Counter(), Counter(), Counter()))
        for row in counted[0].iter_rows(named=True):
            found[row[column]].images[row["status"]] += row["len"]
            found[row[column]].reasons[row["status"], row["reason"]] += row["len"]
        for row in counted[1].iter_rows(named=True):
            found[row[column]].identities[row["status"]] += row["len"]
        return dict(sorted(found.items()))

    return by("source"), by("group")


def stray_matches(run: Run) -> pl.LazyFrame:
    """Images near a real person that a check of centres alone would have let through."""
    leaked = run.identities.filter(status="reference_overlap")
    return run.images.filter(reason="image_near_reference").join(
        leaked, on=IDENTITY, how="anti", maintain_order="left"
    )
