"""Labels that lie beside the images: a metadata table, or a JSON file for each image."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from curation.errors import InputError, NoHeaderError
from curation.progress import counted, log
from curation.sources import listing
from curation.sources.listing import keep_apart, known_only
from curation.sources.parquet import open_parquet, read_columns
from curation.sources.rows import COLUMNS, check_identities, parse_list, record_cells
from curation.sources.tree import File, Tree, is_loose

MAX_JSON_BYTES = 1 << 20
TRIED_FIRST = 20
"""So many JSON files must show an identity before all of them are read."""

_TABLE = r"(?i)(^|/)(metadata|labels)\.(csv|tsv|jsonl|parquet)$"
# Beside an image, `id` is the sample's own number.
_COLUMNS = COLUMNS | {"identity": (*listing.IDENTITY_NAMES, "cls", "class_id")}
_LABELS = ("identity", "ethnicity", "gender")


def labels_beside(tree: Tree, files: pl.DataFrame, where: str) -> tuple[pl.DataFrame, str] | None:
    """Each image's `identity`, `ethnicity` and `gender`, and the name of what gives them."""
    paths = files.filter(pl.col("kind") == "image").select("path")
    tables = files.filter(pl.col("path").str.contains(_TABLE)).to_dicts()
    try:
        parts = {file["path"]: rows for file in tables if (rows := _table(tree, file)) is not None}
        if parts:
            rows, origin = keep_apart(pl.concat(parts.values()), pl.col("folder")), min(parts)
        elif (found := _from_json(tree, files, paths)) is not None:
            rows, origin = found, "the JSON files beside the images"
        else:
            return None
    except InputError as error:
        raise InputError(f"{error} To go by folders instead, set --identity-depth.") from error
    rows = rows.select(_tidy(pl.col("path")), *_LABELS).drop_nulls("identity")
    rows = rows.unique(["path", "identity"], keep="first", maintain_order=True)
    for path in rows.filter(pl.col("path").is_duplicated())["path"].head(1):
        raise InputError(f"{origin} in {where} gives {path} two identities. Keep one.")
    labels = paths.select(_tidy(pl.col("path"))).join(rows, "path", "left", maintain_order="left")
    if labels["identity"].is_null().all():
        log.warning(f"{origin} in {where} gives none of its images an identity, and is not used.")
        return None
    # Numbers without names would pass for groups.
    named = (pl.when(~pl.col(n).str.contains(r"^-?\d+$")).then(pl.col(n)) for n in _LABELS[1:])
    return labels.select("identity", *named), origin


def _tidy(path: pl.Expr) -> pl.Expr:
    return path.str.normalize("NFC")


def _table(tree: Tree, file: File) -> pl.DataFrame | None:
    """Its rows, with paths from the top of the set. None if it is about something else."""
    name, optional = tree.name(file), _LABELS[1:]
    try:
        if not file["path"].lower().endswith(".parquet"):
            rows = parse_list(tree.text(file), name, _COLUMNS, optional) if file["size"] else None
        elif is_loose(file):
            with open_parquet(tree.disk, file["path"]) as table:
                rows = read_columns(table, name, _COLUMNS, optional)
        else:
            rows = None
    except NoHeaderError:
        return None
    if rows is None:
        return None
    rows, folder = check_identities(rows.drop_nulls("path"), name), posixpath.dirname(file["path"])
    top = f"{tree.disk.root}/"
    paths = [
        posixpath.normpath(posixpath.join(folder, path.replace("\\", "/"))).removeprefix(top)
        for path in rows["path"]
    ]
    return rows.with_columns(path=pl.Series(paths, dtype=pl.String), folder=pl.lit(folder))


def _from_json(tree: Tree, files: pl.DataFrame, paths: pl.DataFrame) -> pl.DataFrame | None:
    path = pl.col("path")
    notes = files.filter(path.str.to_lowercase().str.ends_with(".json"))
    notes = notes.filter(pl.col("size") <= MAX_JSON_BYTES).with_columns(stem=path.str.head(-5))
    if 2 * notes.height <= paths.height:
        return None
    # Beside `7.left.jpg` may lie `7.left.jpg.json`, `7.left.json` or, in a WebDataset, `7.json`.
    stems = (path, path.str.replace(r"\.[^./]*$", ""), path.str.replace(r"\.[^/]*$", ""))
    known = notes["stem"].implode()
    stem = pl.coalesce(pl.when(each.is_in(known)).then(each) for each in stems)
    paired = notes.join(paths.select(image=path, stem=stem), "stem", maintain_order="left")
    if not any(cells[0] for cells in _read_json(tree, paired.head(TRIED_FIRST))):
        return None
    blocks = counted(paired.iter_slices(2048), "read labels", paired.height)
    cells = [each for block in blocks for each in _read_json(tree, block)]
    rows = pl.DataFrame(cells, dict.fromkeys(_LABELS, pl.String), orient="row")
    return rows.with_columns(known_only(rows["identity"]), path=paired["image"])


def _read_json(tree: Tree, notes: pl.DataFrame) -> Iterator[list[str | None]]:
    wanted = {name: _COLUMNS[name] for name in _LABELS}
    for file, data in zip(notes.iter_rows(named=True), tree.read(notes), strict=True):
        record: Any = None
        with suppress(ValueError, RecursionError):
            record = json.loads(data or b"")
        yield record_cells(record if isinstance(record, dict) else {}, wanted, tree.name(file))
