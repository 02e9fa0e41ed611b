"""Labels that lie beside the images: a metadata table, or a JSON file for each image."""

import json
import posixpath
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from curation.errors import InputError, NoHeaderError
from curation.progress import counted, log
from curation.sources import listing
from curation.sources.delimited import Columns
from curation.sources.listing import keep_apart, known_only
from curation.sources.parquet import open_parquet, read_columns
from curation.sources.rows import COLUMNS, check_identities, parse_list, record_cells
from curation.sources.tree import File, Tree, is_loose

MAX_JSON_BYTES = 1 << 20
TRIED_FIRST = 20
"""So many JSON files must show what is needed before all of them are read."""

_TABLE = r"(?i)(^|/)(metadata|labels)\.(csv|tsv|jsonl|parquet)$"
# Beside an image, `id` is the sample's own number.
_COLUMNS = COLUMNS | {"identity": (*listing.IDENTITY_NAMES, "cls", "class_id")}
_LABELS = ("identity", "ethnicity", "gender")
_IN_JSON = {name: _COLUMNS[name] for name in _LABELS}


def labels_beside(tree: Tree, files: pl.DataFrame, where: str) -> tuple[pl.DataFrame, str] | None:
    """Each image's `identity`, `ethnicity` and `gender`, and the name of what gives them."""
    paths = files.filter(pl.col("kind") == "image").select("path")
    try:
        if parts := _tables(tree, files, _COLUMNS, _LABELS[1:]):
            rows, origin = keep_apart(pl.concat(parts.values()), pl.col("folder")), min(parts)
        elif (found := _from_json(tree, files, paths, _IN_JSON, ["identity"])) is not None:
            rows = found.with_columns(known_only(found["identity"]))
            origin = "the JSON files beside the images"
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


def attributes_beside(tree: Tree, files: pl.DataFrame, attributes: Columns) -> list[pl.Series]:
    """Those that are given, for each image. Something else may give its identity."""
    paths = files.filter(pl.col("kind") == "image").select("path")
    columns = {"path": _COLUMNS["path"], **attributes}
    parts = list(_tables(tree, files, columns, attributes).values())
    if (found := _from_json(tree, files, paths, attributes, attributes)) is not None:
        parts.append(found)
    if not parts:
        return []
    rows = pl.concat(each.select(_tidy(pl.col("path")), *attributes) for each in parts)
    rows = rows.group_by("path").agg(pl.all().drop_nulls().first())
    labels = paths.select(_tidy(pl.col("path"))).join(rows, "path", "left", maintain_order="left")
    return labels.drop("path").get_columns()


def _tidy(path: pl.Expr) -> pl.Expr:
    return path.str.normalize("NFC")


def _tables(
    tree: Tree, files: pl.DataFrame, columns: Columns, optional: Collection[str]
) -> dict[str, pl.DataFrame]:
    tables = files.filter(pl.col("path").str.contains(_TABLE)).to_dicts()
    found = {file["path"]: _table(tree, file, columns, optional) for file in tables}
    return {path: rows for path, rows in found.items() if rows is not None}


def _table(
    tree: Tree, file: File, columns: Columns, optional: Collection[str]
) -> pl.DataFrame | None:
    """Its rows, with paths from the top of the set. None if it is about something else."""
    name = tree.name(file)
    try:
        if not file["path"].lower().endswith(".parquet"):
            rows = parse_list(tree.text(file), name, columns, optional) if file["size"] else None
        elif is_loose(file):
            with open_parquet(tree.disk, file["path"]) as table:
                rows = read_columns(table, name, columns, optional)
        else:
            rows = None
    except NoHeaderError:
        return None
    if rows is None:
        return None
    rows, folder = rows.drop_nulls("path"), posixpath.dirname(file["path"])
    rows = check_identities(rows, name) if "identity" in columns else rows
    top = f"{tree.disk.root}/"
    paths = [
        posixpath.normpath(posixpath.join(folder, path.replace("\\", "/"))).removeprefix(top)
        for path in rows["path"]
    ]
    return rows.with_columns(path=pl.Series(paths, dtype=pl.String), folder=pl.lit(folder))


def _from_json(
    tree: Tree, files: pl.DataFrame, paths: pl.DataFrame, wanted: Columns, needed: Collection[str]
) -> pl.DataFrame | None:
    """None unless the first files give one of the `needed` columns."""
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
    first = _read_json(tree, paired.head(TRIED_FIRST), {name: wanted[name] for name in needed})
    if not any(map(any, first)):
        return None
    blocks = counted(paired.iter_slices(2048), "read labels", paired.height)
    cells = [each for block in blocks for each in _read_json(tree, block, wanted)]
    rows = pl.DataFrame(cells, dict.fromkeys(wanted, pl.String), orient="row")
    return rows.with_columns(path=paired["image"])


def _read_json(tree: Tree, notes: pl.DataFrame, wanted: Columns) -> Iterator[list[str | None]]:
    for file, data in zip(notes.iter_rows(named=True), tree.read(notes), strict=True):
        record: Any = None
        with suppress(ValueError, RecursionError):
            record = json.loads(data or b"")
        yield record_cells(record if isinstance(record, dict) else {}, wanted, tree.name(file))
