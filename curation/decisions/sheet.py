"""Change some rows of a user's table, and leave its other rows, columns and titles as they are."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from curation.sources.delimited import Columns, find_column, find_header, heading, split_rows

Cells = Mapping[str, str | None]

_BLANK = r"[\s\ufeff\u200b\x1a]"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_AT_RISK = re.compile(
    rf"[=+@-].*|true|false|(?=.*\d)([\d\s.,:/%$€£()e+-]|{_MONTH}+|[ap]m)+|{_BLANK}.*|.*{_BLANK}",
    re.IGNORECASE | re.DOTALL,
)
"""What a spreadsheet would take for a formula, a number or a date, or what reading would trim."""


def as_cell(text: str) -> str:
    """An apostrophe in front keeps text as text, and one behind keeps its last blanks."""
    if not _AT_RISK.fullmatch(text.strip("'")):
        return text
    return f"'{text}'" if re.search(rf"{_BLANK}'*\Z", text) else f"'{text}"


def as_text(cell: str) -> str:
    """The reverse of `as_cell`."""
    return next((text for text in (cell[1:], cell[1:-1]) if as_cell(text) == cell), cell)


def edit_csv(
    data: bytes, name: str, columns: Columns, without: Collection[int], more: Sequence[Cells]
) -> bytes:
    """The file `without` some lines, and with `more` rows at its end."""
    delimiter, rows = split_rows(data, name, columns)
    rows = rows or [(1, list(columns))]
    header = rows[find_header(rows, name, columns, optional=columns)][1]
    body = [cells for line, cells in rows if line not in without]
    body = [cells for cells in body if cells is header or cells != header]
    headings = _headings(header, columns, name)
    header += [key for key in columns if key not in headings and any(row[key] for row in more)]
    headings += header[len(headings) :]
    body += [[as_cell(row.get(key) or "") if key else "" for key in headings] for row in more]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        cells + [""] * (len(header) - len(cells)) for cells in body
    )
    # Without the byte order mark, Excel does not read UTF-8.
    return text.getvalue().encode("utf-8-sig")


def edit_parquet(
    data: bytes, name: str, columns: Columns, without: Collection[int], more: Sequence[Cells]
) -> bytes:
    table = pl.read_parquet(data) if data else pl.DataFrame()
    theirs = dict(zip(_headings(table.columns, columns, name), table.columns, strict=True))
    table = table[[row for row in range(table.height) if row + 1 not in without]]
    # As `parse_table` reads them.
    floats = pl.selectors.float() & pl.selectors.by_name([theirs[k] for k in theirs if k])
    table = table.with_columns(floats.cast(pl.String).str.strip_suffix(".0"))
    added = pl.DataFrame(list(more), dict.fromkeys(columns, pl.String)).rename(theirs, strict=False)
    pl.concat([table, added], how="diagonal_relaxed").write_parquet(file := io.BytesIO())
    return file.getvalue()


def _headings(header: Sequence[str], columns: Columns, name: str) -> list[str]:
    """Which of `columns` each heading is, or else the empty string."""
    found = [heading(cell) for cell in header]
    keys = {find_column(found, key, others, name): key for key, others in columns.items()}
    return [keys.get(place, "") for place in range(len(header))]
