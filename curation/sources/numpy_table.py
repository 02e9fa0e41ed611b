"""Embeddings in NumPy files: a file for each image, matrices, or arrays named as a table's columns.

An .npz file is a zip of .npy files, and is read as one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import polars as pl
import pyarrow as pa

from curation.arrays import Floats
from curation.errors import InputError, NoIdentitiesError
from curation.files.hashing import content_hash, fingerprint
from curation.sources import listing, npy
from curation.sources.delimited import Columns, find_column, heading
from curation.sources.embeddings import (
    BATCH_VALUES,
    EmbeddingTable,
    TablePart,
    check_width,
    unit_rows,
)
from curation.sources.layout import with_identities
from curation.sources.listing import known_only
from curation.sources.parquet import as_names
from curation.sources.streams import DamagedError
from curation.sources.tree import File, Tree, reading

_ARRAYS = {
    "embedding": ("embeddings", "features", "vectors"),
    "identity": ("identities", "labels", "subjects", "ids", *listing.IDENTITY_NAMES),
    "key": ("keys", "paths", "files", "filenames", "path"),
    "ethnicity": listing.ETHNICITY_NAMES,
    "gender": listing.GENDER_NAMES,
}
_ADVICE = "Save them with numpy.savez(file, embedding=matrix, identity=names)."


@dataclass(frozen=True)
class _Matrix:
    tree: Tree
    file: File
    header: npy.Header
    names: pl.DataFrame

    @property
    def where(self) -> str:
        return self.tree.name(self.file)

    def items(self) -> pl.DataFrame:
        return self.names

    def batches(self) -> Iterator[Floats]:
        count = BATCH_VALUES // self.header.shape[-1]
        with reading(self.tree.disk.root):
            for n, rows in enumerate(npy.read_rows(self.tree, self.file, self.header, count)):
                yield unit_rows(rows, self.where, n * count)


@dataclass(frozen=True)
class _VectorFiles:
    tree: Tree
    files: pl.DataFrame
    where: str
    width: int

    def items(self) -> pl.DataFrame:
        return self.files.select("identity", "key", "ethnicity", "gender")

    def batches(self) -> Iterator[Floats]:
        for block in self.files.with_columns(path="key").iter_slices(BATCH_VALUES // self.width):
            read = zip(block.iter_rows(named=True), self.tree.read(block), strict=True)
            yield np.concatenate([self._vector(file, data) for file, data in read])

    def _vector(self, file: File, data: bytes | None) -> Floats:
        values, where = npy.read_whole(self.tree, file, data), self.tree.name(file)
        if values.dtype.kind != "f" or values.shape not in ((self.width,), (1, self.width)):
            raise InputError(
                f"{where} holds {values.dtype} values of shape {values.shape}, where the first "
                f"file has one vector of {self.width} floats. Remove it or embed its image again."
            )
        return unit_rows(values.reshape(1, -1), where, 0)


def open_arrays(
    tree: Tree,
    files: pl.DataFrame,
    where: str,
    attributes: Columns,
    *,
    reference: bool,
    depth: int | None,
) -> EmbeddingTable:
    stamp = fingerprint(content_hash(files["stamp"].to_numpy().tobytes()), files["path"].to_list())
    stems = files["path"].str.extract(r"([^/]*?)(?:\.\w+)?$").str.to_lowercase()
    parts: list[TablePart]
    if stems.is_in(["identity", "key", *_ARRAYS["identity"], *_ARRAYS["key"]]).any():
        folders = files.group_by(pl.col("path").str.replace("[^/]*$", ""), maintain_order=True)
        tables = {folder: arrays.to_dicts() for (folder,), arrays in folders}
        matrices = [_named(tree, tables[f], f, where, attributes) for f in tables]
    else:
        first = _vectors_header(tree, files.row(0, named=True))
        if first.rows == 1 and not _varied(files):
            width = check_width(first.shape[-1], where)
            named = with_identities(files, where, reference=reference, depth=depth)
            parts = [_VectorFiles(tree, named, where, width)]
            return EmbeddingTable(tuple(parts), reference, stamp, width, files.height)
        if files.height == 1 and not reference:
            raise NoIdentitiesError(f"{where} holds vectors, but no identities. {_ADVICE}")
        matrices = [_unnamed(tree, file, reference) for file in files.iter_rows(named=True)]
    width = check_width(matrices[0].header.shape[-1], matrices[0].where)
    for matrix in matrices:
        if matrix.header.shape[-1] != width:
            raise InputError(
                f"{matrix.where} has {matrix.header.shape[-1]} values in a row, and "
                f"{matrices[0].where} has {width}. Embed both with one model."
            )
    if not (rows := sum(matrix.header.rows for matrix in matrices)):
        raise InputError(f"{where} has no rows. Give a table that has some.")
    return EmbeddingTable(tuple(matrices), reference, stamp, width, rows)


def _varied(files: pl.DataFrame) -> bool:
    """Whether the sizes show that files hold different numbers of vectors."""
    return (files["size"] > files["size"][0] + 128).mean() > 0.5


def _vectors_header(tree: Tree, file: File) -> npy.Header:
    if not (header := npy.read_header(tree, file)).holds_vectors:
        raise InputError(
            f"{tree.name(file)} holds {header.dtype} values of shape {header.shape}, which are not "
            f"embeddings: those are floats, with a row for each image. {_ADVICE}"
        )
    return header


def _keys(prefix: str, rows: int) -> pl.DataFrame:
    return pl.select(key=pl.format("{}{}", pl.lit(prefix), pl.int_range(rows)))


def _unnamed(tree: Tree, file: File, reference: bool) -> _Matrix:
    """A source's file is one identity. In a reference that could hide people, so a row is one."""
    header, name = _vectors_header(tree, file), file["path"].removesuffix(".npy")
    identity = pl.lit(None if reference else name, pl.String)
    return _Matrix(
        tree, file, header, _keys(f"{name}/", header.rows).with_columns(identity=identity)
    )


def _named(tree: Tree, arrays: list[File], folder: str, where: str, attributes: Columns) -> _Matrix:
    headings = [heading(PurePosixPath(file["path"]).stem) for file in arrays]
    wanted = {**_ARRAYS, **attributes}
    places = {name: find_column(headings, name, wanted[name], where) for name in wanted}
    found = {name: arrays[place] for name, place in places.items() if place is not None}
    rest = [file for file in arrays if file not in found.values()]
    if "embedding" not in found and len(rest) != 1:
        raise InputError(f"None of the arrays in {where} is called embedding. {_ADVICE}")
    file = found.pop("embedding", None) or rest[0]
    header, columns = _vectors_header(tree, file), []
    for name, array in found.items():
        if (values := npy.read_whole(tree, array)).size != header.rows:
            raise InputError(
                f"{tree.name(array)} has {values.size:,} values for {header.rows:,} embeddings. "
                "Give one for each row."
            )
        with tree.checking(array):
            columns.append(as_names(_as_arrow(values.ravel()), name, tree.name(array)))
    names = _keys(folder, header.rows).with_columns(columns)
    if "identity" in names:
        names = names.with_columns(known_only(names["identity"]))
    return _Matrix(tree, file, header, names)


def _as_arrow(values: np.ndarray) -> pa.Array:
    try:
        return pa.array(values.astype(values.dtype.newbyteorder("=")))
    except (pa.ArrowException, UnicodeError) as error:
        raise DamagedError("its values cannot serve as names") from error
