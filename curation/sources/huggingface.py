"""Parquet files of images, as Hugging Face datasets are published."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from curation.errors import InputError
from curation.sources import listing
from curation.sources.delimited import Columns, find_column, heading
from curation.sources.filelist import list_rows
from curation.sources.listing import (
    Listing,
    Located,
    fields,
    keep_apart,
    known_only,
    make_listing,
    stamps_within,
)
from curation.sources.parquet import has_column, open_parquet, read_names
from curation.sources.rows import COLUMNS
from curation.sources.storage import Disk
from curation.sources.streams import DamagedError, Parking, check_ratio
from curation.sources.tree import Tree, reading

BATCH_ROWS = 64
MOST_PATH_ROW = 2048
"""Rows of more bytes than this are taken to hold their images, without a look."""
_LOCATOR = ("file", "row_group", "version", "row_in_group")


def image_column(schema: pa.Schema) -> str | None:
    """The path of the column that holds encoded images."""
    found: list[tuple[bool, bool, int, str]] = []
    for field in schema:
        nested = pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
        held = field.type["bytes"].type if nested else field.type
        if held in (pa.binary(), pa.large_binary(), pa.binary_view()):
            name = f"{field.name}.bytes" if nested else field.name
            found.append(
                (heading(field.name) not in ("image", "img"), not nested, len(found), name)
            )
    return min(found)[-1] if found else None


def parquet_kind(file: pq.ParquetFile, size: int, where: str) -> str:
    """Whether a file of `size` bytes holds embeddings, images, the paths of images or none."""
    if "embedding" in file.schema_arrow.names:
        return "table"
    if not (column := image_column(file.schema_arrow)):
        return "paths parquet" if _path_column(file) else "parquet"
    try:
        check_ratio(_unpacked_bytes(file), size)
    except DamagedError as error:
        raise InputError(f"Cannot read {where}: {error}. Fetch or write it again.") from error
    return "paths parquet" if _lacks_bytes(file, column) else "image parquet"


def _lacks_bytes(file: pq.ParquetFile, column: str) -> bool:
    """As what `Dataset.to_parquet` writes for a folder of images does."""
    if not _path_column(file) or _unpacked_bytes(file) > MOST_PATH_ROW * (
        file.metadata.num_rows + 1
    ):
        return False
    for batch in file.iter_batches(BATCH_ROWS, columns=[column], use_threads=False):
        return pa.Table.from_batches([batch]).flatten().column(0).null_count == len(batch)
    return False


def _path_column(file: pq.ParquetFile) -> str | None:
    if column := image_column(file.schema_arrow):
        path = column.removesuffix(".bytes") + ".path"
        return path if has_column(file, path) else None
    names = {heading(name): name for name in file.schema_arrow.names if has_column(file, name)}
    return next((names[word] for word in ("path", *COLUMNS["path"][:-1]) if word in names), None)


@dataclass
class _BatchCursor:
    batches: Iterator[pa.Array]
    position: int
    batch: pa.Array

    def image(self, row: int) -> bytes | None:
        while row >= self.position + len(self.batch):
            self.position += len(self.batch)
            self.batch = next(self.batches)
        data = self.batch[row - self.position].as_py()
        return data if len(data or b"") <= listing.MAX_IMAGE_BYTES else None


_parking: Parking[_BatchCursor] = Parking(room=8)


@dataclass(frozen=True)
class ParquetReader:
    """Parquet is entered only at the start of a row group, so readers resume where one stopped."""

    disk: Disk

    def read(self, rows: Located) -> list[bytes | None]:
        found: list[bytes | None] = [None] * len(rows)
        groups: dict[tuple[str, int, int], list[tuple[int, int]]] = defaultdict(list)
        for place, (name, group, version, row) in enumerate(fields(rows, *_LOCATOR)):
            groups[name, group, version].append((row, place))
        with reading(self.disk.root):
            for stream, wanted in groups.items():
                cursor = _parking.take(stream, 0, min(wanted)[0])
                cursor = cursor or _BatchCursor(self._batches(*stream[:2]), 0, pa.nulls(0))
                with suppress(StopIteration):  # The file has shrunk since it was listed.
                    for row, place in sorted(wanted):
                        found[place] = cursor.image(row)
                    _parking.park(stream, cursor)
        return found

    def _batches(self, name: str, group: int) -> Iterator[pa.Array]:
        with open_parquet(self.disk, name) as file:
            column = [image_column(file.schema_arrow)]
            for batch in file.iter_batches(BATCH_ROWS, [group], column, use_threads=False):
                yield pa.Table.from_batches([batch]).flatten().column(0)


def list_parquet(
    disk: Disk, parts: dict[str, int], attributes: Columns, *, reference: bool
) -> Listing:
    """List the images in the parts, which are given with their stamps."""
    shards = []
    for name, stamp in parts.items():
        with open_parquet(disk, name) as file:
            shard = _shard(file, disk.path(name), attributes, reference=reference)
        places = pl.int_range(shard.height, eager=True)
        shards.append(
            shard.with_columns(
                stamps_within(stamp, places),
                key=pl.format("{}/{}", pl.lit(name), places),
                file=pl.lit(name),
                version=pl.lit(stamp, pl.UInt64),
                folder=pl.lit(posixpath.dirname(name)),
            )
        )
    items = keep_apart(pl.concat(shards), pl.col("folder"))
    # Stored paths are often bare file names, which repeat from one identity to the next.
    for keys in items.select("path", within=pl.format("{}/{}", "identity", "path")):
        if keys.drop_nulls().n_unique() == items.height:
            items = items.with_columns(key=keys)
            break
    return make_listing("parquet", items.drop("path", "folder"), ParquetReader(disk))


def list_parquet_paths(
    tree: Tree, names: Sequence[str], attributes: Columns, *, reference: bool
) -> Listing:
    """The files that the parts name. Paths are relative to their part's folder, or absolute."""
    shards = []
    for name in names:
        with open_parquet(tree.disk, name) as file:
            shard = _shard(file, tree.disk.path(name), attributes, reference=reference)
        folder = posixpath.dirname(name)
        paths = [path and posixpath.join(folder, path) for path in shard["path"]]
        shards.append(
            shard.select("identity", "ethnicity", "gender", *attributes).with_columns(
                line=pl.int_range(pl.len()),
                path=pl.Series(paths, dtype=pl.String),
                folder=pl.lit(folder),
            )
        )
    rows = keep_apart(pl.concat(shards), pl.col("folder")).drop("folder")
    where = f"{tree.disk.path(names[0])}, which holds paths and no image bytes,"
    return list_rows("list", tree, rows, where, reference=reference)


def _shard(
    file: pq.ParquetFile, where: str, attributes: Columns, *, reference: bool
) -> pl.DataFrame:
    schema, rows = file.schema_arrow, file.metadata.num_rows
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    if sum(sizes) != rows or min(sizes, default=0) < 0:
        raise pa.ArrowInvalid("its row counts disagree")
    headings = [heading(name) for name in schema.names]

    def column(key: str, others: Sequence[str]) -> pl.Series:
        place = find_column(headings, key, others, where)
        if place is None:
            return pl.repeat(None, rows, dtype=pl.String, eager=True).alias(key)
        name = schema.names[place]
        values = read_names(file, name, where, key)
        if classes := _class_names(schema, name):
            return values.replace_strict(classes, default=None).alias(key)
        if key in attributes:
            return values
        # Numbers without names would pass for groups, and -1 is the label of the unlabelled.
        numbers = r"^-1$" if key == "identity" else r"^-?\d+$"
        return values.set(values.str.contains(numbers).fill_null(False), None).alias(key)

    identity = known_only(column("identity", listing.IDENTITY_NAMES))
    if identity.null_count() and not reference:
        raise InputError(
            f"{where}: row {identity.is_null().arg_true()[0]} has no identity. Its columns are "
            f"{', '.join(schema.names)}. Give every image one in a column called identity or label."
        )
    path = _path_column(file)
    groups = pl.DataFrame({"row_group": np.repeat(np.arange(len(sizes)), sizes)})
    return groups.with_columns(
        identity,
        column("ethnicity", listing.ETHNICITY_NAMES),
        column("gender", listing.GENDER_NAMES),
        *(column(*each) for each in attributes.items()),
        path=read_names(file, path, where) if path else pl.lit(None, pl.String),
        row_in_group=pl.int_range(pl.len()).over("row_group"),
    )


def _unpacked_bytes(file: pq.ParquetFile) -> int:
    # Not column by column: Arrow aborts the process on a column's damaged description.
    return sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))


def _class_names(schema: pa.Schema, column: str) -> dict[str, str]:
    """A ClassLabel's names by number, unless two classes share one."""
    with suppress(ValueError, LookupError, TypeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        names = [str(name) for name in features[column]["names"]]
        if len(set(names)) == len(names):
            return {str(number): name for number, name in enumerate(names)}
    return {}
