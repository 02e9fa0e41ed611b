"""Which cases the report shows: the worst of each kind, and the closest calls."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from curation.report.cards import Album, Card
from curation.report.checks import Beside, CheckCases, checks, first, names_in
from curation.report.evidence import Evidence
from curation.report.real_people import RealPeople
from curation.runs.run import Run

WORST, CLOSEST = 6, 3
_GAP = pl.col("gap")


@dataclass(frozen=True)
class Exhibit:
    section: str
    title: str
    beside: Beside
    """What each case is shown next to."""
    dropped: pl.DataFrame
    total: int = 0
    """How many there are like the dropped ones."""
    kept: pl.DataFrame | None = None
    """Only closest calls have this side."""
    note: str = ""


@dataclass(frozen=True)
class Showcase:
    exhibit: Exhibit
    dropped: list[Card]
    kept: list[Card] | None


def exhibits(run: Run, evidence: Evidence, people: RealPeople) -> list[Exhibit]:
    nearest, table = evidence.after_separation, run.named if run.references else run.table
    each = checks(run, table("images"), table("identities"), people, lambda: nearest.pairs)
    sample = f"The kept pairs are from a sample of {nearest.pairs.height:,} separated identities."
    large = people.at_hand and run.record["counts"]["images"]["selected"] > people.searchable
    notes = {
        "duplicates": sample if nearest.sampled else "",
        "real-copies": "The kept ones are from the images nearest a real person." * large,
    }
    found = [shown for check in each for shown in _of(check, notes.get(check.name, ""))]
    return [e for e in [*found, *_other(run)] if e.dropped.height or e.kept is not None]


def galleries(exhibits: list[Exhibit], album: Album) -> list[Showcase]:
    album.gather([cases for e in exhibits for cases in (e.dropped, e.kept) if cases is not None])
    shown = [
        Showcase(
            e,
            album.cards(e.dropped, e.beside),
            None if e.kept is None else album.cards(e.kept, e.beside),
        )
        for e in exhibits
    ]
    album.develop()
    return shown


def _of(check: CheckCases, note: str) -> Iterator[Exhibit]:
    dropped = check.dropped.collect().lazy()
    yield (worst := _worst(check.section, check.title, check.beside, dropped, -_GAP))
    rest = dropped.join(worst.dropped.lazy(), on=names_in(dropped), how="anti")
    calls, kept = first(rest, _GAP, CLOSEST), first(check.kept(), _GAP, CLOSEST)
    title = f"{check.title}: closest calls"
    yield Exhibit(check.section, title, check.beside, calls, kept=kept, note=note)


def _other(run: Run) -> Iterator[Exhibit]:
    images, anyhow = run.images, pl.col("content_hash").fill_null("")
    for status, title in (("unreadable", "Unreadable files"), ("no_face", "No face found")):
        yield _worst("other", title, "nothing", images.filter(status=status), anyhow)
    poor = images.filter(status="low_quality")
    yield _worst("other", "Low quality", "nothing", poor, anyhow, 2 * WORST)
    repeats = images.filter(status="duplicate_image")
    yield _worst("other", "Repeated images", "match", repeats, anyhow)
    small = run.identities.filter(status="too_few_images")
    title = "Identities with too few clean images"
    yield _worst("other", title, "nothing", small, -pl.col("images"))
    # Not the images that only follow their identity.
    single = images.join(run.decisions, on=["source", "key"], how="semi")
    for title, rows in (("Identities", run.identities), ("Images", single)):
        decided, overruled_first = rows.drop_nulls("decision"), pl.col("overruled").is_null()
        yield _worst("decisions", title, "nothing", decided, overruled_first, 2 * WORST)


def _worst(
    section: str, title: str, beside: Beside, rows: pl.LazyFrame, order: pl.Expr, count: int = WORST
) -> Exhibit:
    """Sources and reasons take turns, so that a common one does not hide the rest."""
    cases = rows.with_columns(turn=order.rank("ordinal").over("source", "reason")).collect()
    return Exhibit(section, title, beside, first(cases.lazy(), pl.col("turn"), count), cases.height)
