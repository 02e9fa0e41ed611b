"""MXNet's RecordIO, byte for byte: frames, records and the index."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from curation.sources.streams import DamagedError, ReadAt

MAGIC = b"\x0a\x23\xd7\xce"
EXACT_LABELS = 1 << 24
"""Labels are float32, which holds whole numbers exactly only up to this."""

_FRAME = struct.Struct("<4sI")
_HEADER = struct.Struct("<IfQQ")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


class Record(NamedTuple):
    offset: int
    size: int
    """Of all its frames."""
    id: int
    labels: int
    """The length of its label array. 0 means one scalar."""
    label: float
    """The scalar, or the array's first value."""
    empty: bool


def pack(key: int, label: float | Sequence[float], image: bytes = b"") -> bytes:
    """One record, framed, as MXNet writes it."""
    if isinstance(label, Sequence):
        header = _HEADER.pack(len(label), 0, key, 0) + struct.pack(f"<{len(label)}f", *label)
    else:
        header = _HEADER.pack(0, label, key, 0)
    return frame(header + image)


def frame(data: bytes) -> bytes:
    """Frame a record. It is cut wherever the magic number falls on a four-byte boundary."""
    parts, start = [], 0
    found = data.find(MAGIC)
    while found >= 0:
        if found % 4 == 0:
            parts.append(data[start:found])
            start = found + 4
        found = data.find(MAGIC, found + 4)
    flags = [_FIRST, *[_MIDDLE] * (len(parts) - 1), _LAST] if parts else [_WHOLE]
    return b"".join(
        _FRAME.pack(MAGIC, flag << _LENGTH_BITS | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, [*parts, data[start:]], strict=True)
    )


def scan(read_at: ReadAt, size: int) -> Iterator[Record]:
    """Every record of a file. It only reads forwards, and skips the images."""
    offset = 0
    while offset < size:
        start, head, length = offset, b"", -4
        for at, part in _frames(read_at, offset, size):
            if len(head) < 28:
                head += (MAGIC if length >= 0 else b"") + read_at(at, min(part, 28))
            length += 4 + part
            offset = at + part + -part % 4
        if len(head) < min(length, 28):
            raise DamagedError("it is cut off")
        labels, label, record_id, _ = _HEADER.unpack_from(head.ljust(_HEADER.size))
        image = length - _HEADER.size - 4 * labels
        if image < 0:
            raise DamagedError(f"the record at byte {start:,} is shorter than its own header")
        if labels:
            (label,) = struct.unpack_from("<f", head, _HEADER.size)
        yield Record(start, min(offset, size) - start, record_id, labels, label, not image)


def image_of(record: bytes) -> bytes | None:
    """The image in the frames of one record. None if they are no longer a record."""
    try:
        frames = _frames(lambda at, size: record[at : at + size], 0, len(record))
        data = MAGIC.join(record[at : at + length] for at, length in frames)
    except DamagedError:
        return None
    return data[_HEADER.size + 4 * int.from_bytes(data[:4], "little") :]


def parse_index(text: bytes) -> dict[int, int]:
    """The key at each offset, from lines of `key<TAB>offset`."""
    keys: dict[int, int] = {}
    for number, line in enumerate(text.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if fields := line.split():
            if len(fields) != 2 or not all(part.isdigit() and len(part) < 19 for part in fields):
                raise DamagedError(f"line {number} is not a key and an offset")
            keys[int(fields[1])] = int(fields[0])
    return keys


def _frames(read_at: ReadAt, offset: int, size: int) -> Iterator[tuple[int, int]]:
    """The offset and length of each part of the record at `offset`."""
    start, expected = offset, (_WHOLE, _FIRST)
    while True:
        header = read_at(offset, _FRAME.size)
        if len(header) < _FRAME.size:
            raise DamagedError(f"it is cut off in the record at byte {start:,}")
        magic, word = _FRAME.unpack(header)
        flag, length = divmod(word, 1 << _LENGTH_BITS)
        if magic != MAGIC or flag not in expected:
            raise DamagedError(f"there is no RecordIO frame at byte {offset:,}")
        offset += _FRAME.size
        if offset + length > size:
            raise DamagedError(
                f"the record at byte {start:,} has a length of {length:,}, which runs past the "
                "end of the file, so it is cut off or damaged"
            )
        yield offset, length
        if flag in (_WHOLE, _LAST):
            return
        offset, expected = offset + length + -length % 4, (_MIDDLE, _LAST)
