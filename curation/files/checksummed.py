"""Cache files that end in their own checksum. A damaged one reads as absent, so it is rebuilt."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from curation.files.atomic import private_folder, replacing
from curation.files.hashing import content_hash

_CHECKSUM_SIZE = len(content_hash(b""))


def read_checksummed(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            # In two reads, since slicing would copy a body of hundreds of megabytes.
            body = file.read(max(os.fstat(file.fileno()).st_size - _CHECKSUM_SIZE, 0))
            checksum = file.read()
    except OSError:
        return None
    return body if content_hash(body).encode() == checksum else None


def write_checksummed(path: Path, body: bytes | memoryview) -> None:
    """The file, and each folder that has to be made for it, is for its owner alone."""
    for folder in reversed([folder for folder in path.parents if not folder.exists()]):
        private_folder(folder)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(body)
        file.write(content_hash(body).encode())


@contextmanager
def unless_read_only() -> Iterator[None]:
    """Around a write that only saves later work. Any other failure, such as a full disk, raises."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
