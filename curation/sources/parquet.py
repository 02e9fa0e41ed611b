"""What embedding tables and image Parquet share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from curation.config.attributes import PREFIX
from curation.errors import InputError, NoHeaderError
from curation.sources.delimited import Columns, find_column, heading
from curation.sources.storage import Disk


@contextmanager
def open_parquet(disk: Disk, name: str) -> Iterator[pq.ParquetFile]:
    """Open a file so that it streams page by page, however large its row groups are."""
    with disk.open(name) as file:
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeError) as error:
            if isinstance(error, OSError) and error.errno:  # Arrow's own have no number.
                raise
            raise InputError(
                f"{disk.path(name)} is not a whole Parquet file ({str(error).strip()}). "
                "Fetch or write it again."
            ) from error


def read_names(file: pq.ParquetFile, name: str, where: str, key: str = "") -> pl.Series:
    """A column of identities, keys or labels, as strings. Blanks become null.

    It is called `key`, if that is given.
    """
    table = file.read([name], use_threads=False)
    column = (table if name in table.column_names else table.flatten()).column(0)
    column.validate(full=True)
    if len(column) != file.metadata.num_rows:
        raise pa.ArrowInvalid("its row counts disagree")
    return as_names(column, key or name, where)


def read_columns(
    file: pq.ParquetFile, where: str, columns: Columns, optional: Collection[str]
) -> pl.DataFrame:
    """What `parse_rows` gives for a CSV file, with rows counted from 0 as lines."""
    names = file.schema_arrow.names
    headings = [heading(name) for name in names]
    places = {key: find_column(headings, key, columns[key], where) for key in columns}
    for key, place in places.items():
        if place is None and key not in optional:
            raise NoHeaderError(f"{where} has no column called '{key}', only {', '.join(names)}.")
    found = {
        key: read_names(file, names[at], where, key) for key, at in places.items() if at is not None
    }
    absent = {key: pl.lit(None, pl.String) for key in columns if key not in found}
    rows = pl.DataFrame(found).with_columns(line=pl.int_range(pl.len()), **absent)
    return rows.select("line", *columns)


def read_attributes(file: pq.ParquetFile, attributes: Columns, where: str) -> list[pl.Series]:
    """Those that the file has, as strings."""
    names = file.schema_arrow.names
    headings = [heading(name) for name in names]
    places = {key: find_column(headings, key, attributes[key], where) for key in attributes}
    return [read_names(file, names[at], where, key) for key, at in places.items() if at is not None]


def as_names(column: pa.Array | pa.ChunkedArray, name: str, where: str) -> pl.Series:
    try:
        # pandas makes floats of integers. Only an attribute, such as an age, may have a fraction.
        if pa.types.is_floating(column.type) and not name.startswith(PREFIX):
            values = pl.Series(column).fill_nan(None)
            if (values.abs() > 2 ** (24 if column.type == pa.float32() else 53)).any():
                raise pa.ArrowInvalid("too large to be exact")
            column = values.to_arrow().cast(pa.int64())
        return pl.Series(name, column.cast(pa.large_string())).replace("", None)
    except pa.ArrowException as error:
        raise InputError(
            f"The '{name.removeprefix(PREFIX)}' column of {where} holds {column.type} values that "
            "cannot serve as names. Write it as strings or integers."
        ) from error


def has_column(file: pq.ParquetFile, path: str) -> bool:
    return any(file.schema.column(place).path == path for place in range(len(file.schema)))
