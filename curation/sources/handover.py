"""Dealing a listing's rows out to workers, so that a compressed stream is unpacked only once."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from curation.sources.listing import Located, Reader, fields


@dataclass(frozen=True)
class Enclosed:
    """Reads rows that bring their bytes with them."""

    def read(self, rows: Located) -> list[bytes | None]:
        return [data for (data,) in fields(rows, "data")]


def hand_over(
    reader: Reader, rows: pl.DataFrame, size: int
) -> tuple[Reader, Iterator[pl.DataFrame]]:
    """Slices of `size` rows, and what reads them in another process.

    A process can enter a zipped pack, a compressed tar or a Parquet row group only at its start,
    so every worker would unpack all of it. Those are read here, as the slices are taken.
    """
    slices = rows.iter_slices(size)
    if not _share_streams(rows, size):
        return reader, slices
    read = (
        part.with_columns(data=pl.Series(reader.read(part), dtype=pl.Binary)) for part in slices
    )
    return Enclosed(), read


def _share_streams(rows: pl.DataFrame, size: int) -> bool:
    if "row_in_group" in rows:
        return (rows["row_in_group"] > 2 * size).any()
    return "codec" in rows and (rows["codec"].is_not_null() & rows["offset"].is_not_null()).any()
