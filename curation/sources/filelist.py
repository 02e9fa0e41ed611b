"""A CSV list of image paths, with identities and optional labels."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import polars as pl

from curation.errors import InputError
from curation.sources import listing
from curation.sources.delimited import parse_rows
from curation.sources.listing import Listing, make_listing
from curation.sources.storage import MISSING, Disk, Entry
from curation.sources.tree import File, Tree, loose_files

_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
COLUMNS = {
    "path": (
        "file",
        "filename",
        "file_name",
        "filepath",
        "file_path",
        "image",
        "image_path",
        "key",
    ),
    "identity": (*listing.IDENTITY_NAMES, "id"),
    "ethnicity": listing.ETHNICITY_NAMES,
    "gender": listing.GENDER_NAMES,
}


def list_csv(tree: Tree, file: File, *, reference: bool) -> Listing:
    """Paths are relative to the list's folder, or absolute."""
    where = tree.name(file)
    optional = ["ethnicity", "gender", *(["identity"] if reference else [])]
    with tree.open(file) as read_at:
        if re.search(rb"[\x01-\x08]", read_at(0, 64)):
            raise InputError(
                f"{where} is neither an archive, a pack, a table nor a CSV list. Check the path."
            )
    rows = parse_rows(tree.text(file), where, COLUMNS, optional=optional)

    def refuse(bad: pl.Expr, problem: str) -> None:
        for line in rows.filter(bad)["line"].head(1):
            raise InputError(f"{where}, line {line}: {problem}")

    refuse(pl.col("path").is_null(), "the path is empty. Fill it in or remove the row.")
    if not reference:
        refuse(pl.col("identity").is_null(), "the identity is empty. Fill it in on every row.")
    refuse(
        pl.col("identity").str.contains(r"^\d([.,]\d+)?[Ee]\+\d+$"),
        "a spreadsheet has rounded the identity to a form like 1.2E+11, which different people "
        "may share. Format the column as text and enter the identities again.",
    )
    files = loose_files(find_files(tree.disk, rows["path"]))
    if files.height and (files["size"] == MISSING).all():
        raise InputError(
            f"None of the {files.height:,} files that {where} lists exists (line {rows['line'][0]} "
            "is the first). Make each path absolute, or relative to the list's own folder."
        )
    items = files.drop("kind").rename({"path": "key"}).hstack(rows.drop("line", "path"))
    return make_listing("csv", items, tree)


def find_files(disk: Disk, paths: Iterable[str]) -> list[Entry]:
    """A list made on macOS spells an accent as two characters, where other systems use one."""
    tidy = [posixpath.normpath(path.replace("\\", "/")) for path in paths]
    entries = disk.describe(os.fsdecode(path.encode()) for path in tidy)
    for form in _FORMS:
        lost = (place for place, entry in enumerate(entries) if entry.size == MISSING)
        spelled = {place: unicodedata.normalize(form, tidy[place]) for place in lost}
        spelled = {place: path for place, path in spelled.items() if path != tidy[place]}
        again = disk.describe(os.fsdecode(path.encode()) for path in spelled.values())
        for place, entry in zip(spelled, again, strict=True):
            if entry.size != MISSING:
                entries[place] = entry
    return entries
