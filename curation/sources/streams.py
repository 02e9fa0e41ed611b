"""Reading at any offset of a compressed stream without starting again from its first byte.

Each process remembers where its readers stopped, so reading in chunks costs one pass. Deflate's
state can also be copied, so it leaves bookmarks as it goes, and any later read starts nearby.
"""

import bisect
import bz2
import lzma
import os
import threading
import zlib
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

ReadAt = Callable[[int, int], bytes]
"""(offset, size) to those bytes, or fewer at the end."""

MAX_RATIO = 100
FREE_BYTES = 256 << 20
"""An archive may unpack to FREE_BYTES plus MAX_RATIO times its size. Images reach about 1.1."""
BLOCK = 64 << 10
MAX_BOOKMARKS = 2048  # About 40 kB each.

DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    "gzip": lambda: zlib.decompressobj(zlib.MAX_WBITS | 16),
    "bz2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=1 << 30),
}


class DamagedError(Exception):
    """Bytes that are not what their format says. The text is a clause that gives the cause."""


def check_ratio(unpacked: int, packed: int) -> None:
    if unpacked > FREE_BYTES + MAX_RATIO * packed:
        raise DamagedError(
            f"it unpacks to over {MAX_RATIO} times its size, the limit against archive bombs"
        )


def unpack(codec: str, data: bytes, limit: int) -> bytes:
    """The first `limit` bytes of a small stream."""
    return _decompress(DECOMPRESSORS[codec](), data, max(limit, 1))


class Positioned(Protocol):
    position: int


Place = TypeVar("Place", bound=Positioned)


class Parking(Generic[Place]):
    """Forward-only cursors between reads. Each is used by one thread at a time."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._empty()
        os.register_at_fork(after_in_child=self._empty)  # Open files and locks do not survive.

    def _empty(self) -> None:
        self._lock = threading.Lock()
        self._parked: deque[tuple[Hashable, Place]] = deque(maxlen=self._room)

    def park(self, stream: Hashable, cursor: Place) -> None:
        with self._lock:
            self._parked.append((stream, cursor))

    def take(self, stream: Hashable, first: int, last: int) -> Place | None:
        """The furthest cursor from `first` to `last`."""
        with self._lock:
            usable = [
                (cursor.position, place)
                for place, (owner, cursor) in enumerate(self._parked)
                if owner == stream and first <= cursor.position <= last
            ]
            if not usable:
                return None
            place = max(usable)[1]
            cursor = self._parked[place][1]
            del self._parked[place]
            return cursor


@dataclass
class _Cursor:
    decompressor: Any
    consumed: int = 0
    position: int = 0
    """Where `block` starts in the unpacked stream."""
    block: bytes = b""

    def copy(self) -> "_Cursor":
        end = self.position + len(self.block)
        return replace(self, decompressor=self.decompressor.copy(), position=end, block=b"")


class _Bookmarks:
    """Copies of deflate's state, thinned out whenever there are too many."""

    def __init__(self) -> None:
        self._marks: dict[Hashable, list[_Cursor]] = {}
        self._spacing = 4 * BLOCK
        self._count = 0
        self._new_lock()
        os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    def offer(self, stream: Hashable, cursor: _Cursor) -> None:
        with self._lock:
            marks = self._marks.get(stream)
            if cursor.position < (marks[-1].position if marks else 0) + self._spacing:
                return
            self._marks.setdefault(stream, []).append(cursor.copy())
            self._count += 1
            if self._count > MAX_BOOKMARKS:
                self._marks = {key: old[1::2] for key, old in self._marks.items() if old[1:]}
                self._count = sum(map(len, self._marks.values()))
                self._spacing *= 2

    def before(self, stream: Hashable, offset: int) -> _Cursor | None:
        with self._lock:
            marks = self._marks.get(stream, [])
            place = bisect.bisect_right(marks, offset, key=lambda mark: mark.position)
            return marks[place - 1] if place else None


_parking: Parking[_Cursor] = Parking(room=32)
_bookmarks = _Bookmarks()


@contextmanager
def unpacking(packed: ReadAt, codec: str, stream: Hashable) -> Iterator[ReadAt]:
    """Read the unpacked form of `packed`. `stream` must change whenever its bytes do."""
    unpacker = _Unpacker(packed, codec, stream)
    yield unpacker.read_at
    if unpacker.cursor:
        _parking.park(stream, unpacker.cursor)


@dataclass
class _Unpacker:
    packed: ReadAt
    codec: str
    stream: Hashable
    cursor: _Cursor | None = None

    def read_at(self, offset: int, size: int) -> bytes:
        cursor = self._nearest(offset)
        self.cursor = None  # It is of no use after a failure.
        parts = []
        while True:
            start = max(offset - cursor.position, 0)
            parts.append(cursor.block[start : start + size])
            size -= len(parts[-1])
            if not size or not self._advance(cursor):
                self.cursor = cursor
                return b"".join(parts)
            if not parts[-1]:
                parts.pop()

    def _nearest(self, offset: int) -> _Cursor:
        here = self.cursor if self.cursor and self.cursor.position <= offset else None
        if here and offset - here.position < 4 * BLOCK:
            return here
        mark = _bookmarks.before(self.stream, offset)
        reach = max((known.position for known in (here, mark) if known), default=0)
        if parked := _parking.take(self.stream, reach, offset):
            return parked
        if here and here.position == reach:
            return here
        return mark.copy() if mark else _Cursor(DECOMPRESSORS[self.codec]())

    def _advance(self, cursor: _Cursor) -> bool:
        """Unpack the next block. False at the end of the stream."""
        if cursor.decompressor.eof:
            # Parallel compressors write several streams, one after another.
            if self.codec == "deflate" or self.packed(cursor.consumed, 1) in (b"", b"\0"):
                return False
            cursor.decompressor = DECOMPRESSORS[self.codec]()
        state = cursor.decompressor
        hungry = getattr(state, "needs_input", True)
        data = self.packed(cursor.consumed, BLOCK) if hungry else b""
        block = _decompress(state, data, 2 * BLOCK)
        if hungry and not data and not block:
            return False
        unused = state.unused_data if state.eof else getattr(state, "unconsumed_tail", b"")
        cursor.consumed += len(data) - len(unused)
        cursor.position += len(cursor.block)
        cursor.block = block
        check_ratio(cursor.position, cursor.consumed)
        if hasattr(state, "copy") and not state.eof:
            _bookmarks.offer(self.stream, cursor)
        return True


def _decompress(decompressor: Any, data: bytes, limit: int) -> bytes:
    try:
        return decompressor.decompress(data, limit)
    except (zlib.error, lzma.LZMAError, OSError, EOFError) as error:
        raise DamagedError(f"its compressed data is damaged ({error})") from error
