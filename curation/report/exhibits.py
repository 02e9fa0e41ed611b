"""Which cases the report shows: the worst of each kind, and the closest calls."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl

from curation.report.evidence import Evidence
from curation.report.tallies import stray_matches
from curation.runs.reasons import CLEAN
from curation.runs.run import Run

WORST, CLOSEST = 6, 3
MATCH = ("matched_source", "matched_identity", "matched_key")
_COLUMNS = {
    **dict.fromkeys(("source", "identity", "key", "reason", *MATCH), pl.String),
    **dict.fromkeys(("score", "threshold"), pl.Float32),
}
_SCORE = pl.col("score")

Beside = Literal["own identity", "match", "real person", "nothing"]


@dataclass(frozen=True)
class Exhibit:
    section: str
    title: str
    beside: Beside
    """What each case is shown next to."""
    dropped: pl.DataFrame
    kept: pl.DataFrame | None = None
    """Only closest calls have this side. A case without a `key` is an identity."""
    note: str = ""


def exhibits(run: Run, evidence: Evidence) -> list[Exhibit]:
    found = [*_cleaning(run), *_separation(run, evidence), *_overlap(run, evidence), *_other(run)]
    return [each for each in found if each.dropped.height or each.kept is not None]


def _cleaning(run: Run) -> Iterator[Exhibit]:
    cuts = {each["name"]: each["stranger_cut"]["value"] for each in run.record["sources"]}
    cut = pl.col("source").replace_strict(cuts, return_dtype=pl.Float32)
    outliers = run.images.filter(status="outlier").with_columns(threshold=cut)
    clean = run.images.filter(pl.col("status").is_in(CLEAN))
    clean = clean.with_columns(score="identity_similarity", threshold=cut, reason=None)
    gap = _SCORE - pl.col("threshold")
    title = "Outliers, beside their identity"
    yield Exhibit("cleaning", title, "own identity", _worst(outliers, _SCORE))
    yield Exhibit(
        "cleaning",
        "Closest calls",
        "own identity",
        _first(outliers, -gap),
        _first(clean.filter(gap > 0), gap),
        "An image over the threshold is still dropped if it lies outside the largest cluster, "
        f"whose images are neighbours over {run.settings.neighbour_threshold:g}.",
    )


def _separation(run: Run, evidence: Evidence) -> Iterator[Exhibit]:
    lost, nearest = run.identities.filter(status="duplicate_identity"), evidence.selected
    sides = (pl.concat_list(f"{side}source", f"{side}identity") for side in ("", "matched_"))
    pair = pl.concat_list(side.list.join("/") for side in sides).list.sort()
    pairs = nearest.pairs.sort(-_SCORE, "source", "identity").head(2 * CLOSEST)
    pairs = pairs.filter(pair.list.join("\n").is_first_distinct()).with_columns(
        threshold=run.settings.identity_threshold - run.record["margin"]
    )
    note = f"The kept pairs are from a sample of {nearest.pairs.height:,} selected identities."
    title = "Duplicates, beside the identity that stayed"
    yield Exhibit("separation", title, "match", _worst(lost, -_SCORE))
    yield Exhibit(
        "separation",
        "Closest calls",
        "match",
        _first(lost, _SCORE),
        _first(pairs.lazy(), -_SCORE),
        note if nearest.sampled else "",
    )


def _overlap(run: Run, evidence: Evidence) -> Iterator[Exhibit]:
    if not run.references:
        return
    settings, margin = run.settings, run.record["margin"]

    def near_misses(table: pl.LazyFrame) -> pl.LazyFrame:
        limit = settings.overlap_threshold - margin
        selected = table.filter(status="selected")
        return selected.with_columns(score="reference_similarity", threshold=limit, reason=None)

    near_copies, note = run.images.clear(), "The kept side is searched for in small runs only."
    if evidence.nearest_copies is not None:
        limit, note = settings.copy_threshold - margin, ""
        near_copies = evidence.nearest_copies.lazy().with_columns(threshold=limit)
    images, identities = run.named("images"), run.named("identities")
    leaked = identities.filter(status="reference_overlap")
    strays = images.join(stray_matches(run), on=["source", "key"], how="semi")
    for what, matched, kept, remark in (
        ("Identities near a real person", leaked, near_misses(run.identities), ""),
        ("Single images near a real person", strays, near_misses(run.images), ""),
        ("Near copies", images.filter(reason="copy_of_reference"), near_copies, note),
    ):
        calls = _first(matched, _SCORE), _first(kept, -_SCORE)
        yield Exhibit("overlap", what, "real person", _worst(matched, -_SCORE))
        yield Exhibit("overlap", f"{what}: closest calls", "real person", *calls, remark)


def _other(run: Run) -> Iterator[Exhibit]:
    images, anyhow = run.images, pl.col("content_hash").fill_null("")
    for status, title in (("unreadable", "Unreadable files"), ("no_face", "No face found")):
        yield Exhibit("other", title, "nothing", _worst(images.filter(status=status), anyhow))
    poor = images.filter(status="low_quality")
    yield Exhibit("other", "Low quality", "nothing", _worst(poor, anyhow, 2 * WORST))
    repeats = images.filter(status="duplicate_image").with_columns(score=None)
    yield Exhibit("other", "Repeated images", "match", _worst(repeats, anyhow))
    small = run.identities.filter(status="too_few_images")
    title = "Identities with too few clean images"
    yield Exhibit("other", title, "nothing", _worst(small, -pl.col("images")))


def _worst(rows: pl.LazyFrame, order: pl.Expr, count: int = WORST) -> pl.DataFrame:
    """Sources and reasons take turns, so that a common one does not hide the rest."""
    rows = rows.with_columns(turn=order.rank("ordinal").over("source", "reason"))
    return _first(rows, pl.col("turn"), count)


def _first(rows: pl.LazyFrame, order: pl.Expr, count: int = CLOSEST) -> pl.DataFrame:
    names = [name for name in _COLUMNS if name in rows.collect_schema()]
    # Ties go by name, so that the page is the same every time.
    ties = [name for name in names if name in ("source", "identity", "key")]
    rows = rows.filter(order.is_not_null()).select(*names, order=order)
    first = rows.sort("order", *ties).head(count).collect()
    return first.select(
        (pl.col(name) if name in names else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _COLUMNS.items()
    )
