"""What is kept about a model between runs. A damaged file reads as absent, so it is rebuilt."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import xxhash
from pydantic import BaseModel, ValidationError

from curation.files.atomic import private_folder, replacing

Record = TypeVar("Record", bound=BaseModel)
_DIGEST_SIZE = 16


def model_folder(cache: Path, name: str) -> Path:
    """The folder of one model's calibrations and compiled forms, named by its fingerprint."""
    return cache / "models" / name


def newest_first(folder: Path, ending: str) -> list[Path]:
    dated = []
    for path in folder.glob(f"[!.]*.{ending}"):
        with suppress(FileNotFoundError):  # Another run is pruning.
            dated.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(dated, reverse=True)]


def write_checked(path: Path, data: bytes | memoryview) -> None:
    # mkdir gives its mode to the last folder alone, so each level is made by itself.
    for folder in reversed(path.parents[:3]):
        private_folder(folder)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(xxhash.xxh3_128_digest(data))
        file.write(data)


def read_checked(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            digest, data = file.read(_DIGEST_SIZE), file.read()
    except OSError:
        return None
    return data if xxhash.xxh3_128_digest(data) == digest else None


def write_record(path: Path, record: BaseModel) -> None:
    write_checked(path, record.model_dump_json().encode())


def read_record(path: Path, kind: type[Record]) -> Record | None:
    try:
        return kind.model_validate_json(read_checked(path) or b"")
    except ValidationError:
        return None
