"""Tables and arrays that a program holds, saved as files so that a run can be checked later."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from curation.config.settings import TABLES_FOLDER
from curation.errors import InputError
from curation.files.atomic import private_folder, replacing
from curation.files.hashing import file_hash
from curation.sources.delimited import find_column, heading
from curation.sources.rows import COLUMNS


def is_in_memory(given: object) -> bool:
    if isinstance(given, tuple):
        return len(given) == 2 and hasattr(given[0], "__array__") and not is_in_memory(given[1])
    frame = hasattr(given, "collect_schema") or hasattr(given, "columns")
    return frame or isinstance(given, Mapping) or getattr(given, "ndim", 0) > 1


def save_table(given: Any, name: str, cache: Path) -> Path:
    """Write it once for its content, for its owner alone."""
    folder = private_folder(private_folder(cache) / TABLES_FOLDER)
    scratch = folder / f".{os.getpid()}-{id(given)}.parquet"
    try:
        with replacing(scratch) as file:
            pq.write_table(_as_table(given, name), file, compression="none", row_group_size=1 << 14)
        path = private_folder(folder / file_hash(scratch)) / f"{name}.parquet"
        return path if path.exists() else scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _as_table(given: Any, name: str) -> pa.Table:
    if isinstance(given, tuple):
        given = {"embedding": given[0], "identity": given[1]}
    elif isinstance(given, pl.LazyFrame):
        given = given.collect()
    elif not hasattr(given, "columns") and not isinstance(given, Mapping):
        given = {"embedding": given}
    try:
        if isinstance(given, Mapping):
            given = {column: _as_column(values) for column, values in given.items()}
        table = pa.table(given)
        if "embedding" in table.column_names:
            return table
        return _with_absolute_paths(table, name)
    except (pa.ArrowException, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The {name} cannot be read as a table ({error}). Give a table with the columns "
            "identity and embedding, or (vectors, identities) with a row of floats for each image."
        ) from error


def _as_column(values: Any) -> Any:
    if hasattr(values, "__array__") and not hasattr(values, "__arrow_c_stream__"):
        values = np.asarray(values)
    if getattr(values, "ndim", 1) != 2:
        return values
    return pa.FixedSizeListArray.from_arrays(np.ravel(values), values.shape[1])


def _with_absolute_paths(table: pa.Table, name: str) -> pa.Table:
    """A list of images, whose paths start at the working folder."""
    names = table.column_names
    place = find_column(list(map(heading, names)), "path", COLUMNS["path"][:-1], f"the {name}")
    if place is None:
        raise ValueError(f"its columns are {', '.join(names)}")
    paths = [path and str(Path(path).absolute()) for path in table[place].to_pylist()]
    return table.set_column(place, "path", pa.array(paths, pa.string()))
