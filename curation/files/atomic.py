"""Files that appear whole, and for their owner alone."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def private_folder(path: Path) -> Path:
    """Create a folder that only its owner can enter, since it may describe real people."""
    path.mkdir(parents=True, exist_ok=True, mode=0o700)
    return path


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[Path]:
    """Yield a scratch file that becomes `path`, in one step, if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    scratch.touch(mode=mode)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
