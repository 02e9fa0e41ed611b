"""A list of image paths, with identities and optional labels."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import polars as pl

from curation.errors import InputError, NoHeaderError
from curation.sources.delimited import Columns
from curation.sources.headerless import parse_headerless
from curation.sources.layout import has_identities, with_identities
from curation.sources.listing import Listing, make_listing
from curation.sources.rows import COLUMNS, check_identities, parse_list, refuse_lines
from curation.sources.storage import Disk, Entry
from curation.sources.tree import File, Tree, loose_files

LISTS = ("csv", "list")
"""The kinds of listing that name their files one by one: with a header, and any other."""
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_HEADINGS = {word for name in ("path", "identity") for word in (name, *COLUMNS[name])}


def list_text(
    tree: Tree, file: File, attributes: Columns, *, reference: bool, depth: int | None
) -> Listing:
    """Paths are relative to the list's folder, or absolute."""
    where = tree.name(file)
    with tree.open(file) as read_at:
        if re.search(rb"[\x01-\x08]", read_at(0, 64)):
            raise InputError(
                f"{where} is neither an archive, a pack, a table nor a CSV list. Check the path."
            )
    data, kind = tree.text(file), "list" if where.endswith(".jsonl") else "csv"
    try:
        optional = ["ethnicity", "gender", *attributes, *["identity"] * reference]
        rows = parse_list(data, where, {**COLUMNS, **attributes}, optional)
    except NoHeaderError as error:
        if (found := parse_headerless(data, where, _HEADINGS)) is None:
            raise InputError(f"{error} Spaces do not divide a header: use commas.") from error
        kind = "list"
        rows = found.with_columns(pl.col("path").str.replace_all("\\", "/", literal=True))
        unlabelled = rows["identity"].is_null().all()
        # DCFace's list has a 0 on every line.
        if unlabelled or (rows["identity"].n_unique() == 1 and has_identities(rows["path"])):
            paths = rows.select("line", "path", kind=None).drop_nulls("path")
            rows = with_identities(paths, where, reference=reference, depth=depth)
            rows = rows.rename({"key": "path"})
    return list_rows(kind, tree, check_identities(rows, where), where, reference=reference)


def list_rows(kind: str, tree: Tree, rows: pl.DataFrame, where: str, *, reference: bool) -> Listing:
    """`rows` has `line`, `path`, `identity` and any labels."""
    empty = rows.filter(pl.col("path").is_null())
    refuse_lines(empty, where, "the path is empty. Fill it in or remove the row.")
    damaged = rows.filter(pl.col("path").str.contains("\0", literal=True))
    refuse_lines(damaged, where, "the path holds a zero byte. Write the list again.")
    if not reference:
        problem = "the identity is empty, or a word such as n/a. Fill it in or remove the row."
        refuse_lines(rows.filter(pl.col("identity").is_null()), where, problem)
    files = loose_files(_find(tree.disk, rows["path"]))
    if files.height and (files["size"] < 0).all():
        raise InputError(
            f"None of the {files.height:,} files that {where} lists exists (line {rows['line'][0]} "
            "is the first). Make each path absolute, or relative to the list's own folder."
        )
    items = files.drop("kind").rename({"path": "key"}).hstack(rows.drop("line", "path"))
    return make_listing(kind, items, tree)


def _find(disk: Disk, paths: Iterable[str]) -> list[Entry]:
    """A list made on macOS spells an accent as two characters, where other systems use one."""
    tidy = [posixpath.normpath(path.replace("\\", "/")) for path in paths]
    entries = disk.describe(os.fsdecode(path.encode()) for path in tidy)
    for form in _FORMS:
        lost = (place for place, entry in enumerate(entries) if entry.size < 0)
        spelled = {place: unicodedata.normalize(form, tidy[place]) for place in lost}
        spelled = {place: path for place, path in spelled.items() if path != tidy[place]}
        again = disk.describe(os.fsdecode(path.encode()) for path in spelled.values())
        for place, entry in zip(spelled, again, strict=True):
            if entry.size >= 0:
                entries[place] = entry
    return entries
