"""Choosing among the forms that one folder holds, each given as its files under its name."""

import polars as pl

from curation.errors import InputError
from curation.progress import log
from curation.sources.listing import Listing

MAX_ILLUSTRATIONS = 5
"""So many loose pictures beside a packed set are taken to illustrate it."""

Forms = dict[str, pl.DataFrame]


def without_illustrations(forms: Forms, path: str) -> Forms:
    forms = dict(forms)
    for name, rows in list(forms.items())[:2]:
        others = [other for other in forms if other != name]
        pictures = rows["kind"][0] == "image" and rows.height <= MAX_ILLUSTRATIONS
        if pictures and others and all(_outweighs(forms[other], rows) for other in others):
            log.warning(f"{path} is read as {others[0]}, without the {rows.height} {name} there.")
            del forms[name]
    return forms


def without_copies(forms: Forms, packed: Listing, path: str) -> Forms:
    """Less the images that were exported from a pack: their folders are as large as its classes."""
    forms, sizes = dict(forms), packed.items["identity"].unique_counts().sort()
    for name, rows in list(forms.items()):
        folders = rows["path"].str.replace("[^/]*$", "")
        if rows["kind"][0] == "image" and folders.unique_counts().sort().equals(sizes):
            log.warning(f"{path} is read as its pack. The {name} there are taken for a copy of it.")
            del forms[name]
    return forms


def only_form(forms: Forms, path: str) -> str:
    """The one form that the set is in. An archive beside its unpacked copy is two."""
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
