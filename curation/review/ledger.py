"""The decisions file as the site uses it: each change is saved at once, and can be undone."""

import secrets
import threading
from collections.abc import Sequence
from pathlib import Path

from curation.decisions.decision import Decision
from curation.decisions.extension import decisions_of
from curation.decisions.file import change_decisions, read_decisions
from curation.decisions.resolve import spellings
from curation.errors import InputError
from curation.files.hashing import fingerprint
from curation.report.cards import Case
from curation.runs.run import Run

Meaning = tuple[object, ...]
"""What a row says, less what a run fills in."""


class StaleError(InputError):
    """The decision that a page showed has been changed elsewhere."""


class Ledger:
    def __init__(self, path: Path, run: Run) -> None:
        self.path = path
        self._read: tuple[object, list[Decision], dict[object, list[Decision]]] = None, [], {}
        self._history: dict[str, tuple[Case, list[Decision], str]] = {}
        self._lock = threading.RLock()
        self.follow(run)

    def follow(self, run: Run) -> None:
        """Compare the file with the decisions that this run stored."""
        with self._lock:
            self._stored, outcomes = decisions_of(run), run.decisions.collect()["outcome"]
            self._outcomes: dict[Meaning, dict[str | None, str]] = {}
            for row, outcome in zip(self._stored, outcomes, strict=True):
                self._outcomes.setdefault(_meanings(row)[0], {})[row.source] = outcome

    @property
    def rows(self) -> list[Decision]:
        """Until there is a file, they are those that the run stored."""
        with self._lock:
            found = self.path.stat() if self.path.exists() else None
            version = (found.st_ino, found.st_mtime_ns, found.st_size) if found else self._stored
            if version != self._read[0]:
                rows = read_decisions(self.path) if found else self._stored
                by_name: dict[object, list[Decision]] = {}
                for row in rows:
                    for name in names_of(row):
                        by_name.setdefault(name, []).append(row)
                self._read = version, rows, by_name
            return self._read[1]

    def about(self, case: Case) -> list[Decision]:
        """As the file was when `rows` was last read."""
        key = case.get("key")
        rows = self._read[2].get((None, key) if key else (case["identity"], None), [])
        return [row for row in rows if row.source in (None, case["source"])]

    def version(self, case: Case) -> str:
        return fingerprint(sorted(str(row.cells) for row in self.about(case)))

    def pending(self) -> int:
        """By how many decisions the file differs from the run."""
        added = [row for row in self.rows if self.outcome(row) is None]
        changed = {name for row in added for name in names_of(row)}
        now = {(meaning, row.source) for row in self.rows for meaning in _meanings(row)}
        return len(added) + sum(
            meaning[0] not in changed and not {(meaning, source), (meaning, None)} & now
            for meaning, sources in self._outcomes.items()
            for source in sources
        )

    def outcome(self, row: Decision) -> str | None:
        """What became of a row in the run. None if the run has not met it."""
        for meaning in _meanings(row):
            for source, outcome in self._outcomes.get(meaning, {}).items():
                if row.source in (None, source):
                    return outcome
        return None

    def decide(self, case: Case, seen: str, decision: Decision | None) -> str:
        """Make a decision, or with None take back all about a case. Returns what `undo` takes."""
        with self._lock:
            before = self._current(case, seen)
            others = {"keep": "move", "move": "keep"}.get(decision.action if decision else "")
            beside = [row for row in before if row.action == others]
            self._replace(case, [*beside, decision] if decision else [])
            token = secrets.token_hex(8)
            self._history[token] = case, before, self.version(case)
            return token

    def undo(self, token: str) -> Case:
        with self._lock:
            if token not in self._history:
                raise InputError("The site has restarted since then. Use Clear on the card.")
            case, before, after = self._history.pop(token)
            self._current(case, after)
            self._replace(case, before)
            return case

    def require_file(self) -> None:
        with self._lock:
            if not self.path.exists():
                change_decisions(self.path, self._stored)

    def _current(self, case: Case, seen: str) -> list[Decision]:
        _ = self.rows
        if self.version(case) != seen:
            raise StaleError("This was just decided elsewhere, so nothing was changed.")
        return self.about(case)

    def _replace(self, case: Case, rows: Sequence[Decision]) -> None:
        self.require_file()
        change_decisions(self.path, rows, self.about(case))
        _ = self.rows


def names_of(row: Decision) -> list[tuple[str | None, str | None]]:
    """Each (identity, key) that a row may mean, of which one is None."""
    return [(None, key) for key in dict.fromkeys(spellings(row))] or [(row.identity, None)]


def _meanings(row: Decision) -> list[Meaning]:
    return [(name, row.action, row.target, row.note) for name in names_of(row)]
