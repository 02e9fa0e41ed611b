"""Rows that name images, in CSV or JSON Lines."""

import io
import json
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import polars as pl

from curation.config.attributes import PREFIX
from curation.errors import InputError, NoHeaderError
from curation.sources import listing
from curation.sources.delimited import Columns, decoded, find_column, heading, parse_rows
from curation.sources.listing import known_only

COLUMNS = {
    "path": (
        *("file", "filename", "file_name", "filepath", "file_path"),
        *("image", "image_path", "key"),
    ),
    "identity": (*listing.IDENTITY_NAMES, "id"),
    "ethnicity": listing.ETHNICITY_NAMES,
    "gender": listing.GENDER_NAMES,
}
_heading = lru_cache(maxsize=1024)(heading)


def parse_list(data: bytes, name: str, columns: Columns, optional: Collection[str]) -> pl.DataFrame:
    """As `parse_rows`, for JSON Lines too."""
    if not name.endswith(".jsonl") and not data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return parse_rows(data, name, columns, optional=optional)
    cells = []
    for number, line in enumerate(io.StringIO(decoded(data, name), newline=None), 1):
        try:
            record = dict(json.loads(line)) if line.strip() else None
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{name}, line {number}: expected one JSON object. Put each image on a line."
            ) from error
        if record:
            cells.append([number, *record_cells(record, columns, name)])
    schema = {"line": pl.Int64} | dict.fromkeys(columns, pl.String)
    rows = pl.DataFrame(cells, schema, orient="row")
    for key in columns:
        if key not in optional and rows[key].is_null().all():
            raise NoHeaderError(f"{name} has no field called '{key}'. Give one on every line.")
    return rows


def record_cells(record: Mapping[Any, Any], columns: Columns, name: str) -> list[str | None]:
    """The wanted fields of a JSON object, as text. A list or an object names nobody."""
    asked = {each for key in columns if key.startswith(PREFIX) for each in columns[key]}
    fields = {
        _heading(str(key)): str(int(value) if isinstance(value, float) else value)
        for key, value in record.items()
        if type(value) in (str, int) or (isinstance(value, float) and value.is_integer())
    }
    if asked:  # Fractions and flags name nobody either, but may be an age or a pair of glasses.
        others = ((_heading(str(k)), v) for k, v in record.items() if type(v) in (bool, float))
        fields |= {key: str(value) for key, value in others if key in asked}
    values = [text.strip().encode(errors="backslashreplace").decode() for text in fields.values()]
    places = (find_column(list(fields), key, columns[key], name) for key in columns)
    return [None if place is None else values[place] or None for place in places]


def check_identities(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """Empty the cells that name nobody, and refuse those that a spreadsheet has spoilt."""
    refuse_lines(
        rows.filter(pl.col("identity").str.contains(r"^\d([.,]\d+)?[Ee]\+\d+$")),
        name,
        "a spreadsheet has rounded the identity to a form like 1.2E+11, which different people "
        "may share. Format the column as text and enter the identities again.",
    )
    return rows.with_columns(known_only(rows["identity"]))


def refuse_lines(bad: pl.DataFrame, name: str, problem: str) -> None:
    for line in bad["line"].head(1):
        raise InputError(f"{name}, line {line}: {problem}")
