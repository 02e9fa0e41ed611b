"""A recipe's `keep`: remove its older runs, and leave their records."""

import gc
import json
import shutil
from contextlib import suppress
from pathlib import Path

from curation.config.recipe import Job
from curation.errors import CurationError
from curation.files.atomic import replacing
from curation.files.urls import Place, Url
from curation.progress import log
from curation.runs import format_1
from curation.runs.history import REMOVED, PastRun, latest_name, past_runs
from curation.runs.in_use import unless_in_use
from curation.runs.mirror import home_of
from curation.runs.record import RECORD
from curation.runs.run import owned


def remove_old_runs(job: Job, root: Place) -> None:
    """Only warns of a fault, since the new run stands whatever happens here."""
    if not job.keep:
        return
    gc.collect()  # A `Run` that this process has done with may still hold its folder.
    try:
        runs = [run for run in past_runs(root) if not run.removed]
        pinned = _pinned(job, root)
    except (CurationError, OSError) as error:
        log.warning(f"Could not look for old runs to remove: {error}")
        return
    for run in _older(runs, job.keep):
        if (name := run.location.name) in pinned:
            continue
        try:
            _remove(run)
            log.info(f"Removed {name}, since keep is {job.keep}.")
        except BlockingIOError:
            log.info(f"{name} is in use, so it stays until a later run.")
        except (CurationError, OSError) as error:
            log.warning(f"Could not remove {name}: {error}")


def _older(runs: list[PastRun], keep: int) -> list[PastRun]:
    """Rejected runs are counted apart, or a week of them would push out every good one."""
    published = [run for run in runs if not run.rejected]
    since = published[-keep].time if len(published) >= keep else ""
    kept = published[-keep:] + [run for run in runs if run.rejected and run.time > since][-keep:]
    return [run for run in runs if run not in kept]


def _pinned(job: Job, root: Place) -> set[str]:
    """The names of `latest`, of the runs that the recipe reads, and of those that are linked."""
    links = [each for each in root.iterdir() if each.is_symlink()] if isinstance(root, Path) else []
    linked = {path.name for link in links for path in (link, link.resolve())}
    paths = [job.settings.extend, *job.settings.files.values()]
    paths += [each.path for each in job.sources + job.references]
    read = {name for path in paths if path for name in Path(path).resolve().parts}
    return {latest_name(root), *read, *linked}


def _remove(run: PastRun) -> None:
    """run.json goes last, so that the next run finishes a removal that was cut short."""
    place, record = run.location, json.dumps(run.record, indent=2).encode()
    kept = place.parent / REMOVED / f"{place.name}.json"
    if isinstance(place, Url):
        assert isinstance(kept, Url)
        with unless_in_use(home_of(place).glob("[!.]*/")):
            kept.write(record)
            present = place.files()
            ours = run.record.get("files") or format_1.files(present, run.record)
            place.remove(set(ours) & set(present) - {RECORD})
            place.remove([RECORD])
            shutil.rmtree(home_of(place), ignore_errors=True)
        return
    assert isinstance(kept, Path)
    # Found by a walk, which follows no link out of the folder.
    ours = owned(place) or set()
    files = [file for file in place.rglob("*") if file.relative_to(place).as_posix() in ours]
    with unless_in_use([place]):
        kept.parent.mkdir(exist_ok=True)
        with replacing(kept, mode=0o666) as scratch:
            scratch.write_bytes(record)
        for file in sorted(files, key=lambda file: file == place / RECORD):
            file.unlink()
    folders = {above for file in files for above in file.parents if above.is_relative_to(place)}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # It holds something of the user's.
            folder.rmdir()
