"""One view of the files in folders, zips and tars: a table of byte ranges, and its reader."""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from curation.errors import CurationError, InputError
from curation.sources.kinds import HEAD_BYTES, codec_of, magic_kind, suffix_kind
from curation.sources.listing import MAX_IMAGE_BYTES, MAX_INDEX_BYTES, Located, fields
from curation.sources.storage import Disk, Entry
from curation.sources.streams import DECOMPRESSORS, DamagedError, ReadAt, unpack, unpacking


class Span(NamedTuple):
    """Where some bytes are."""

    file: bytes
    """The file on disk. Bytes, because not every name is text."""
    version: int
    """That file's stamp."""
    member: int | None
    """The offset of the zip member that holds them."""
    packed: int | None
    """The member's size in the zip."""
    codec: str | None
    """How the member, or else the file, is compressed."""
    offset: int | None
    """Where they start in the unpacked member or file. None: they are all of it."""
    size: int
    crc: int | None


SPAN: dict[str, Any] = {
    "file": pl.Binary,
    "version": pl.UInt64,
    "member": pl.Int64,
    "packed": pl.Int64,
    "codec": pl.Enum(list(DECOMPRESSORS)),
    "offset": pl.Int64,
    "size": pl.Int64,
    "crc": pl.UInt32,
}
FILES: dict[str, Any] = {"path": pl.String, "kind": pl.String, "stamp": pl.UInt64, **SPAN}
File = dict[str, Any]
"""A row of a table of FILES."""


def file_table(height: int, **columns: Any) -> pl.DataFrame:
    """A table of FILES from whole columns and single values. The rest are null."""

    def column(name: str) -> pl.Series:
        value = columns.get(name)
        if isinstance(value, list | pl.Series):
            return pl.Series(name, value, FILES[name])
        return pl.Series(name, [value], FILES[name]).new_from_index(0, height)

    return pl.DataFrame([column(name) for name in FILES])


def loose_files(entries: Iterable[Entry]) -> pl.DataFrame:
    names, sizes, stamps = [], [], []
    for name, size, stamp, _ in entries:
        names.append(os.fsencode(name))
        sizes.append(size)
        stamps.append(stamp)
    paths = [as_text(name) for name in names]
    kinds = [suffix_kind(path) for path in paths]
    return file_table(
        len(names), path=paths, kind=kinds, stamp=stamps, file=names, version=stamps, size=sizes
    )


def as_text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def span_of(file: File) -> Span:
    return Span(*(file[name] for name in SPAN))


@dataclass(frozen=True)
class Tree:
    """Reads the rows of a table of FILES."""

    disk: Disk

    def read(self, rows: Located) -> list[bytes | None]:
        spans = [Span(*row) for row in fields(rows, *SPAN)]
        loose: list[int] = []
        inside: list[int] = []
        for place, span in enumerate(spans):
            if 0 < span.size <= MAX_IMAGE_BYTES:
                (loose if span.member is None and span.offset is None else inside).append(place)
        inside.sort(key=lambda at: (spans[at].file, spans[at].member or 0, spans[at].offset or 0))
        with reading(self.disk.root):
            names = [os.fsdecode(spans[place].file) for place in loose]
            found = dict(zip(loose, self.disk.read_files(names), strict=True)) if loose else {}
            for name, group in groupby(inside, key=lambda place: spans[place].file):
                places = list(group)
                with self.disk.open(os.fsdecode(name)) as file:
                    parts = _read_spans(file, [spans[place] for place in places])
                    found.update(zip(places, parts, strict=True))
        return [found.get(place) if span.size else b"" for place, span in enumerate(spans)]

    @contextmanager
    def open(self, file: File) -> Iterator[ReadAt]:
        """Read anywhere in one file, whatever holds it. Damage becomes a message."""
        span = span_of(file)
        start = span.offset or 0
        with (
            self.checking(file),
            self.disk.open(os.fsdecode(span.file)) as outer,
            open_stream(outer, span) as read_at,
        ):
            yield lambda offset, size: read_at(
                start + offset, max(min(size, span.size - offset), 0)
            )

    @contextmanager
    def checking(self, file: File) -> Iterator[None]:
        try:
            if file["size"] < 0:
                raise DamagedError("it is not a regular file")
            yield
        except DamagedError as error:
            raise InputError(
                f"Cannot read {self.name(file)}: {error}. Fetch or pack it again."
            ) from error

    def text(self, file: File, limit: int = MAX_INDEX_BYTES) -> bytes:
        """The whole of an index or a list."""
        with self.open(file) as read_at:
            if file["size"] > limit:
                raise DamagedError(f"it is over the limit of {limit:,} bytes for what it lists")
            return read_at(0, file["size"])

    def name(self, file: File) -> str:
        """What messages call a file."""
        outer = self.disk.path(as_text(file["file"]))
        return outer if is_loose(file) else f"{file['path']} in {outer}"

    def sniff(self, file: File) -> str | None:
        """A file's kind by its first bytes."""
        if file["size"] <= 0:
            return None
        with self.open(file) as read_at:
            head = read_at(0, HEAD_BYTES)
            if codec := codec_of(head):  # bzip2 gives nothing until it has a whole block.
                inner = magic_kind(unpack(codec, read_at(0, 1 << 20), HEAD_BYTES))
                return inner if inner in ("tar", None) else "unsupported"
            return magic_kind(head)

    def with_kinds(self, files: pl.DataFrame) -> pl.DataFrame:
        """Look into the files whose names do not say what they are."""
        unknown = files["kind"].is_null().arg_true()
        if unknown.is_empty():
            return files
        kinds = [self.sniff(file) or "other" for file in files[unknown].iter_rows(named=True)]
        return files.with_columns(files["kind"].scatter(unknown, kinds))


def is_loose(file: File) -> bool:
    return file["member"] is None and file["offset"] is None


@contextmanager
def reading(root: str) -> Iterator[None]:
    """A disk or a network that fails stops the run: its images are not thereby unreadable."""
    try:
        yield
    except (CurationError, DamagedError):
        raise
    except Exception as error:
        # Each remote file system has exceptions of its own.
        if not isinstance(error, OSError) and "://" not in root:
            raise
        raise CurationError(
            f"Reading from {root} failed: {error}. Check that it can be reached, then run again."
        ) from error


@contextmanager
def open_stream(file: BinaryIO, span: Span) -> Iterator[ReadAt]:
    """The unpacked zip member or file that `span.offset` counts in."""
    start = 0 if span.member is None else _member_start(file, span.member)

    def packed(offset: int, size: int) -> bytes:
        file.seek(start + offset)
        return file.read(size if span.packed is None else max(min(size, span.packed - offset), 0))

    if span.codec is None:
        yield packed
    else:
        with unpacking(packed, span.codec, (span.file, span.version, span.member)) as read_at:
            yield read_at


def _read_spans(file: BinaryIO, spans: list[Span]) -> Iterator[bytes | None]:
    """Spans of one file, in storage order. Whatever follows damage in a stream is lost too."""
    for _, group in groupby(spans, key=lambda span: span.member):
        together = list(group)
        found: list[bytes | None] = []
        with suppress(DamagedError), ExitStack() as stack:
            if together[0].offset is None:
                found = [_whole_member(file, together[0])] * len(together)
            else:
                read_at = stack.enter_context(open_stream(file, together[0]))
                for span, repeats in groupby(together):  # Going back would restart the stream.
                    data = read_at(span.offset or 0, span.size)
                    found += [data if len(data) == span.size else None for _ in repeats]
        yield from found + [None] * (len(together) - len(found))


def _whole_member(file: BinaryIO, span: Span) -> bytes | None:
    file.seek(_member_start(file, span.member or 0))
    data = file.read(min(span.packed or 0, 2 * MAX_IMAGE_BYTES))
    if span.codec:
        data = unpack(span.codec, data, span.size)
    return data if zlib.crc32(data) == span.crc else None


def _member_start(file: BinaryIO, member: int) -> int:
    file.seek(member)
    header = file.read(30)
    if len(header) < 30 or not header.startswith(b"PK\x03\x04"):
        raise DamagedError("the zip's directory points at no file")
    return member + 30 + sum(struct.unpack_from("<HH", header, 26))
