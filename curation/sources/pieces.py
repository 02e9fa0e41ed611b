"""An archive that `split` or 7-Zip has cut into numbered pieces, read as the one file it was."""

import glob
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from curation.errors import InputError
from curation.sources.kinds import HEAD_BYTES, codec_of, magic_kind, suffix_kind
from curation.sources.storage import Disk, Entry, stamp_of

_PIECE = re.compile(r"(.*?)(\d+|(?<=[._-])[a-z]{2}|(?<=part)[a-z]{2})", re.DOTALL)


def other_pieces(disk: Disk, name: str) -> list[Entry]:
    """The files beside one that are numbered as it is."""
    if not (found := _piece(name)):
        return []
    names = (other for other in disk.match(f"{glob.escape(found[0])}*") if other != name)
    return disk.describe(other for other in names if (_piece(other) or [None])[0] == found[0])


def join_pieces(disk: Disk, entries: list[Entry]) -> tuple[Disk, list[Entry]]:
    """A disk on which each first piece opens as the whole, and the entries less the others."""
    series: dict[str, list[tuple[int, Entry]]] = defaultdict(list)
    for entry in entries:
        # Most names end as images do, and this is the quickest way past them.
        if (
            not entry.name.endswith((".jpg", ".png"))
            and entry.size > 0
            and (found := _piece(entry.name))
        ):
            series[found[0]].append((found[1], entry))
    wholes, gone = {}, set()
    for numbered in map(sorted, series.values()):
        pieces = [entry for _, entry in numbered]
        if len(pieces) < 2 or not _are_one_file(disk, pieces):
            continue
        for (number, before), (following, _) in pairwise(numbered):
            if following != number + 1:
                raise InputError(f"The piece after {disk.path(before.name)} is missing. Fetch it.")
        size = sum(piece.size for piece in pieces)
        wholes[Entry(pieces[0].name, size, stamp_of(*pieces))] = tuple(pieces)
        gone |= set(pieces)
    kept = [entry for entry in entries if entry not in gone] if gone else entries
    return replace(disk, joined=tuple(wholes.values())), kept + list(wholes)


def _piece(name: str) -> tuple[str, int] | None:
    """What the pieces' names share, and this one's number."""
    if suffix_kind(name) or not (found := _PIECE.fullmatch(name)):
        return None
    stem, end = found.groups()
    return stem, int(end[-18:]) if end.isdigit() else 26 * ord(end[0]) + ord(end[1])


def _are_one_file(disk: Disk, pieces: list[Entry]) -> bool:
    """Shards are numbered too, but each of those starts as an archive does, and ends so."""

    def read(piece: Entry, offset: int = 0) -> bytes:
        with disk.open(piece.name) as file:
            file.seek(max(offset, 0))
            return file.read(HEAD_BYTES)

    def kind(piece: Entry) -> str | None:
        return magic_kind(head := read(piece)) or codec_of(head)

    if (first := kind(pieces[0])) in (None, "image", "parquet", "lmdb", "npy"):
        return False
    if first == "tar":  # A cut may fall just before a header.
        return any(read(pieces[0], pieces[0].size - HEAD_BYTES)) or kind(pieces[1]) != first
    return kind(pieces[1]) != first
