"""A recipe's runs: one folder each, and a `latest` link that moves only on success."""

import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from curation.config.recipe import Gates, Job
from curation.errors import GateError, InputError
from curation.files.guard import Output, guard
from curation.files.urls import Place, Url
from curation.pipeline.curate import curate
from curation.pipeline.retention import remove_old_runs
from curation.pipeline.runner import Runner, directly
from curation.progress import log
from curation.runs.history import headline, past_runs
from curation.runs.mirror import LATEST, home_of
from curation.runs.run import Run
from curation.runs.upload import clear_killed_uploads
from curation.sources import footprint

OnResult = Callable[[Run, Run | None], None]
"""Gets a run, published or rejected, and the one that was `latest`, before any is removed."""


def latest(root: Place) -> Run | None:
    return _opened(root / LATEST)


def _opened(place: Place) -> Run | None:
    try:
        return Run.open(place).released()
    except InputError:
        return None


def _log_yield(run: Run, previous: Run | None) -> None:
    log.info(headline(run.record, previous.record if previous else None))


def curate_next(
    job: Job, root: Place, runner: Runner = directly, on_result: OnResult = _log_yield
) -> Run:
    """Add a run under `root`, or return the latest one if nothing has changed since."""
    if job.settings.preview:
        raise InputError("A preview must not become a recipe's latest run. Give it an --out.")
    link = root / LATEST
    if isinstance(link, Path) and link.exists() and not link.is_symlink():
        raise InputError(f"{link} must be a link to the latest run. Move what is there away.")
    # A URL has no locks, so its runs queue only with those of this machine.
    home = root if isinstance(root, Path) else home_of(root)
    if not home.exists():
        # Each run is guarded once it has listed its inputs, but by then this folder is made.
        datasets = [footprint(each.path) for each in job.sources + job.references]
        guard([Output("runs", home / LATEST)], datasets)
        home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / ".queue.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another run of {job.name} to end.")
        lock.acquire()
    try:
        clear_killed_uploads(root) if isinstance(root, Url) else _clear_killed_runs(root)
        # Released, or a caller that gathers results would undo `keep`.
        run = _add_run(job, root, runner, on_result).released()
        remove_old_runs(job, root)
    except GateError:
        remove_old_runs(job, root)
        raise
    finally:
        lock.release()
    return run


def _add_run(job: Job, root: Place, runner: Runner, on_result: OnResult) -> Run:
    link, previous = root / LATEST, latest(root)
    published = link.read() is not None if isinstance(link, Url) else link.is_symlink()
    if job.settings.extend == str(link) and not published:
        first = job.settings.model_copy(update={"extend": None})
        job = job.model_copy(update={"settings": first})
    name = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"
    earlier = [run for run in (previous, _just_rejected(job, root)) if run]
    try:
        run = curate(job, root / name, runner, previous, unless_like=earlier)
    except GateError as error:
        on_result(Run.open(error.folder), previous)
        raise
    _point(link, run.location.name)
    on_result(run, previous)
    return run


def _just_rejected(job: Job, root: Place) -> Run | None:
    """The newest run, if it broke a gate."""
    runs = past_runs(root) if job.gates != Gates() else []
    return _opened(runs[-1].location) if runs and runs[-1].rejected else None


def _point(link: Place, name: str) -> None:
    if isinstance(link, Url):
        link.write(name.encode())
        return
    scratch = link.with_name(f".{link.name}")
    scratch.unlink(missing_ok=True)
    scratch.symlink_to(name, target_is_directory=True)
    scratch.replace(link)


def _clear_killed_runs(root: Path) -> None:
    for leftover in root.glob(".*2*Z.partial"):
        shutil.rmtree(leftover, ignore_errors=True)
    for leftover in root.glob(".*2*Z.lock"):
        leftover.unlink()
