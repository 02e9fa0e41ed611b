"""Each check's cases on both sides of its threshold, for the report and the review queue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from curation.report.real_people import RealPeople
from curation.runs.privacy import IDENTITY
from curation.runs.reasons import CLEAN
from curation.runs.run import Run

Beside = Literal["own identity", "match", "real person", "nothing"]
MATCH = ("matched_source", "matched_identity", "matched_key")

_SCORE, _THRESHOLD = pl.col("score"), pl.col("threshold")
_CLEAN = pl.col("status").is_in(CLEAN)


@dataclass(frozen=True)
class CheckCases:
    """Rows of a run's tables, with their `gap` from the threshold. Identities have no `key`."""

    name: str
    section: str
    title: str
    beside: Beside
    dropped: pl.LazyFrame
    kept: Callable[[], pl.LazyFrame]
    """Some take a search. Each names the reason that it `escaped`."""


def checks(
    run: Run,
    images: pl.LazyFrame,
    identities: pl.LazyFrame,
    people: RealPeople,
    pairs: Callable[[], pl.DataFrame],
) -> list[CheckCases]:
    """`pairs` gives separated identities with their nearest match, and its `score`."""
    settings, margin = run.settings, run.record["margin"]
    cuts = {each["name"]: each["stranger_cut"]["value"] for each in run.record["sources"]}
    cut = pl.col("source").replace_strict(cuts, return_dtype=pl.Float32)

    def under(rows: pl.LazyFrame, reason: str, score: str, threshold: float) -> pl.LazyFrame:
        limit = pl.lit(threshold, pl.Float32)
        rows = rows.with_columns(score=score, threshold=limit, escaped=pl.lit(reason))
        return rows.with_columns(gap=_THRESHOLD - _SCORE).filter(pl.col("gap") >= 0)

    def over(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.with_columns(gap=_SCORE - _THRESHOLD)

    def members() -> pl.LazyFrame:
        escaped = pl.lit("no_nearer_than_strangers")
        rows = images.filter(_CLEAN).with_columns(score="identity_similarity", threshold=cut)
        return over(rows.with_columns(escaped=escaped)).filter(pl.col("gap") > 0)

    def separated() -> pl.LazyFrame:
        sides = [pl.concat_str(names, separator="\0") for names in (IDENTITY, MATCH[:2])]
        pair = pl.struct(first=pl.min_horizontal(sides), second=pl.max_horizontal(sides))
        once = pairs().sort(IDENTITY).filter(pair.is_first_distinct())
        rows = identities.drop("score", *MATCH[:2]).join(once.lazy(), on=IDENTITY)
        return under(rows, "centre_near_identity", "score", settings.identity_threshold)

    def near_misses(rows: pl.LazyFrame, reason: str) -> Callable[[], pl.LazyFrame]:
        threshold = settings.overlap_threshold - margin
        return lambda: under(rows.filter(_CLEAN), reason, "reference_similarity", threshold)

    def near_copies() -> pl.LazyFrame:
        found = images.clear()
        if people.at_hand:
            likeness, selected = pl.col("reference_similarity"), images.filter(status="selected")
            likeliest = first(selected, -likeness.fill_null(0), people.searchable)
            found = people.nearest_images(likeliest).lazy()
        return under(found, "copy_of_reference", "score", settings.copy_threshold - margin)

    outliers = images.filter(status="outlier").with_columns(gap=cut - pl.col("identity_similarity"))
    twins = over(identities.filter(status="duplicate_identity"))
    found = [
        CheckCases("outliers", "cleaning", "Outliers", "own identity", outliers, members),
        CheckCases("duplicates", "separation", "Duplicate identities", "match", twins, separated),
    ]
    if not run.references:
        return found
    leaked = identities.filter(status="reference_overlap")
    strays = images.filter(reason="image_near_reference").join(leaked, on=IDENTITY, how="anti")
    copies = images.filter(reason="copy_of_reference")
    near_identities = near_misses(identities, "centre_near_reference")
    near_images = near_misses(images, "image_near_reference")
    return found + [
        CheckCases(name, "overlap", title, "real person", over(dropped), kept)
        for name, title, dropped, kept in (
            ("real-identities", "Identities near a real person", leaked, near_identities),
            ("real-images", "Images near a real person", strays, near_images),
            ("real-copies", "Copies of a real photo", copies, near_copies),
        )
    ]


def first(rows: pl.LazyFrame, order: pl.Expr, count: int) -> pl.DataFrame:
    """Ties go by name, so that a page is the same every time."""
    by = ["order", *names_in(rows)]
    rows = rows.with_columns(order=order).drop_nulls("order")
    return rows.bottom_k(count, by=by).sort(by).drop("order").collect()


def names_in(rows: pl.LazyFrame) -> list[str]:
    """The columns that name a row."""
    return [name for name in (*IDENTITY, "key") if name in rows.collect_schema()]
