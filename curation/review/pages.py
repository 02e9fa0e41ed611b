"""Each page of the site: from its query to what its template shows."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from curation.errors import InputError
from curation.report.cards import Album, Card, Case
from curation.report.checks import Beside
from curation.report.scores import Score
from curation.review.apply import is_of_recipe
from curation.review.browse import SORTS, browse
from curation.review.ledger import names_of
from curation.review.queues import QUESTIONS, calls_of, every_check, neighbours
from curation.review.session import LEVELS, Review
from curation.review.snapshot import Snapshot, handle_of
from curation.runs.reasons import Reason
from curation.runs.record import Level

Query = Mapping[str, str]
Values = dict[str, Any]
Page = Callable[[Review, Snapshot, Query], Values]
PER_PAGE = {"identities": 20, "images": 42, "faces": 60, "calls": 10, "changes": 24}
NEIGHBOURS = 4


def overview(review: Review, snapshot: Snapshot, query: Query) -> Values:
    return {"checks": every_check(snapshot), "questions": QUESTIONS}


def listing(level: Level) -> Page:
    def page(review: Review, snapshot: Snapshot, query: Query) -> Values:
        found = browse(snapshot, level, query)
        pager = _pager(query, len(found.rows), PER_PAGE[level])
        rows = snapshot.table(level)[found.rows[pager["rows"]]]
        album = snapshot.album(3, rows)
        cards = _developed(album, album.cards(rows, "nothing"))
        return {"level": level, "facets": found.facets, "sorts": SORTS, "cards": cards} | pager

    return page


def identity(review: Review, snapshot: Snapshot, query: Query) -> Values:
    case = snapshot.find(_number(query, "id"))
    own = snapshot.identities.filter(id=case.get("owner", case["id"]))
    [case] = own.to_dicts()
    images = snapshot.images.filter(owner=case["id"]).sort(
        "member", -pl.col("identity_similarity"), "key", nulls_last=True
    )
    pager, near = _pager(query, images.height, PER_PAGE["faces"]), None
    with suppress(TimeoutError):
        near = (
            neighbours(snapshot).result(0.1 if snapshot.large else None).of(case["id"], NEIGHBOURS)
        )
    album = snapshot.album(3, own, images[pager["rows"]], *([] if near is None else [near]))
    # Those that share the identity's fate have its score, which the page gives once.
    shown = images[pager["rows"]].with_columns(score=pl.when(~pl.col("member")).then("score"))
    faces = [album.card(row, _beside(row)) for row in shown.to_dicts()]
    return pager | {
        "dropped": [card for card in faces if not card.case["member"]],
        "members": [card for card in faces if card.case["member"]],
        "neighbours": None
        if near is None
        else [_neighbour(album, n, case) for n in near.to_dicts()],
        "why": Reason.named(case["reason"]).text,
        "own": _developed(album, [album.card(case, _beside(case))])[0],
    }


def queue(review: Review, snapshot: Snapshot, query: Query) -> Values:
    checks = every_check(snapshot)
    check = checks.get(query.get("check", ""), checks["outliers"])
    calls, size = calls_of(snapshot, check), PER_PAGE["calls"]
    names = calls.cases.select("^(source|identity|key)$").to_dicts()
    decided = [bool(review.ledger.about(case)) for case in names]
    if "page" not in query and not all(decided):
        query = {"page": str(decided.index(False) // size + 1)}
    pager = _pager(query, len(decided), size)
    rows = calls.cases[pager["rows"]]
    album = snapshot.album(4, rows)
    return pager | {
        "checks": checks,
        "check": check,
        "question": QUESTIONS[check.name],
        "withheld": calls.withheld,
        "cards": _developed(album, album.cards(rows, check.beside)),
    }


def decisions(review: Review, snapshot: Snapshot, query: Query) -> Values:
    rows = review.ledger.rows[::-1]
    pager, sources = _pager(query, len(rows), PER_PAGE["changes"]), snapshot.run.sources
    cases: dict[int, Case] = {}
    lost = []
    shown: slice = pager["rows"]
    for row in rows[shown]:
        names = [row.source] if row.source else [each.name for each in sources]
        handles = [handle_of(n, row.identity, key) for n in names for _, key in names_of(row)]
        found = snapshot.table("images" if row.key else "identities").filter(
            pl.col("id").is_in(pl.Series(handles, dtype=pl.UInt64).implode())
        )
        cases |= {case["id"]: case for case in found.to_dicts()}
        lost += [] if found.height else [row]
    names = [case["identity"] for case in cases.values()]
    album = snapshot.album(3, pl.DataFrame({"identity": names}, {"identity": pl.String}))
    cards = _developed(album, [album.card(case, "nothing") for case in cases.values()])
    return pager | {"cards": cards, "lost": lost, "of_recipe": is_of_recipe(snapshot.run)}


def changes(review: Review, snapshot: Snapshot, query: Query) -> Values:
    if review.changes is None:
        raise InputError("Nothing has been applied since the site started.")
    changed = review.changes
    pager = _pager(query, max(len(changed[level]) for level in LEVELS), PER_PAGE["changes"])
    album = snapshot.album(3, *(changed[level][pager["rows"]] for level in LEVELS))
    cards = {level: album.cards(changed[level][pager["rows"]], "nothing") for level in LEVELS}
    album.develop()
    counts = {
        level: rows.group_by("was", "status").len().sort(pl.all()).rows()
        for level, rows in changed.items()
    }
    return pager | {"cards": cards, "counts": counts}


def _beside(case: Case) -> Beside:
    """What explains a verdict. An image that shares its identity's fate leaves that to it."""
    if case.get("member") or not case["matched_source"]:
        return "nothing"
    return "real person" if case["status"] == "reference_overlap" else "match"


def _neighbour(album: Album, other: Case, own: Case) -> Card:
    """Alone on its card, but with the choices of a pair."""
    pair = {"matched_source": own["source"], "matched_identity": own["identity"]}
    pair = other | pair | {"other_pair": any(other[name] != pair[name] for name in pair)}
    score = Score("similarity to this identity", f"{other['similarity']:.3f}")
    return replace(album.card(pair, "nothing"), beside="match", score=score)


def _developed(album: Album, cards: list[Card]) -> list[Card]:
    album.develop()
    return cards


def _pager(query: Query, total: int, size: int) -> Values:
    pages = max(1, -(-total // size))
    page = min(max(_number(query, "page"), 1), pages)
    return {
        "total": total,
        "page": page,
        "pages": pages,
        "rows": slice((page - 1) * size, page * size),
    }


def _number(query: Query, name: str) -> int:
    text = query.get(name, "")
    return int(text) if text.isdecimal() and len(text) <= 20 else 0
