"""A recipe's runs: one folder each, and a `latest` link that moves only on success."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from curation.config.recipe import Job
from curation.errors import InputError
from curation.files.guard import Output, guard
from curation.files.urls import Place, Url
from curation.pipeline.curate import curate
from curation.pipeline.runner import Runner, directly
from curation.progress import log
from curation.runs.mirror import LATEST, home_of
from curation.runs.run import Run
from curation.runs.upload import clear_killed_uploads
from curation.sources import footprint


def latest(root: Place) -> Run | None:
    try:
        return Run.open(root / LATEST)
    except InputError:
        return None


def curate_next(job: Job, root: Place, runner: Runner = directly) -> Run:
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
        published = link.read() is not None if isinstance(link, Url) else link.is_symlink()
        if job.settings.extend == str(link) and not published:
            first = job.settings.model_copy(update={"extend": None})
            job = job.model_copy(update={"settings": first})
        name = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"
        run = curate(job, root / name, runner, unless_like=latest(root))
        _point(link, run.location.name)
    finally:
        lock.release()
    return run


def _point(link: Place, name: str) -> None:
    if isinstance(link, Url):
        link.write(name.encode())
        return
    scratch = link.with_name(f".{link.name}")
    scratch.unlink(missing_ok=True)
    scratch.symlink_to(name, target_is_directory=True)
    scratch.replace(link)


def _clear_killed_runs(root: Path) -> None:
    for leftover in root.glob(".2*Z.partial"):
        shutil.rmtree(leftover, ignore_errors=True)
    for leftover in root.glob(".2*Z.lock"):
        leftover.unlink()
