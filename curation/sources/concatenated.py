"""Several files read as one."""

import io
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, BinaryIO


class Concatenated(io.RawIOBase):
    """Each part is what opens it, and its size. Only one is open at a time."""

    def __init__(self, parts: Sequence[tuple[Callable[[], BinaryIO], int]]) -> None:
        self._openers = [opener for opener, _ in parts]
        self._starts = [0, *accumulate(size for _, size in parts)]
        self._position, self._part = 0, -1
        self._file: BinaryIO = io.BytesIO()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._starts[-1])[whence]
        if position < 0:
            raise OSError("a seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        part = bisect_right(self._starts, self._position) - 1
        if part == len(self._openers):
            return 0
        if part != self._part:
            self._file.close()
            self._file, self._part = self._openers[part](), part
        self._file.seek(self._position - self._starts[part])
        data = self._file.read(min(len(buffer), self._starts[part + 1] - self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
