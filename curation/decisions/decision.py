"""One row of a decisions file, and which rows cannot stand together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from curation.errors import InputError, suggest

Action = Literal["keep", "drop", "merge", "move"]
ACTIONS: tuple[Action, ...] = get_args(Action)
COLUMNS = ("source", "identity", "key", "action", "target", "content_hash", "note")
NOT_APPLIED = {
    "gone": "the identity or image is not in the sources",
    "changed": "the image has changed",
    "no_target": "the target is not in the same source",
    "needs_note": "keeping what overlaps a real person needs a note",
    "blocked": "a check or limit that it does not waive keeps it out",
}
"""A decision's outcomes other than `applied`."""

Subject = tuple[str | None, str | None, str | None]
"""A source, and an identity or else an image's key."""


@dataclass(frozen=True)
class Decision:
    """What a person decided about an identity or, with a `key`, about one image.

    Raises:
        InputError: The fields make no sense together.
    """

    identity: str
    """For an image, the identity that it came in with, or the one that it was moved to."""
    action: Action
    source: str | None = None
    """Needed only where several sources have the name."""
    key: str | None = None
    target: str | None = None
    """The identity of the same source to merge or move into."""
    content_hash: str | None = None
    """The image as it was seen. If it has changed, the decision is not applied."""
    note: str | None = None
    """On `keep`, a note also waives an overlap with a real person."""
    line: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        for name in COLUMNS:
            if not (getattr(self, name) or "").strip():
                object.__setattr__(self, name, None)
        if problem := self._problem():
            raise InputError(problem)

    def _problem(self) -> str | None:
        action = self.action
        if not self.identity:
            return "the identity is empty. Fill it in or remove the row."
        if action not in ACTIONS:
            return f"'{action or ''}' is no action. {suggest(action or '', ACTIONS)}"
        if action == "merge" and self.key:
            return f"merge takes a whole identity. For the image '{self.key}', use move."
        if action == "move" and not self.key:
            return "move needs the image's key. For a whole identity, use merge."
        if action in ("merge", "move") and not self.target:
            return f"{action} needs a target, the identity to {action} into."
        if action in ("keep", "drop") and self.target:
            return f"{action} takes no target. Empty that cell, or use merge or move."
        if action == "merge" and self.target == self.identity:
            return f"'{self.identity}' is merged into itself. Name another target."
        if self.content_hash and not self.key:
            return "a content_hash belongs to one image. Give its key too."
        return None

    @property
    def cells(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in COLUMNS}

    @property
    def subject(self) -> Subject:
        return self.source, None if self.key else self.identity, self.key

    def __str__(self) -> str:
        into = f" into '{self.target}'" if self.target else ""
        return f"{self.action} '{self.key or self.identity}'{into}"

    def is_about_same(self, other: "Decision") -> bool:
        """A row without a source is about whichever source has the name."""
        sources = {self.source, other.source} - {None}
        return self.subject[1:] == other.subject[1:] and len(sources) < 2

    def contradicts(self, other: "Decision") -> bool:
        hashes = {self.content_hash, other.content_hash} - {None}
        if not self.is_about_same(other) or len(hashes) > 1:
            return False
        differ = (self.action, self.target) != (other.action, other.target)
        return differ and {self.action, other.action} != {"keep", "move"}


def refuse_contradictions(decisions: Iterable[Decision], name: str) -> None:
    """Raise on the first rows that cannot all be obeyed. `name` is the file's."""

    def refuse(*rows: Decision) -> None:
        listed = " and ".join(
            f"line {row.line} ({row})" for row in sorted(rows, key=lambda row: row.line)
        )
        raise InputError(f"In {name}, {listed} contradict each other. Remove one.")

    about: dict[tuple[str | None, ...], list[Decision]] = {}
    for row in (decisions := list(decisions)):
        for earlier in about.setdefault(row.subject[1:], []):
            if row.contradicts(earlier):
                refuse(earlier, row)
        about[row.subject[1:]].append(row)

    merges = {row.subject: row for row in decisions if row.action == "merge"}
    moves = {row.subject: row for row in decisions if row.action == "move"}
    drops = {row.subject: row for row in decisions if row.action == "drop"}
    for row in merges.values():
        if (chain := merge_chain(row, merges))[-1].target == row.identity:
            refuse(*chain)
    for row in decisions:
        if row.key and row.action == "keep":
            start = moves.get(row.subject) or merges.get((row.source, row.identity, None))
            home = merge_chain(start, merges)[-1].target if start else row.identity
            if dropped := drops.get((row.source, home, None)):
                refuse(row, dropped)


def merge_chain(start: Decision, merges: Mapping[Subject, Decision]) -> list[Decision]:
    """A merge or move, and the merges that take its target further."""
    chain = [start]
    while (step := merges.get((start.source, chain[-1].target, None))) and step not in chain:
        chain.append(step)
    return chain
