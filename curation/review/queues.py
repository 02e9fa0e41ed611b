"""For each check, the closest calls on both sides of its threshold, nearest first."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import polars as pl

from curation.datasets.reading import QUALITY_COLUMNS
from curation.images.quality import LIMITS
from curation.report.checks import CheckCases, checks, first
from curation.review.neighbours import Neighbours
from curation.review.snapshot import PATIENCE, Snapshot
from curation.runs.reasons import CLEAN

EACH_SIDE = 500
QUESTIONS = {
    "outliers": "Is this image the same person as the rest of its identity?",
    "duplicates": "Are these two identities one person?",
    "real-identities": "Is this identity the real person beside it?",
    "real-images": "Does this image show the real person beside it?",
    "real-copies": "Is this image a copy of the real photo beside it?",
    "quality": "Is this image good enough to train on?",
    "copies": "Is this image only an edited copy of the other?",
}


@dataclass(frozen=True)
class Calls:
    cases: pl.DataFrame
    withheld: int
    """How many more there are, whose faces cannot be shown."""


def every_check(snapshot: Snapshot) -> dict[str, CheckCases]:
    images, identities = snapshot.images.lazy(), snapshot.identities.lazy()

    def pairs() -> pl.DataFrame:
        return neighbours(snapshot).result().closest_pairs(EACH_SIDE)

    found = checks(snapshot.run, images, identities, snapshot.people, pairs)
    return {check.name: check for check in [*found, *_of_single_images(snapshot)]}


def neighbours(snapshot: Snapshot) -> Future[Neighbours]:
    return snapshot.soon("neighbours", lambda: Neighbours(snapshot))


def calls_of(snapshot: Snapshot, check: CheckCases) -> Calls:
    """The two sides take turns."""

    def find() -> Calls:
        sides = (first(side, pl.col("gap"), EACH_SIDE) for side in (check.dropped, check.kept()))
        cases = pl.concat([side.with_row_index("turn") for side in sides], how="diagonal_relaxed")
        # There is nothing to judge in a blank. Overlaps are all blank, so those stay.
        shown = cases if check.beside == "real person" else cases.filter(~pl.col("suspect"))
        return Calls(shown.sort("turn", maintain_order=True), cases.height - shown.height)

    return snapshot.soon(("calls", check.name), find).result(PATIENCE)


def _of_single_images(snapshot: Snapshot) -> Iterator[CheckCases]:
    images = snapshot.images.lazy()
    copies = images.filter(reason="near_copy").with_columns(gap="score")
    if snapshot.images["reason"].index_of("near_copy") is not None:
        yield CheckCases("copies", "other", "Edited copies", "match", copies, copies.clear)
    limits, indexes = LIMITS[snapshot.run.settings.quality], snapshot.people.library.indexes
    measured = [
        index.items.lazy().select("key", *QUALITY_COLUMNS, source=pl.lit(source.name))
        for source in snapshot.run.sources
        if (index := indexes.get(source.name)) and set(QUALITY_COLUMNS) <= set(index.items.columns)
    ]
    if not (limits and measured):
        return
    # In deviations of its measure, so that the limits compare. Negative where it is broken.
    margins = [
        pl.struct(
            margin=pl.min_horizontal(value - limit.least, limit.most - value) / value.std(),
            measured=value,
            limit=pl.lit(limit.reason),
        )
        for limit in limits
        for value in [pl.col(f"quality_{limit.measure}").fill_nan(None)]
    ]
    least = pl.min_horizontal(each.struct["margin"] for each in margins)
    nearest = pl.coalesce(pl.when(each.struct["margin"] == least).then(each) for each in margins)
    scored = pl.concat(measured).select("source", "key", nearest.struct.unnest())
    rows = images.join(scored, on=["source", "key"]).with_columns(gap=pl.col("margin").abs())
    kept = rows.filter(pl.col("status").is_in(CLEAN), pl.col("margin") >= 0)
    kept = kept.with_columns(score="measured", escaped="limit")
    poor = rows.filter(status="low_quality")
    yield CheckCases("quality", "other", "Quality", "nothing", poor, lambda: kept)
