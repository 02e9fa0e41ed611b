"""A table that a user wrote, as CSV or as Parquet."""

from collections.abc import Collection

import polars as pl

from curation.errors import InputError
from curation.sources.delimited import (
    Columns,
    find_column,
    find_header,
    heading,
    parse_rows,
    split_rows,
)


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1")


def headings_of(data: bytes, name: str, columns: Columns, optional: Collection[str]) -> list[str]:
    """Of a table that `parse_table` has read."""
    if is_parquet(data):
        return [heading(each) for each in pl.scan_parquet(data).collect_schema()]
    _, rows = split_rows(data, name, columns)
    return [heading(cell) for cell in rows[find_header(rows, name, columns, optional)][1]]


def parse_table(
    data: bytes, name: str, columns: Columns, *, optional: Collection[str] = ()
) -> pl.DataFrame:
    """`parse_rows` for either form. Parquet's rows count from 1 as lines, and are not trimmed."""
    if not is_parquet(data):
        return parse_rows(data, name, columns, optional=optional)
    try:
        table = pl.scan_parquet(data)
        schema = table.collect_schema()
        headings = [heading(each) for each in schema]
        wanted = []
        for key, others in columns.items():
            place = find_column(headings, key, others, name)
            if place is None and key not in optional:
                raise InputError(f"{name} has no column called '{key}', only {schema.names()}.")
            text = (pl.lit(None) if place is None else pl.nth(place)).cast(pl.String)
            if place is not None and schema.dtypes()[place].is_float():
                text = text.str.strip_suffix(".0")  # pandas makes floats of integers with gaps.
            wanted.append(text.replace("", None).alias(key))
        return table.select(pl.int_range(1, pl.len() + 1).alias("line"), *wanted).collect()
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name} as a table: {cause}") from error
