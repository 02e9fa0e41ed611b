"""Bound the store. Only what it wrote is touched, since its folder can hold other things too."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ByteSize, TypeAdapter, ValidationError

from curation.errors import InputError
from curation.store.shards import read_records

ABANDONED_AFTER = 24 * 3600
"""Seconds after which an unfinished file is taken to have no writer."""
_NAME = "[0-9a-f]" * 16
_EVICTED_IN_TURN = (
    (f"results/{_NAME}.table",),
    (
        f"embeddings/{_NAME}/**/{_NAME * 2}.shard",
        f"datasets/{_NAME}/table-*",
        f"datasets/{_NAME}/index-*",
        f"models/{_NAME}",
        f"refined/{_NAME}",
    ),
    # Last, because `cache remove --dataset` finds a dataset's embeddings through these.
    (f"datasets/{_NAME}", f"embeddings/{_NAME}", f"models/opened/{_NAME}"),
)
_UNFINISHED = tuple(
    f"{folder}/.{_NAME * 2}.partial*"
    for folder in (f"embeddings/{_NAME}/**", f"datasets/{_NAME}/**", f"models/{_NAME}", "results")
)


def parse_size(text: str) -> int:
    """A small bare number is refused: taken for bytes, 20 would empty the store."""
    with suppress(ValidationError):
        if re.fullmatch(r"0|\d{4,}|\d*\.?\d+ ?[A-Za-z]+", text.strip()):
            return int(TypeAdapter(ByteSize).validate_python(text.strip()))
    raise InputError(
        f"--max-size '{text}' is not a size. Give one with its unit, as 20GB or 1.5TiB."
    )


def prune(cache: Path, max_size: int | None) -> int:
    """Remove what killed runs left, then the least recently used until `max_size` bytes remain.

    Returns:
        How many embeddings were removed.
    """
    for path in _found(cache, _UNFINISHED):
        if time.time() - _used(path) > ABANDONED_AFTER:
            _remove(path)
    if max_size is None:
        return 0
    excess, embeddings = size_of(cache) - max_size, 0
    for patterns in _EVICTED_IN_TURN:
        for path in sorted(_found(cache, patterns), key=_used):
            if excess <= 0:
                return embeddings
            if path.suffix == ".shard" and (held := read_records(path)):
                embeddings += len(held[0])
            excess -= _size(_files([path]))
            _remove(path)
    return embeddings


def size_of(cache: Path) -> int:
    """The bytes that `prune` can remove."""
    return _size(_files(path for patterns in _EVICTED_IN_TURN for path in _found(cache, patterns)))


def _found(cache: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted(path for each in patterns for path in cache.glob(each) if not path.is_symlink())


def _files(paths: Iterable[Path]) -> set[Path]:
    return {file for path in paths for file in (path, *path.rglob("*")) if file.is_file()}


def _size(files: Iterable[Path]) -> int:
    return sum(facts.st_size for facts in _facts(files))


def _used(path: Path) -> float:
    """Readers of embeddings and results renew their dates."""
    return max((facts.st_mtime for facts in _facts(_files([path]))), default=0)


def _facts(files: Iterable[Path]) -> Iterator[os.stat_result]:
    for file in files:
        with suppress(FileNotFoundError):  # A run is replacing it.
            yield file.lstat()


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
