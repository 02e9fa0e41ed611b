"""Embedding tables: Parquet with `identity`, `embedding` and perhaps `key`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, NonNegativeInt

from curation.arrays import Floats, Rows
from curation.errors import InputError
from curation.files.atomic import replacing
from curation.files.hashing import fingerprint
from curation.sources.delimited import Columns
from curation.sources.embeddings import (
    BATCH_VALUES,
    COLUMNS,
    EmbeddingTable,
    check_width,
    refuse_rows,
    unit_rows,
)
from curation.sources.listing import known_only
from curation.sources.parquet import open_parquet, read_attributes, read_names
from curation.sources.storage import Disk
from curation.sources.tree import reading

METADATA_KEY = b"face_curation"
GROUP_VALUES = 1 << 23


class _Metadata(BaseModel, extra="allow"):
    content: str = ""
    failed: NonNegativeInt = 0
    runtimes: list[dict[str, Any]] = []


@dataclass(frozen=True)
class _ParquetPart:
    disk: Disk
    name: str
    width: int
    alone: bool
    attributes: Columns

    @property
    def where(self) -> str:
        return self.disk.path(self.name)

    def batches(self) -> Iterator[Floats]:
        with reading(self.disk.root), open_parquet(self.disk, self.name) as file:
            first = 0
            size = BATCH_VALUES // self.width
            for batch in file.iter_batches(size, columns=["embedding"], use_threads=False):
                yield _vectors(batch.column(0), self.width, self.where, first)
                first += len(batch)
            if first != file.metadata.num_rows:
                raise pa.ArrowInvalid("its row counts disagree")

    def items(self) -> pl.DataFrame:
        with reading(self.disk.root), open_parquet(self.disk, self.name) as file:
            schema = file.schema_arrow
            names = {n: read_names(file, n, self.where) for n in COLUMNS if n in schema.names}
            # Where `curate embed` wrote the table, a folder may really be called `unknown`.
            if "identity" in names and not _metadata(file, self.where):
                names["identity"] = known_only(names["identity"])
            if "key" not in names:
                rows = sum(
                    map(len, file.iter_batches(1024, columns=schema.names[:1], use_threads=False))
                )
                prefix = "" if self.alone else f"{self.name}/"
                names["key"] = prefix + pl.int_range(rows, eager=True).cast(pl.String)
                if rows != file.metadata.num_rows:
                    raise pa.ArrowInvalid("its row counts disagree")
            measures = [
                f.name for f in schema if f.name.startswith("quality_") and f.type == pa.float32()
            ]
            measured = pl.DataFrame(file.read(measures)).get_columns() if measures else []
            attributes = read_attributes(file, self.attributes, self.where)
        return pl.DataFrame(names).hstack([*measured, *attributes])


def open_table(
    disk: Disk, parts: dict[str, int], attributes: Columns, *, reference: bool
) -> EmbeddingTable:
    """Check that the parts, given with their stamps, form one table."""
    filled: list[str] = []
    rows, width = 0, 0
    metadata: dict[str, Any] = {}
    described = []
    for part in parts:
        where = disk.path(part)
        with open_parquet(disk, part) as file:
            described.append(own := _metadata(file, where))
            if not file.metadata.num_rows:
                continue
            _check_schema(file.schema_arrow, where, reference=reference)
            own_width = _width(file, where)
            rows += file.metadata.num_rows
        if not filled:
            width, metadata = own_width, own
        elif (own_width, own.get("model_fingerprint")) != (
            width,
            metadata.get("model_fingerprint"),
        ):
            raise InputError(
                f"{where} ({_model(own, own_width)}) and {disk.path(filled[0])} "
                f"({_model(metadata, width)}) come from different models, so they cannot be parts "
                "of one table. Embed both with one model."
            )
        filled.append(part)
    if not filled:
        raise InputError(f"{disk.path(next(iter(parts)))} has no rows. Give a table that has some.")
    metadata = metadata | _totals(described)
    own_parts = tuple(
        _ParquetPart(disk, name, width, len(parts) == 1, attributes) for name in filled
    )
    return EmbeddingTable(own_parts, reference, fingerprint(parts), width, rows, metadata)


def _totals(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """What holds for the whole table, whatever the order of its parts."""
    # The pieces of a table that was cut up all repeat its count.
    failed = {part.get("content", n): part.get("failed", 0) for n, part in enumerate(parts)}
    runtimes = {fingerprint(each): each for part in parts for each in part.get("runtimes", [])}
    totals = {
        "content": fingerprint(sorted(part.get("content", "") for part in parts)),
        "failed": sum(failed.values()),
        "runtimes": [runtimes[name] for name in sorted(runtimes)],
    }
    return {key: total for key, total in totals.items() if any(key in part for part in parts)}


def write_table(path: Path, items: pl.DataFrame, vectors: Rows, metadata: dict[str, Any]) -> None:
    """Write `items` with an `embedding` column, a row group at a time, for its owner alone."""
    width = vectors.shape[1]
    text = items.to_arrow(compat_level=pl.CompatLevel.oldest())
    schema = text.schema.append(pa.field("embedding", pa.list_(pa.float32())))
    schema = schema.with_metadata({METADATA_KEY: json.dumps(metadata)})
    step = GROUP_VALUES // max(width, 1)
    # Embeddings do not compress, and trying doubles the time to write them.
    options = {"compression": dict.fromkeys(items.columns, "zstd"), "use_dictionary": items.columns}
    with replacing(path) as scratch, pq.ParquetWriter(scratch, schema, **options) as writer:
        for start in range(0, items.height, step):
            values = np.asarray(vectors[start : start + step], np.float32).ravel()
            ends = np.arange(0, len(values) + 1, width, dtype=np.int32)
            columns = [*text.slice(start, step).columns, pa.ListArray.from_arrays(ends, values)]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))


def _check_schema(schema: pa.Schema, where: str, *, reference: bool) -> None:
    for name in ("embedding",) if reference else ("identity", "embedding"):
        if schema.names.count(name) != 1:
            raise InputError(
                f"{where} needs one column called '{name}', and has {', '.join(schema.names)}. "
                "An embedding table has the columns identity and embedding."
            )
    found = schema.field("embedding").type
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    if not (isinstance(found, lists) and pa.types.is_floating(found.value_type)):
        raise InputError(f"The embeddings in {where} are {found}. Write each as a list of floats.")


def _width(file: pq.ParquetFile, where: str) -> int:
    first = next(file.iter_batches(1, columns=["embedding"], use_threads=False), None)
    return check_width(len(first.column(0)[0].as_py() or ()) if first else 0, where)


def _metadata(file: pq.ParquetFile, where: str) -> dict[str, Any]:
    try:
        text = (file.metadata.metadata or {}).get(METADATA_KEY, "{}")
        return _Metadata.model_validate_json(text).model_dump(exclude_unset=True)
    except ValueError as error:
        raise InputError(
            f"The {METADATA_KEY.decode()} metadata of {where} is not as `curate embed` writes it. "
            "Write the table again."
        ) from error


def _model(metadata: dict[str, Any], width: int) -> str:
    return f"model {metadata.get('model_fingerprint', 'not named')}, {width} values"


def _vectors(column: pa.Array, width: int, where: str, first: int) -> Floats:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    refuse_rows(lengths == 0, where, first, "no embedding")
    odd = lengths != width
    ragged = f"{lengths[odd.argmax()]} values where row 0 has {width}, so the table is ragged"
    refuse_rows(odd, where, first, ragged)
    return unit_rows(
        column.flatten().to_numpy(zero_copy_only=False).reshape(-1, width), where, first
    )
