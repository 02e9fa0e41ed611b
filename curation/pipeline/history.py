"""A recipe's runs: one folder each, and a `latest` link that moves only on success."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from curation.config.recipe import Job
from curation.errors import InputError
from curation.files.guard import Output, guard
from curation.pipeline.curate import curate
from curation.pipeline.runner import Runner, directly
from curation.progress import log
from curation.runs.run import Run
from curation.sources import footprint

LATEST = "latest"


def latest(root: Path) -> Run | None:
    try:
        return Run.open(root / LATEST)
    except InputError:
        return None


def curate_next(job: Job, root: Path, runner: Runner = directly) -> Run:
    """Add a run under `root`, or return the latest one if nothing has changed since."""
    link = root / LATEST
    if link.exists() and not link.is_symlink():
        raise InputError(f"{link} must be a link to the latest run. Move what is there away.")
    if not root.exists():
        # Each run is guarded once it has listed its inputs, but by then this folder is made.
        datasets = [footprint(each.path) for each in job.sources + job.references]
        guard([Output("runs", link)], datasets)
        root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / ".queue.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another run of {job.name} to end.")
        lock.acquire()
    try:
        _clear_killed_runs(root)
        name = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"
        run = curate(job, root / name, runner, unless_like=latest(root))
        scratch = root / f".{LATEST}"
        scratch.unlink(missing_ok=True)
        scratch.symlink_to(run.path.name, target_is_directory=True)
        scratch.replace(link)
    finally:
        lock.release()
    return run


def _clear_killed_runs(root: Path) -> None:
    for leftover in root.glob(".2*Z.partial"):
        shutil.rmtree(leftover, ignore_errors=True)
    for leftover in root.glob(".2*Z.lock"):
        leftover.unlink()
