"""Lists of images without a header: `path label`, `label path`, and the .lst files of packers."""

import re
from contextlib import suppress

import polars as pl

from curation.errors import InputError
from curation.sources.delimited import Row, decoded, heading, split_rows
from curation.sources.kinds import IMAGE_SUFFIXES, suffix_kind

_SPACED = re.compile(
    rf"((?:-?[\d.]+\s+){{0,2}})(.+?\.(?:{'|'.join(IMAGE_SUFFIXES)}))((?:\s.*)?)", re.I | re.S
)


def parse_headerless(data: bytes, name: str, headings: set[str]) -> pl.DataFrame | None:
    """`line`, `path` and `identity`, or None if the lines are not of one such form.

    Args:
        headings: The words of a header that spaces divide, and that may stand first.
    """
    rows = _by_separator(data, name) or _by_spaces(decoded(data, name))
    rows = [row for row in rows if not row[1][0].startswith("#") or _path_at(row[1]) is not None]
    if rows and {heading(word) for word in " ".join(rows[0][1]).split()} <= headings:
        del rows[0]
    if not rows or (path := _path_at(rows[0][1])) is None:
        return None
    width = len(rows[0][1])
    # InsightFace's lines are `aligned path label box...`, and im2rec's `index label path`.
    if path > 2 or (path == 0 and width > 2):
        return None
    label = path + 1 if path + 1 < width else path - 1
    for line, cells in rows:
        if len(cells) <= path or (path == 0 and len(cells) > width):
            raise InputError(
                f"{name}, line {line}: expected a path and a label, as on line {rows[0][0]}. "
                "Fix the line, or add a header that names path and identity."
            )
    found = pl.DataFrame(
        [(line, c[path] or None, c[label] if 0 <= label < len(c) else None) for line, c in rows],
        {"line": pl.Int64, "path": pl.String, "identity": pl.String},
        orient="row",
    )
    return found.with_columns(pl.col("identity").str.replace(r"^(\d+)\.0+$", "$1"))


def _path_at(cells: list[str]) -> int | None:
    places = [place for place, cell in enumerate(cells) if suffix_kind(cell) == "image"]
    return places[0] if len(places) == 1 else None


def _by_separator(data: bytes, name: str) -> list[Row]:
    """None of the rows, unless separators put the paths in a column beside others."""
    rows: list[Row] = []
    with suppress(InputError):
        _, rows = split_rows(data, name, ())
    divided = sum(len(cells) > 1 and _path_at(cells) is not None for _, cells in rows[:100])
    return rows if 2 * divided > len(rows[:100]) else []


def _by_spaces(text: str) -> list[Row]:
    """A path may hold spaces too, so its ending marks where it stops."""
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip().strip("\ufeff\u200b\x1a")
        if found := _SPACED.fullmatch(line):
            rows.append((number, [*found[1].split(), found[2], *found[3].split()]))
        elif line:
            rows.append((number, [line]))
    return rows
