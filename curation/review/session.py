"""What is under review: a run, its decisions file, and the last Apply."""

import threading
from contextlib import suppress
from pathlib import Path

import polars as pl

from curation.config.catalog import REVIEWED
from curation.errors import InputError
from curation.files.guard import Footprint, Output, guard, real_path
from curation.review.apply import Applying, is_of_recipe
from curation.review.browse import order_of
from curation.review.ledger import Ledger
from curation.review.queues import neighbours
from curation.review.snapshot import Snapshot
from curation.runs.record import RECORD, Level
from curation.runs.run import Run, owned

LEVELS: tuple[Level, ...] = ("identities", "images")


class Review:
    def __init__(self, run: Run, decisions: Path | None, *, show_reference: bool) -> None:
        self.ledger = Ledger(_guarded(run, decisions or _default_file(run)), run)
        _ = self.ledger.rows
        self.applying: Applying | None = None
        self.changes: dict[Level, pl.DataFrame] | None = None
        """What has another status or identity than in the run before, and what that `was`."""
        self._show_reference, self._lock = show_reference, threading.RLock()
        self._load(run)

    @property
    def snapshot(self) -> Snapshot:
        """Of the run as it is now: another command may have replaced it."""
        with self._lock:
            run = self._snapshot.published
            if _stamp(run) != self._stamp and not self.busy:
                with suppress(InputError):
                    self._follow(Run.open(run))
            return self._snapshot

    @property
    def busy(self) -> bool:
        return self.applying is not None and not self.applying.done

    def apply(self) -> None:
        with self._lock:
            if not self.busy:
                run = self.snapshot.published
                self.ledger.require_file()
                self.applying = Applying()
                self.applying.start(run, self.ledger.path, self._follow)

    def _follow(self, run: Run) -> None:
        with self._lock:
            old = self._snapshot
            self._load(run)
            self.changes = {n: _changed(old.table(n), self._snapshot.table(n)) for n in LEVELS}

    def _load(self, run: Run) -> None:
        self._snapshot = snapshot = Snapshot(run, show_reference=self._show_reference)
        self._stamp = _stamp(run)
        self.ledger.follow(run)

        def prepare() -> None:
            snapshot.loading.result().prepare()
            order_of(snapshot, "images", "low")
            neighbours(snapshot)

        snapshot.soon("prepare", prepare)


def _changed(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """What a person decided comes first, and last what only the budget moved."""
    rows = new.join(
        old.select("id", was="status", was_in="identity"), on="id", maintain_order="left"
    )
    status, was, spare = pl.col("status"), pl.col("was"), ["selected", "over_budget"]
    rows = rows.filter((status != was) | (pl.col("identity") != pl.col("was_in")))
    by_budget = status.is_in(spare) & was.is_in(spare)
    return rows.sort(pl.col("decision").is_null(), by_budget, maintain_order=True)


def _stamp(run: Run) -> int | None:
    with suppress(OSError):
        return (run.path / RECORD).stat().st_mtime_ns
    return None


def _default_file(run: Run) -> Path:
    """Beside the run, so that it outlives it."""
    if run.settings.decisions and run.settings.decisions.parent.is_dir():
        return run.settings.decisions
    folder = Path.cwd() if run.url else run.path.parent
    return folder / (REVIEWED if is_of_recipe(run) else f"{run.location.name}-decisions.csv")


def _guarded(run: Run, path: Path) -> Path:
    """Listing the datasets would take too long. Apply does, and guards the file again."""
    datasets = [Footprint.of(each.path, [each.path]) for each in run.sources + run.references]
    files = {name: file for name, file in run.settings.files.items() if name != "--decisions"}
    files |= {
        f"the run's {name}": run.path / name for name in owned(run.path) or () if "/" not in name
    }
    guard([Output("--decisions", path, required=False)], datasets, files)
    if not real_path(path).parent.is_dir():
        raise InputError(f"The folder of --decisions {path} does not exist. Create it first.")
    return path
