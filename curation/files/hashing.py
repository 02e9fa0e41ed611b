"""Names for content."""

import hashlib
import json
from functools import cache
from pathlib import Path

import xxhash


def content_hash(data: bytes | memoryview) -> str:
    """XXH3-128 in hex, as `xxhsum -H2` prints it. Names an image everywhere."""
    return xxhash.xxh3_128_hexdigest(data)


def fingerprint(*parts: object) -> str:
    """A short, stable name for some JSON-like values."""
    return xxhash.xxh3_64_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


def file_hash(path: Path) -> str:
    """`content_hash` of a file of any size."""
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_version() -> str:
    """Changes with any of the package's Python files, so that no cached result outlives them."""
    package = Path(__file__).parents[1]
    files = {path.relative_to(package).as_posix(): path for path in package.rglob("*.py")}
    return fingerprint({name: content_hash(path.read_bytes()) for name, path in files.items()})
