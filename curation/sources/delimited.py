"""The one reader of the CSV files that users type or save from a spreadsheet."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from curation.errors import InputError, NoHeaderError

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50
"""How many rows of titles and notes may stand above the header."""

Columns = Mapping[str, Sequence[str]]
"""Each wanted column, with the other headings that it may have."""
Row = tuple[int, list[str]]


def read_rows(
    path: Path | str,
    columns: Columns | None = None,
    *,
    optional: Collection[str] = (),
    header: bool = True,
) -> pl.DataFrame:
    """Read a table as trimmed strings, with empty cells null and each row's `line` in the file.

    Nothing is parsed as a number, so `007` stays `007`. Blank rows are left out.

    Args:
        path: UTF-8 text, separated by commas, semicolons, tabs or bars.
        columns: The columns to return. The header is the first row that names them, in any case.
            Without this, all are returned, under their headings in lower case with underscores.
        optional: Those of `columns` that may be absent. They come back as nulls.
        header: False reads every row as data, into `column_1`, `column_2` and so on.
    """
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    return parse_rows(data, str(path), columns, optional=optional, header=header)


def parse_rows(
    data: bytes,
    name: str,
    columns: Columns | None = None,
    *,
    optional: Collection[str] = (),
    header: bool = True,
) -> pl.DataFrame:
    """`read_rows` for bytes. `name` is what messages call them."""
    _, rows = split_rows(data, name, columns or ())
    if not rows:
        raise InputError(f"{name} is empty. Give a table with at least one row.")
    if not header:
        width = max(len(cells) for _, cells in rows)
        return _frame(rows, {f"column_{place + 1}": place for place in range(width)})

    start = find_header(rows, name, columns or {}, optional)
    headings = [heading(cell) for cell in rows[start][1]]
    body = [row for row in rows[start + 1 :] if row[1] != rows[start][1]]  # Joined files repeat it.
    for line, cells in body:
        if len(cells) > len(headings):
            raise InputError(
                f"{name}, line {line}: {len(cells)} cells under {len(headings)} headings. "
                "Give each column a heading, and put quotes around a cell that holds the separator."
            )
    wanted = columns or {found: () for found in headings if found not in ("", "line")}
    return _frame(body, {key: find_column(headings, key, wanted[key], name) for key in wanted})


def split_rows(data: bytes, name: str, columns: Collection[str]) -> tuple[str, list[Row]]:
    """The separator, and each row's line and cells."""
    text = decoded(data, name)
    delimiter = _delimiter(text, columns)
    return delimiter, list(_split(text, delimiter, name))


def decoded(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV UTF-8.") from error


def heading(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def find_column(headings: Sequence[str], key: str, others: Sequence[str], name: str) -> int | None:
    """Where a column is. Its own name wins over other names, and a tie is refused."""
    for names in ((key,), others):
        places = [place for place, found in enumerate(headings) if found in names]
        if len(places) > 1:
            rivals = " and ".join(f"'{headings[place]}'" for place in places)
            raise InputError(
                f"In {name}, the columns {rivals} could each be the {key}. "
                f"Call the right one '{key}', and no other."
            )
        if places:
            return places[0]
    return None


def _split(text: str, delimiter: str, name: str, *, strict: bool = True) -> Iterator[Row]:
    """The rows that hold something, less their empty last cells."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for row in reader:
            cells = [cell.strip().strip("\ufeff\u200b\x1a") for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (line == 1 and cells[0].startswith("sep=")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}. Check the quotes on that line.") from error


def _delimiter(text: str, columns: Collection[str]) -> str:
    """The separator that shows `columns`, or else splits the most rows, into the most even ones."""

    def merit(delimiter: str) -> tuple[int, int, int]:
        sample = _split(text[: csv.field_size_limit() // 2], delimiter, "", strict=False)
        rows = [cells for _, cells in islice(sample, 4 * HEADER_WITHIN) if len(cells) > 1]
        named = max((len({*map(heading, cells)} & {*columns}) for cells in rows), default=0)
        return named, len(rows), -len(set(map(len, rows)))

    return max(DELIMITERS, key=merit)


def find_header(rows: list[Row], name: str, columns: Columns, optional: Collection[str]) -> int:
    top = [{heading(cell) for cell in cells if cell} for _, cells in rows[:HEADER_WITHIN]]
    if not columns:
        return next((place for place, headings in enumerate(top) if len(headings) > 1), 0)
    named = [{key for key in columns if headings & {key, *columns[key]}} for headings in top]
    needed = set(columns) - set(optional)
    start = max(range(len(top)), key=lambda place: (needed <= named[place], len(named[place])))
    if missing := sorted(needed - named[start]):
        raise NoHeaderError(
            f"{name} has no column called {' or '.join(map(repr, missing))}. "
            f"It needs a header row that names {' and '.join(sorted(needed))}."
        )
    return start


def _frame(rows: list[Row], places: Mapping[str, int | None]) -> pl.DataFrame:
    def column(place: int | None) -> list[str | None]:
        if place is None:
            return [None] * len(rows)
        return [(cells[place] or None) if place < len(cells) else None for _, cells in rows]

    return pl.DataFrame(
        [pl.Series("line", [line for line, _ in rows], pl.Int64)]
        + [pl.Series(key, column(place), pl.String) for key, place in places.items()]
    )
