"""Embedding tables: Parquet with `identity`, `key` and `embedding`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, NonNegativeInt

from curation.arrays import Floats, Rows, unit
from curation.errors import InputError
from curation.files.atomic import replacing
from curation.files.guard import Footprint
from curation.files.hashing import fingerprint
from curation.sources.listing import as_reference, tidy_labels
from curation.sources.parquet import open_parquet, read_names
from curation.sources.storage import Disk
from curation.sources.tree import reading

METADATA_KEY = b"face_curation"
MAX_WIDTH = 16_384
BATCH_VALUES = 1 << 20
GROUP_VALUES = 1 << 23
_COLUMNS = ("identity", "key", "ethnicity", "gender", "content_hash")


class _Metadata(BaseModel, extra="allow"):
    content: str = ""
    failed: NonNegativeInt = 0
    runtimes: list[dict[str, Any]] = []


@dataclass(frozen=True)
class EmbeddingTable:
    """One table, in one file or in parts.

    Attributes:
        stamp: Changes whenever the files may have.
        metadata: What `write_table` was given, over all parts. Empty for other tools' tables.
    """

    kind: ClassVar[str] = "embeddings"
    disk: Disk
    parts: tuple[str, ...]
    reference: bool
    stamp: str
    width: int
    rows: int
    metadata: dict[str, Any]
    footprint: Footprint = field(default_factory=Footprint)

    def items(self) -> pl.DataFrame:
        """Each row's `identity`, `key`, `ethnicity`, `gender` and `content_hash`."""
        items = pl.concat([self._items_of(part) for part in self.parts], how="diagonal")
        if items["key"].n_unique() < items.height:
            row = (~items["key"].is_first_distinct()).arg_true()[0]
            which = "an earlier key" if self.reference else f"the key '{items['key'][row]}'"
            where = self.disk.path(self.parts[0]) if len(self.parts) == 1 else self.disk.root
            raise InputError(
                f"{where}: row {row} repeats {which}. Remove the repeated rows, or give each "
                "image a key of its own, such as its path."
            )
        if self.reference:
            return as_reference(items)
        return tidy_labels(items)

    def batches(self) -> Iterator[Floats]:
        """The embeddings as unit rows, in the order of `items`, a few megabytes at a time."""
        for part in self.parts:
            with reading(self.disk.root), open_parquet(self.disk, part) as file:
                first = 0
                size = BATCH_VALUES // self.width
                for batch in file.iter_batches(size, columns=["embedding"], use_threads=False):
                    yield _vectors(batch.column(0), self.width, self.disk.path(part), first)
                    first += len(batch)
                if first != file.metadata.num_rows:
                    raise pa.ArrowInvalid("its row counts disagree")

    def _items_of(self, part: str) -> pl.DataFrame:
        where = self.disk.path(part)
        with reading(self.disk.root), open_parquet(self.disk, part) as file:
            present = [name for name in _COLUMNS if name in file.schema_arrow.names]
            table = pl.DataFrame([read_names(file, name, where) for name in present])
            measures = [
                f.name
                for f in file.schema_arrow
                if f.name.startswith("quality_") and f.type == pa.float32()
            ]
            measured = pl.DataFrame(file.read(measures)).get_columns() if measures else []
        items = table.select(
            pl.col(name) if name in present else pl.lit(None, pl.String).alias(name)
            for name in _COLUMNS
        )
        for name in ("key",) if self.reference else ("identity", "key"):
            if items[name].null_count():
                row = items[name].is_null().arg_true()[0]
                raise InputError(f"{where}: row {row} has no {name}. Fill it in or remove the row.")
        return items.hstack(measured)


def open_table(disk: Disk, parts: dict[str, int], *, reference: bool) -> EmbeddingTable:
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
    return EmbeddingTable(disk, tuple(filled), reference, fingerprint(parts), width, rows, metadata)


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
    for name in ("key", "embedding") if reference else ("identity", "key", "embedding"):
        if schema.names.count(name) != 1:
            raise InputError(
                f"{where} needs one column called '{name}', and has {', '.join(schema.names)}. "
                "An embedding table has the columns identity, key and embedding."
            )
    found = schema.field("embedding").type
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    if not (isinstance(found, lists) and pa.types.is_floating(found.value_type)):
        raise InputError(f"The embeddings in {where} are {found}. Write each as a list of floats.")


def _width(file: pq.ParquetFile, where: str) -> int:
    first = next(file.iter_batches(1, columns=["embedding"], use_threads=False), None)
    width = len(first.column(0)[0].as_py() or ()) if first else 0
    if not 0 < width <= MAX_WIDTH:
        raise InputError(
            f"{where}: row 0 has an embedding of {width} values, outside 1 to {MAX_WIDTH:,}. "
            "Remove the row or embed its image again."
        )
    return width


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
    def refuse(bad: Any, cause: str) -> None:
        if bad.any():
            raise InputError(
                f"{where}: row {first + int(bad.argmax())} has {cause}. "
                "Remove the row or embed its image again."
            )

    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    refuse(lengths == 0, "no embedding")
    odd = lengths != width
    refuse(odd, f"{lengths[odd.argmax()]} values where row 0 has {width}, so the table is ragged")
    values = column.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
    with np.errstate(all="ignore"):
        single = values.astype(np.float32, copy=False)
        squares = np.einsum("nd,nd->n", single, single)
    if ((squares > 1e-20) & (squares < 1e20)).all():
        return unit(single)
    refuse(~np.isfinite(values).all(axis=1), "NaN, null or infinity in its embedding")
    largest = np.abs(values).max(axis=1, keepdims=True).astype(np.float64)
    refuse(largest == 0, "an embedding of zeros")
    # A power of two rescales exactly, so the other rows come out as they would in any batch.
    return unit(np.ldexp(values.astype(np.float64), -np.frexp(largest)[1]).astype(np.float32))
