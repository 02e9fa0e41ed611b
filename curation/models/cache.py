"""What is kept about a model between runs. A damaged file reads as absent, so it is rebuilt."""

from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from curation.files.checksummed import read_checksummed, unless_read_only, write_checksummed
from curation.files.hashing import code_version, fingerprint

Record = TypeVar("Record", bound=BaseModel)
LIBRARIES = ("numpy", "onnx", "onnxruntime", "onnxruntime-gpu", "openvino", "pillow", "torch")


def cache_key(*parts: object) -> str:
    """Names a result by what it was made from, and by the software that made it."""
    return fingerprint(code_version(), [installed_version(name) for name in LIBRARIES], *parts)


@cache
def installed_version(package: str) -> str | None:
    return next((each.version for each in metadata.distributions(name=package)), None)


def model_folder(cache: Path, name: str) -> Path:
    """The folder of one model's calibrations and compiled forms, named by its fingerprint."""
    return cache / "models" / name


def newest_first(folder: Path, ending: str) -> list[Path]:
    dated = []
    for path in folder.glob(f"[!.]*.{ending}"):
        with suppress(FileNotFoundError):  # Another run is pruning.
            dated.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(dated, reverse=True)]


def write_newest(path: Path, data: bytes | memoryview, kept: int) -> None:
    """Write a large file, and leave only the `kept` newest of its kind."""
    with unless_read_only():
        write_checksummed(path, data)
        for old in newest_first(path.parent, path.suffix[1:])[kept:]:
            old.unlink(missing_ok=True)


def write_record(path: Path, record: BaseModel) -> None:
    with unless_read_only():
        write_checksummed(path, record.model_dump_json().encode())


def read_record(path: Path, kind: type[Record]) -> Record | None:
    try:
        return kind.model_validate_json(read_checksummed(path) or b"")
    except ValidationError:
        return None
