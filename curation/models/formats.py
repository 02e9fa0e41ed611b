"""Tell model files apart by their content."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from curation.errors import InputError

ModelFormat = Literal["torch", "safetensors", "onnx"]


def file_format(path: Path) -> ModelFormat:
    with path.open("rb") as file:
        head = file.read(64)
    if head[4:10] == b'\0\0\0\0{"':
        return "safetensors"
    if head.startswith((b"PK\x03\x04", b"\x80")):
        return "torch"
    if head.startswith(b"\x08"):  # The field ir_version, which every ONNX file starts with.
        return "onnx"
    if head.startswith(b"version https://git-lfs"):
        raise InputError("it is a Git LFS pointer. Run `git lfs pull` to get the model itself.")
    cause = "it is not an ONNX, PyTorch or safetensors file" if head else "it is empty"
    raise InputError(f"{cause}. Check the path, or download it again.")


def gist(error: BaseException) -> str:
    """What a library's error says, short enough to stand inside one of our messages."""
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot load the model {path}: {error}") from error
