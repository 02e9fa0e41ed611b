"""Recognising what kind of dataset a path holds."""

import os
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from curation.config.attributes import as_given
from curation.errors import InputError
from curation.files.guard import Footprint
from curation.progress import log
from curation.sources.beside import attributes_beside, labels_beside
from curation.sources.delimited import Columns
from curation.sources.embeddings import EmbeddingTable
from curation.sources.filelist import LISTS, list_text
from curation.sources.forms import only_form, without_copies, without_illustrations
from curation.sources.hsface import list_lmdb
from curation.sources.huggingface import (
    list_parquet,
    list_parquet_paths,
    parquet_kind,
)
from curation.sources.layout import adds_to_paths, with_identities
from curation.sources.listing import MAX_IMAGE_BYTES, Listing, as_reference, make_listing
from curation.sources.locate import find_files
from curation.sources.numpy_table import open_arrays
from curation.sources.packs import list_packs
from curation.sources.parquet import open_parquet
from curation.sources.parts import array_files, join_archives, with_members
from curation.sources.storage import DANGLING
from curation.sources.table import open_table
from curation.sources.tree import Tree, is_loose, reading
from curation.sources.webdataset import is_webdataset, list_webdataset

_KIND = pl.col("kind")
_PACKED = pl.col("part").is_not_null()
_FORMS = {
    "loose images": (_KIND == "image") & ~_PACKED,
    "archives of images": (_KIND == "image") & _PACKED,
    "RecordIO": _KIND == "recordio",
    "image Parquet": _KIND == "image parquet",
    "LMDB": _KIND == "lmdb",
}


def open_source(
    path: str,
    *,
    reference: bool = False,
    identity_depth: int | None = None,
    attributes: Sequence[str] = (),
) -> Listing | EmbeddingTable:
    """List a dataset without reading its images.

    Args:
        path: A folder, a file, a glob over the parts of one set, or an fsspec URL of any of them.
        reference: Real people. They need no identities and are given no labels.
        identity_depth: The setting of that name. It counts where paths give the identities.
        attributes: More columns to read where the dataset has them, named by `as_given`.
    """
    path = str(path)
    with reading(path):
        try:
            found = _open(
                path, reference, identity_depth, as_given(() if reference else attributes)
            )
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
    if "size" in found.items and (links := (found.items["size"] == DANGLING).sum()):
        log.warning(
            f"{links:,} images of {path} are links to files that are not there, so they count as "
            "unreadable. To pack what links point to, use `tar -h`, or `zip` without `-y`."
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


def _open(
    path: str, reference: bool, depth: int | None, attributes: Columns
) -> Listing | EmbeddingTable:
    tree, files, lone, reached = find_files(path)
    found: Listing | EmbeddingTable
    if lone and files["kind"][0] == "other":
        found = list_text(
            tree, files.row(0, named=True), attributes, reference=reference, depth=depth
        )
    else:
        found = _recognise(tree, files, path, reference, depth, attributes)
    if isinstance(found, Listing) and found.kind in LISTS:
        reached += map(os.fsdecode, found.items["file"])
    return replace(found, footprint=tree.disk.footprint(path, reached))


def _recognise(
    tree: Tree,
    files: pl.DataFrame,
    path: str,
    reference: bool,
    depth: int | None,
    attributes: Columns,
) -> Listing | EmbeddingTable:
    files = with_members(tree, _with_parquet_kinds(tree, files), ["zip", "tar"])
    _refuse_unsupported(tree, files)
    forms = {name: files.filter(rule) for name, rule in _FORMS.items()}
    forms = {name: rows for name, rows in forms.items() if rows.height}
    tables = files.filter(_KIND == "table")
    # A table made from the images beside it is passed over. A much larger one is a set of its own.
    if list(forms) == ["loose images"] and _rows(tree, tables) > 2 * forms["loose images"].height:
        forms["embeddings"] = tables
    forms = without_illustrations(forms, path)
    if not forms or list(forms) == ["embeddings"]:
        return _without_images(tree, files, path, reference, depth, attributes)
    if "RecordIO" in forms and set(forms) <= set(list(_FORMS)[:3]):
        packed = list_packs(tree, _unpacked(files, "RecordIO", reference), reference=reference)
        forms = without_copies(forms, packed, path)
        only_form(forms, path)
        return packed
    if (form := only_form(forms, path)) == "LMDB":
        return list_lmdb(tree, forms[form])
    if form == "image Parquet":
        return list_parquet(tree.disk, _stamps(forms[form]), attributes, reference=reference)
    if is_webdataset(samples := files.filter(_FORMS[form] | (_KIND == "other"))):
        return list_webdataset(tree, samples, reference=reference)
    return _list_images(tree, _unpacked(files, form, reference), path, reference, depth, attributes)


def _unpacked(files: pl.DataFrame, form: str, reference: bool) -> pl.DataFrame:
    """One form's files and what may describe them, as if archives had been unpacked in place."""
    notes = _KIND.is_in(["other", "parquet", "paths parquet"])
    files = files.filter(_FORMS[form] | notes)
    files = files.with_columns(kind=pl.when(notes).then(pl.lit("other")).otherwise(_KIND))
    members = join_archives(files.filter(_PACKED), reference=reference)
    return pl.concat([files.filter(~_PACKED), members]).drop("part")


def _list_images(
    tree: Tree,
    files: pl.DataFrame,
    path: str,
    reference: bool,
    depth: int | None,
    attributes: Columns,
) -> Listing:
    images, given = files.filter(_KIND == "image"), None
    beside = labels_beside(tree, files, path) if depth is None else None
    if beside and adds_to_paths(beside[0]["identity"], images["path"]):
        given, origin = beside
        log.info(f"The identities of {path} come from {origin}.")
        if strays := given["identity"].null_count():
            log.warning(f"{strays:,} images have no identity there, so each is one of its own.")
    first = images.row(0, named=True)
    kind = "folder" if is_loose(first) else "tar" if first["crc"] is None else "zip"
    images = with_identities(images, path, reference=reference, depth=depth, given=given)
    if attributes:
        images = images.with_columns(attributes_beside(tree, files, attributes))
    return make_listing(kind, images, tree)


def _without_images(
    tree: Tree,
    files: pl.DataFrame,
    path: str,
    reference: bool,
    depth: int | None,
    attributes: Columns,
) -> Listing | EmbeddingTable:
    def of_kind(*kinds: str) -> pl.DataFrame:
        return files.filter(_KIND.is_in(kinds))

    if of_kind("table").is_empty():
        if (lists := of_kind("paths parquet")["path"].to_list()) and of_kind(
            "npy", "npz"
        ).is_empty():
            return list_parquet_paths(tree, lists, attributes, reference=reference)
        if (arrays := array_files(tree, of_kind("npy", "npz"))).height:
            return open_arrays(tree, arrays, path, attributes, reference=reference, depth=depth)
    # A Parquet file without embeddings is opened too, to say which column it lacks.
    if parts := _stamps(of_kind("table", "parquet", "paths parquet")):
        return open_table(tree.disk, parts, attributes, reference=reference)
    raise InputError(
        f"{path} holds no images, archives, packs or embedding tables. Check the path."
    )


def _with_parquet_kinds(tree: Tree, files: pl.DataFrame) -> pl.DataFrame:
    kinds = files["kind"]
    for place in (kinds == "parquet").arg_true():
        with open_parquet(tree.disk, files["path"][place]) as file:
            where = tree.disk.path(files["path"][place])
            kinds = kinds.scatter(place, parquet_kind(file, files["size"][place], where))
    return files.with_columns(kinds)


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


def _rows(tree: Tree, tables: pl.DataFrame) -> int:
    rows = 0
    for name in tables["path"]:
        with open_parquet(tree.disk, name) as file:
            rows += file.metadata.num_rows
    return rows


def _stamps(files: pl.DataFrame) -> dict[str, int]:
    return dict(files.select("path", "stamp").iter_rows())
