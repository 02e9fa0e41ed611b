"""Publish an output folder in one step, or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from curation.errors import CurationError, InputError

Owned = Callable[[Path], set[str] | None]
"""Gives the names that an earlier output wrote in a folder, or None if it is not one."""


@contextmanager
def publishing(out: Path, owned: Owned, kind: str) -> Iterator[Path]:
    """Yield an empty folder that becomes `out` if the block succeeds.

    An earlier output there is replaced, and files that the user added to it are kept.

    Args:
        out: Where to publish.
        owned: Recognises an earlier output.
        kind: What messages call one, such as "a run".
    """
    out = out.expanduser().resolve()
    if out == Path.cwd() or os.path.ismount(out):
        raise InputError(f"{out} cannot be replaced while it is in use. Name a folder inside it.")
    staging, previous = (out.with_name(f".{out.name}.{end}") for end in ("partial", "previous"))
    with _locked(out):
        _finish_swap(out, previous, owned)
        _require_replaceable(out, owned, kind)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _flush(staging)
            _require_replaceable(out, owned, kind)
            if out.exists():
                out.rename(previous)
            staging.rename(out)
        finally:
            _finish_swap(out, previous, owned)
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    lock = FileLock(out.with_name(f".{out.name}.lock"), blocking=False)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise CurationError(f"Another command is writing {out}. Wait for it to end.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write in {out.parent} ({error.strerror}). Choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _require_replaceable(out: Path, owned: Owned, kind: str) -> None:
    if not out.exists():
        return
    if not out.is_dir() or (any(out.iterdir()) and owned(out) is None):
        raise InputError(
            f"{out} exists and is not {kind}, so it is left alone. Name a new or empty folder."
        )
    if not os.access(out, os.W_OK):
        raise InputError(f"{out} is read-only. Choose another --out.")


def _finish_swap(out: Path, previous: Path, owned: Owned) -> None:
    """Complete or undo a swap, also one that a killed process left half done."""
    if not previous.exists():
        return
    if not out.exists():
        previous.rename(out)
        return
    ours = owned(previous) or set()
    for entry in previous.iterdir():
        if entry.name not in ours:
            target = out / entry.name
            entry.rename(target.with_name(f"{entry.name}.kept") if target.exists() else target)
    # Renamed first, or a half-deleted output would later pass for the user's files.
    discarded = out.with_name(f".{out.name}.partial")
    shutil.rmtree(discarded, ignore_errors=True)
    shutil.rmtree(previous.rename(discarded), ignore_errors=True)


def _flush(folder: Path) -> None:
    """Without this, a power cut after the rename could leave empty files."""
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
