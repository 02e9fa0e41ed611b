"""Hashing and atomic writes."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash


def content_hash(data: bytes | memoryview) -> str:
    """XXH3-128 in hex, as `xxhsum -H2` prints it. Names an image everywhere."""
    return xxhash.xxh3_128_hexdigest(data)


def fingerprint(*parts: object) -> str:
    """A short, stable name for some JSON-like values."""
    return xxhash.xxh3_64_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
