"""What a person can decide about a card, and the row of the decisions file that each makes."""

from typing import NamedTuple

import polars as pl

from curation.decisions.decision import Action, Decision
from curation.errors import InputError
from curation.report.cards import Case
from curation.report.checks import Beside
from curation.review.snapshot import Snapshot, handle_of
from curation.runs.privacy import OVERLAPS
from curation.runs.reasons import NOT_LOOKED_AT
from curation.runs.record import Json


class Choice(NamedTuple):
    key: str
    label: str
    action: Action
    target: int | None = None
    """The handle of the identity to merge into. Without one, the page asks for a name."""


def choices(case: Case, beside: Beside) -> list[Choice]:
    if case["status"] in ("unreadable", "no_face", NOT_LOOKED_AT):
        return []  # With no embedding, nothing could be promised of it.
    plain = [Choice("k", "Keep", "keep"), Choice("d", "Drop", "drop")]
    into = Choice("m", "Move…", "move") if case.get("key") else Choice("m", "Merge…", "merge")
    if beside == "nothing" or (beside == "match" and case.get("key")):
        return [*plain, into]
    same, different = Choice("s", "Same person", "drop"), Choice("x", "Different people", "keep")
    if beside == "own identity":
        same, different = same._replace(action="keep"), different._replace(action="drop")
    elif beside == "match" and case["matched_source"] == case["source"]:
        # Identities of two sources cannot be merged, so there the same person is dropped.
        other = handle_of(case["source"], case["matched_identity"])
        same = same._replace(action="merge", target=other)
    if case.get("other_pair"):
        return [same, *plain]  # Keeping it would say nothing of this pair.
    return [same, different, *plain, into]


def needs_note(case: Case) -> bool:
    """Keeping it waives an overlap with a real person."""
    return case["reason"] in OVERLAPS or case["overruled"] in OVERLAPS


def decision_from(snapshot: Snapshot, case: Case, form: Json) -> Decision | None:
    """None takes a decision back."""
    action, note, key = form["action"], form.get("note", "").strip(), case.get("key")
    if action == "clear":
        return None
    if action == "keep" and needs_note(case) and not note:
        raise InputError("It is too like a real person. To keep it, say why in a note.")
    target = _target(snapshot, case, form) if action in ("merge", "move") else None
    own = (key and case["moved_from"]) or case["identity"]
    if key and target == own:
        raise InputError("The image came with that identity. Name another, or clear its move.")
    return Decision(own, action, case["source"], key, target, case.get("content_hash"), note)


def _target(snapshot: Snapshot, case: Case, form: Json) -> str:
    if form.get("target"):
        return str(snapshot.find(int(form["target"]))["identity"])
    name, source = form.get("name", "").strip(), case["source"]
    typed = pl.col("identity").is_in([name, name.removeprefix(f"{source}/")])
    found = snapshot.identities.filter(typed, source=source, suspect=False)
    if found.is_empty():
        raise InputError(f"{source} shows no identity '{name}'. Name one of the same source.")
    return str(found["identity"][0])
