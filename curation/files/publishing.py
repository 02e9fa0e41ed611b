"""Publish an output folder in one step, or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from curation.errors import CurationError, InputError
from curation.files.guard import Output, real_path

Owned = Callable[[Path], set[str] | None]
"""Gives the files that an earlier output wrote, relative to its folder. None if it is not one."""


def output_folder(out: Path, owned: Owned, kind: str) -> Output:
    """What `publishing` would write, for the guard. Refuses a folder that it may not replace."""
    real = real_path(out)
    if real == Path.cwd() or os.path.ismount(real):
        raise InputError(f"{out} cannot be replaced while it is in use. Name a folder inside it.")
    if not real.exists():
        return Output("--out", out)
    earlier = owned(real) if real.is_dir() and any(real.iterdir()) else set()
    if earlier is None or not real.is_dir():
        raise InputError(
            f"{out} exists and is not {kind}, so it is left alone. Name a new or empty folder."
        )
    if not os.access(real, os.W_OK):
        raise InputError(f"{out} is read-only. Choose another --out.")
    return Output("--out", out, earlier)


@contextmanager
def publishing(out: Path, owned: Owned, kind: str) -> Iterator[Path]:
    """Yield an empty folder that becomes `out` if the block succeeds.

    An earlier output there is replaced, and files that the user added to it are kept.

    Args:
        out: Where to publish.
        owned: Recognises an earlier output.
        kind: What messages call one, such as "a run".
    """
    out = real_path(out)
    staging, previous = (out.with_name(f".{out.name}.{end}") for end in ("partial", "previous"))
    with locked(out, out):
        _finish_swap(out, previous, owned)
        output_folder(out, owned, kind)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _flush(staging)
            output_folder(out, owned, kind)
            if out.exists():
                out.rename(previous)
            staging.rename(out)
        finally:
            _finish_swap(out, previous, owned)
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def locked(out: Path, called: object) -> Iterator[None]:
    """Keep this machine's other commands from writing `out`."""
    lock = FileLock(out.with_name(f".{out.name}.lock"), blocking=False)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise CurationError(f"Another command is writing {called}. Wait for it to end.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write in {out.parent} ({error.strerror}). Choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _finish_swap(out: Path, previous: Path, owned: Owned) -> None:
    """Complete or undo a swap, also one that a killed process left half done."""
    if not previous.exists():
        return
    if not out.exists():
        previous.rename(out)
        return
    ours = owned(previous) or set()
    _keep_additions(previous, out, "", ours, _folders_of(ours))
    # Renamed first, or a half-deleted output would later pass for the user's files.
    discarded = out.with_name(f".{out.name}.partial")
    shutil.rmtree(discarded, ignore_errors=True)
    shutil.rmtree(previous.rename(discarded), ignore_errors=True)


def _folders_of(files: set[str]) -> set[str]:
    parents = {file.rpartition("/")[0] for file in files}
    return parents | {above.as_posix() for parent in parents for above in Path(parent).parents}


def _keep_additions(old: Path, new: Path, prefix: str, ours: set[str], folders: set[str]) -> None:
    """Move what the user added, at any depth, to the same place in the new output."""
    for entry in list(os.scandir(old)):
        name, target = prefix + entry.name, new / entry.name
        if name in folders and entry.is_dir(follow_symlinks=False):
            _keep_additions(Path(entry), target, f"{name}/", ours, folders)
        elif name not in ours:
            while os.path.lexists(target):
                target = target.with_name(f"{target.name}.kept")
            new.mkdir(parents=True, exist_ok=True)
            Path(entry).rename(target)


def _flush(folder: Path) -> None:
    """Without this, a power cut after the rename could leave empty files."""
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
