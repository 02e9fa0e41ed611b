"""Keeps a run from being removed while it is open. The locks write nothing, and end with a process.

They are on the run's folder. Windows has none, so there only `latest` is safe.
"""

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

if HAS_LOCKS := find_spec("fcntl") is not None:
    import fcntl


def hold(folder: Path, holder: object) -> None:
    """Mark the folder as in use, for as long as `holder` lives."""
    if not HAS_LOCKS:
        return
    # A file system without locks can still be read.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        weakref.finalize(holder, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


@contextmanager
def unless_in_use(folders: Iterable[Path]) -> Iterator[None]:
    """Raises BlockingIOError if one of the folders is held."""
    with ExitStack() as stack:
        if HAS_LOCKS:
            for folder in folders:
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
