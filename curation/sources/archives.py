"""Listing zip and tar archives as tables of byte ranges. Nothing is ever unpacked to disk."""

import os
import posixpath
import stat
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import polars as pl

from curation.sources.kinds import HEAD_BYTES, codec_of, magic_kind, suffix_kind, without_litter
from curation.sources.listing import stamps_within
from curation.sources.storage import DANGLING
from curation.sources.streams import DamagedError, ReadAt, check_ratio
from curation.sources.tree import File, Tree, as_text, file_table, open_stream, span_of

MAX_NAME_BYTES = 1 << 20
_ZIP_CODECS = {zipfile.ZIP_STORED: None, zipfile.ZIP_DEFLATED: "deflate", zipfile.ZIP_BZIP2: "bz2"}
_TAR_HEADER = struct.Struct("100s24x12s12x8sc100s8s80x155s12x")


def list_archive(tree: Tree, archive: File) -> pl.DataFrame:
    """An archive's files in storage order, less litter, with paths as they are inside it."""
    with tree.checking(archive), tree.disk.open(os.fsdecode(archive["file"])) as file:
        if archive["kind"] != "tar":
            columns = _zip_columns(file, archive["size"])
        else:
            codec = codec_of(file.read(HEAD_BYTES))
            with open_stream(file, span_of(archive)._replace(codec=codec)) as read_at:
                columns = {"codec": codec, **_tar_columns(read_at)}
        paths = [_safe(path) for path in columns.pop("path")]
    places = pl.Series(columns.get("member") or columns.get("offset") or [], dtype=pl.Int64)
    files = file_table(
        len(paths),
        path=paths,
        kind=[suffix_kind(path) for path in paths],
        stamp=stamps_within(archive["stamp"], places),
        file=archive["file"],
        version=archive["stamp"],
        **columns,
    )
    return files.filter(pl.col("path").is_in(without_litter(paths)))


def _safe(name: str) -> str:
    """A member's path as unpacking tools would write it."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts:
        raise DamagedError("the name of a file in it climbs out of its folder with '..'")
    return "/".join(parts)


def _zip_columns(file: BinaryIO, size: int) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [info for info in archive.infolist() if info.filename[-1:] not in "/\\"]
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, OverflowError) as error:
        raise DamagedError(f"it is cut off, damaged or not a zip ({error})") from error
    members.sort(key=lambda info: info.header_offset)
    check_ratio(sum(max(info.file_size, info.compress_size) for info in members), size)
    for info in members:
        if info.flag_bits & 1:
            raise DamagedError("it is encrypted")
        if info.compress_type not in _ZIP_CODECS:
            method = zipfile.compressor_names.get(info.compress_type, info.compress_type)  # type: ignore[attr-defined]
            raise DamagedError(f"it is compressed by {method}, and not by deflate or bzip2")
        if not 0 <= info.header_offset < size:
            raise DamagedError("its directory points outside it, as in one volume of a split zip")
    return {
        "path": [_zip_name(info) for info in members],
        "member": [info.header_offset for info in members],
        "packed": [info.compress_size for info in members],
        "codec": [_ZIP_CODECS[info.compress_type] for info in members],
        "size": [DANGLING if stat.S_ISLNK(i.external_attr >> 16) else i.file_size for i in members],
        "crc": [info.CRC for info in members],
    }


def _zip_name(info: zipfile.ZipInfo) -> str:
    if not info.flag_bits & 0x800 and not info.filename.isascii():
        # macOS writes UTF-8 and does not set the flag that says so.
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _tar_columns(read_at: ReadAt) -> dict[str, Any]:
    paths: list[str] = []
    spans, links = [], {}
    for path, offset, size, target in tar_members(read_at):
        if target is not None:
            links[len(paths)] = target
        paths.append(path)
        spans.append((offset, size))
    if links:
        by_path = {posixpath.normpath(path): span for path, span in zip(paths, spans, strict=True)}
        for place, target in links.items():
            spans[place] = by_path.get(posixpath.normpath(target), spans[place])
    return {"path": paths, "offset": [at for at, _ in spans], "size": [size for _, size in spans]}


def tar_members(read_at: ReadAt) -> Iterator[tuple[str, int, int, str | None]]:
    """Each file's path, offset, size and link target.

    `tarfile` takes three times as long, reads an extended header of any size into memory, and
    takes a damaged header for the end of the archive.
    """
    offset = 0
    extended: dict[bytes, bytes] = {}
    while (header := read_at(offset, 512)) != bytes(512):
        if len(header) < 512:
            raise DamagedError("it is cut off" if offset else "it is empty or not a tar")
        name, size_field, checksum, kind, link, magic, prefix = _TAR_HEADER.unpack(header)
        if _number(checksum) != sum(header) - sum(checksum) + 8 * ord(" "):
            raise DamagedError(f"the header at byte {offset:,} is damaged, or it is not a tar")
        offset += 512
        size = _number(size_field)
        if kind in b"xLK":
            if size > MAX_NAME_BYTES:
                raise DamagedError(f"a header is over the limit of {MAX_NAME_BYTES:,} bytes")
            data = read_at(offset, size)
            key = b"path" if kind == b"L" else b"linkpath"
            extended |= _pax(data) if kind == b"x" else {key: _string(data)}
        else:
            name = _string(name)
            if magic.startswith(b"ustar\0") and prefix[0]:
                name = _string(prefix) + b"/" + name
            path = as_text(extended.get(b"path", name))
            size = _number(extended[b"size"], 10) if b"size" in extended else size
            if kind in b"07\0" and not path.endswith("/"):
                yield path, offset, size, None
            elif kind in b"12S":
                target = as_text(extended.get(b"linkpath", _string(link)))
                base = posixpath.dirname(path) if kind == b"2" else ""
                yield path, offset, DANGLING, posixpath.join(base, target)
            size, extended = 0 if kind in b"123456" else size, {}
        offset += -(-size // 512) * 512
    _check_end(read_at, offset)


def _check_end(read_at: ReadAt, offset: int) -> None:
    """Only padding may follow. Reading it also has gzip check its sum."""
    while rest := read_at(offset, 1 << 16):
        if rest.strip(b"\0"):
            joined = magic_kind(rest.lstrip(b"\0")) == "tar"
            raise DamagedError("it is several tars joined" if joined else "data follows its end")
        offset += len(rest)


def _pax(data: bytes) -> dict[bytes, bytes]:
    fields, start = {}, 0
    while start < len(data) and data[start]:
        digits = data[start : start + 20].partition(b" ")[0]
        end = start + _number(digits, 10)
        key, equals, value = data[start + len(digits) + 1 : end - 1].partition(b"=")
        if not equals or end <= start:
            raise DamagedError("an extended header is damaged")
        fields[key], start = value, end
    return fields


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _number(field: bytes, base: int = 8) -> int:
    value = -1
    with suppress(ValueError):
        binary = field.startswith(b"\x80")  # GNU's form for files of 8 GiB and more.
        value = int.from_bytes(field[1:]) if binary else int(_string(field).strip() or b"0", base)
    if not 0 <= value < 1 << 43:
        raise DamagedError("a header is damaged, or it is not a tar")
    return value
