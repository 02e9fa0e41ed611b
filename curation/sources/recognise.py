"""Recognising what kind of dataset a path holds."""

import os
from dataclasses import replace

import polars as pl

from curation.errors import InputError
from curation.files.guard import Footprint
from curation.progress import log, track
from curation.sources.archives import list_archive
from curation.sources.filelist import list_csv
from curation.sources.hsface import list_lmdb
from curation.sources.huggingface import image_column, list_parquet
from curation.sources.kinds import is_run
from curation.sources.layout import with_identities
from curation.sources.listing import MAX_IMAGE_BYTES, Listing, as_reference, make_listing
from curation.sources.locate import locate
from curation.sources.packs import list_packs, sidecars
from curation.sources.parquet import open_parquet
from curation.sources.parts import join_archives
from curation.sources.storage import MISSING
from curation.sources.table import EmbeddingTable, open_table
from curation.sources.tree import Tree, loose_files, reading
from curation.sources.webdataset import is_webdataset, list_webdataset

MAX_ILLUSTRATIONS = 5
"""So many loose pictures beside a packed set are taken to illustrate it."""

_KIND = pl.col("kind")
_PACKED = pl.col("part").is_not_null()
_FORMS = {
    "loose images": (_KIND == "image") & ~_PACKED,
    "archives of images": (_KIND == "image") & _PACKED,
    "RecordIO": _KIND == "recordio",
    "image Parquet": _KIND == "image parquet",
    "LMDB": _KIND == "lmdb",
}


def open_source(path: str, *, reference: bool = False) -> Listing | EmbeddingTable:
    """List a dataset without reading its images.

    Args:
        path: A folder, a file, a glob over the parts of one set, or an fsspec URL of any of them.
        reference: Real people. They need no identities and are given no labels.
    """
    path = str(path)
    with reading(path):
        try:
            found = _open(path, reference=reference)
        except PermissionError as error:
            raise InputError(
                f"Cannot read {error.filename or path}: permission is denied. "
                "Check its access rights, or the credentials for a URL."
            ) from error
    if isinstance(found, EmbeddingTable):
        return found
    if found.items.is_empty():
        raise InputError(f"{path} holds no images. Check the path.")
    if "size" in found.items and (large := (found.items["size"] > MAX_IMAGE_BYTES).sum()):
        log.warning(
            f"{path} has {large:,} images over the limit of {MAX_IMAGE_BYTES >> 20} MiB. "
            "They count as unreadable."
        )
    return replace(found, items=as_reference(found.items)) if reference else found


def footprint(path: str) -> Footprint:
    """Where a dataset lies that a command must spare, but does not need."""
    if "://" in path.removeprefix("file://"):
        return Footprint(path)
    try:
        return open_source(path, reference=True).footprint
    except InputError:
        return Footprint.of(path, [path])


def _open(path: str, *, reference: bool) -> Listing | EmbeddingTable:
    tree, files, lone, reached = _find(path)
    found: Listing | EmbeddingTable
    if lone and files["kind"][0] == "other":
        found = list_csv(tree, files.row(0, named=True), reference=reference)
        reached += map(os.fsdecode, found.items["file"])
    else:
        found = _recognise(tree, files, path, reference=reference)
    return replace(found, footprint=tree.disk.footprint(path, reached))


def _recognise(
    tree: Tree, files: pl.DataFrame, path: str, *, reference: bool
) -> Listing | EmbeddingTable:
    files = _with_members(tree, _with_parquet_kinds(tree, files))
    _refuse_unsupported(tree, files)
    forms = {name: files.filter(rule) for name, rule in _FORMS.items()}
    forms = {name: rows for name, rows in forms.items() if rows.height}
    tables = files.filter(_KIND == "table")
    # A table made from the images beside it is passed over. A much larger one is a set of its own.
    if list(forms) == ["loose images"] and _rows(tree, tables) > 2 * forms["loose images"].height:
        forms["embeddings"] = tables
    if not forms or (form := _choose(forms, path)) == "embeddings":
        return _open_table(tree, files, path, reference=reference)
    if form == "LMDB":
        return list_lmdb(tree, forms[form])
    if form == "image Parquet":
        return list_parquet(tree.disk, _stamps(forms[form]), reference=reference)

    files = files.filter(_FORMS[form] | (_KIND == "other"))
    if form != "RecordIO" and is_webdataset(files):
        return list_webdataset(tree, files, reference=reference)
    members = join_archives(files.filter(_PACKED), reference=reference)
    files = pl.concat([files.filter(~_PACKED), members]).drop("part")
    if form == "RecordIO":
        return list_packs(tree, files, reference=reference)
    images = with_identities(files.filter(_KIND == "image"), path, reference=reference)
    kind = "folder" if form == "loose images" else "tar" if images["crc"][0] is None else "zip"
    return make_listing(kind, images, tree)


def _find(path: str) -> tuple[Tree, pl.DataFrame, bool, list[str]]:
    """The files on disk, whether `path` names just one, and the names that lead to them all."""
    disk, names = locate(path)
    tree = Tree(disk)
    entries = disk.describe(filter(None, names))
    folders = [entry.name for entry in entries if entry.is_folder] if entries else names
    entries = [entry for entry in entries if not entry.is_folder]
    named = loose_files(entries)
    if lone := len(names) == 1 and not folders:
        file = named.row(0, named=True)
        with tree.checking(file):
            if file["path"].lower().endswith((".xlsx", ".xls", ".ods")):
                raise InputError(f"{path} is a workbook. Save the list in it as CSV UTF-8.")
            named = named.with_columns(kind=pl.lit(tree.sniff(file) or file["kind"] or "other"))
    beside = {name for pack in named.filter(_KIND == "recordio")["path"] for name in sidecars(pack)}
    rest = {entry for entry in disk.describe(beside) if entry.size != MISSING}
    reached = [*names, *beside]
    rest |= set(disk.walk(folders, reached))
    files = pl.concat([named, loose_files(rest - set(entries))])
    if is_run(files["path"].filter(files["kind"] != "image").to_list()):
        raise InputError(f"{path} is a run, which holds no images. `curate export` writes them.")
    return tree, tree.with_kinds(files if lone else files.sort("path")), lone, reached


def _with_parquet_kinds(tree: Tree, files: pl.DataFrame) -> pl.DataFrame:
    kinds = files["kind"]
    for place in (kinds == "parquet").arg_true():
        with open_parquet(tree.disk, files["path"][place]) as file:
            if "embedding" in file.schema_arrow.names:
                kinds = kinds.scatter(place, "table")
            elif image_column(file.schema_arrow):
                kinds = kinds.scatter(place, "image parquet")
    return files.with_columns(kinds)


def _with_members(tree: Tree, files: pl.DataFrame) -> pl.DataFrame:
    """Replace each archive with its members, which name it in a `part` column."""
    packed = _KIND.is_in(["zip", "tar"])
    archives = files.filter(packed)
    tables = [files.filter(~packed).with_columns(part=pl.lit(None, pl.String))]
    if archives.height:
        with track("list", archives.height, "archives") as advance:
            for archive in archives.iter_rows(named=True):
                members = tree.with_kinds(list_archive(tree, archive))
                tables.append(members.with_columns(part=pl.lit(archive["path"])))
                advance(1)
    return pl.concat(tables)


def _refuse_unsupported(tree: Tree, files: pl.DataFrame) -> None:
    """Stop at a file that may hold images and cannot be read in place."""
    inner = _PACKED & _KIND.is_in(["zip", "tar", "lmdb"])
    if not files["kind"].is_in(["image", "recordio"]).any():
        inner |= _PACKED & (_KIND == "parquet")
    for file in files.filter(inner | (_KIND == "unsupported")).head(1).iter_rows(named=True):
        raise InputError(
            f"{tree.name(file)} cannot be read in place. Unpack it, or give a path that leaves it "
            "out. Zip and tar (plain, gzip, bzip2 or xz) are read if they hold images or RecordIO."
        )


def _choose(forms: dict[str, pl.DataFrame], path: str) -> str:
    """The one form that the set is in. An archive beside its unpacked copy is two."""
    for name, rows in list(forms.items())[:2]:
        others = [other for other in forms if other != name]
        pictures = rows["kind"][0] == "image" and rows.height <= MAX_ILLUSTRATIONS
        if pictures and others and all(_outweighs(forms[other], rows) for other in others):
            log.warning(f"{path} is read as {others[0]}, without the {rows.height} {name} there.")
            del forms[name]
    if len(forms) > 1:
        held = " and ".join(
            name if name == "loose images" else f"{name} ({rows['part'][0] or rows['path'][0]})"
            for name, rows in forms.items()
        )
        raise InputError(
            f"{path} holds both {held}, which may be copies of one set. Give the path of the one "
            "you mean, or a glob such as '*.zip', or give each as a dataset of its own."
        )
    return next(iter(forms))


def _outweighs(rows: pl.DataFrame, pictures: pl.DataFrame) -> bool:
    return rows["kind"][0] != "image" or rows.height > 10 * pictures.height


def _open_table(tree: Tree, files: pl.DataFrame, path: str, *, reference: bool) -> EmbeddingTable:
    # A Parquet file without embeddings is opened too, to say which column it lacks.
    if parts := _stamps(files.filter(_KIND.is_in(["table", "parquet"]))):
        return open_table(tree.disk, parts, reference=reference)
    raise InputError(
        f"{path} holds no images, archives, packs or embedding tables. Check the path."
    )


def _rows(tree: Tree, tables: pl.DataFrame) -> int:
    rows = 0
    for name in tables["path"]:
        with open_parquet(tree.disk, name) as file:
            rows += file.metadata.num_rows
    return rows


def _stamps(files: pl.DataFrame) -> dict[str, int]:
    return dict(files.select("path", "stamp").iter_rows())
