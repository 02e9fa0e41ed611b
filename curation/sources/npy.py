"""NumPy's .npy format, read in blocks from wherever the file lies. Nothing is ever unpickled."""

import io
import math
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from curation.errors import InputError
from curation.sources.streams import DamagedError
from curation.sources.tree import File, Tree

MAX_HEADER_BYTES = 4096


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype
    start: int
    """Where the values begin."""

    @property
    def holds_vectors(self) -> bool:
        """One vector, or a vector in each row."""
        return self.dtype.kind == "f" and len(self.shape) in (1, 2)

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    def values(self, data: bytes) -> np.ndarray:
        """The array, from the whole file."""
        flat = np.frombuffer(data, self.dtype, math.prod(self.shape), self.start)
        return flat.reshape(self.shape, order="F" if self.by_column else "C")


def parse_header(head: bytes, size: int, where: str) -> Header:
    """From the first bytes of a file of `size` bytes."""
    header = _parse(head[:MAX_HEADER_BYTES].partition(b" \n")[0] + b" \n")
    if header.dtype.hasobject:
        raise InputError(
            f"{where} holds pickled objects, and loading those could run code. "
            "Save numbers as floats or integers, and names with .astype(str)."
        )
    if header.dtype.kind not in "fiubUS" or not header.dtype.itemsize:
        raise InputError(f"{where} holds {header.dtype} values. Save plain numbers or strings.")
    if min(header.shape, default=0) < 0 or max(header.shape, default=0) > size:
        raise DamagedError("its shape is damaged")
    if header.start + math.prod(header.shape) * header.dtype.itemsize > size:
        raise DamagedError("it is cut off")
    return header


@lru_cache(maxsize=64)  # A set's files share one header, and parsing costs more than reading.
def _parse(head: bytes) -> Header:
    file = io.BytesIO(head + b" " * MAX_HEADER_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"):
            first = np.lib.format.read_magic(file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0
                if first
                else np.lib.format.read_array_header_2_0
            )
            return Header(*read(file), file.tell())
    except Exception as error:  # A damaged header can fail in any way.
        raise DamagedError("it is damaged, or not a NumPy array") from error


def read_header(tree: Tree, file: File) -> Header:
    with tree.open(file) as read_at:
        return parse_header(read_at(0, MAX_HEADER_BYTES), file["size"], tree.name(file))


def read_whole(tree: Tree, file: File, data: bytes | None = None) -> np.ndarray:
    """`data` is the file's content, if that has been read already."""
    data = data or tree.text(file)
    with tree.checking(file):
        return parse_header(data, len(data), tree.name(file)).values(data)


def read_rows(tree: Tree, file: File, header: Header, count: int) -> Iterator[np.ndarray]:
    """A file of vectors, `count` rows at a time."""
    width = header.shape[-1]
    if header.by_column:
        whole = read_whole(tree, file).reshape(-1, width)
        yield from (whole[at : at + count].copy() for at in range(0, len(whole), count))
        return
    row_bytes = width * header.dtype.itemsize
    with tree.open(file) as read_at:
        for first in range(0, header.rows, count):
            size = min(count, header.rows - first) * row_bytes
            if len(data := read_at(header.start + first * row_bytes, size)) < size:
                raise DamagedError("it is cut off")
            yield np.frombuffer(data, header.dtype).reshape(-1, width)
