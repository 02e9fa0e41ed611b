"""Finding identities and labels in the paths of images."""

import polars as pl

from curation.errors import InputError, NoIdentitiesError
from curation.progress import log

BY_PATHS = ("folder", "zip", "tar")
"""The kinds of listing whose identities `identity_depth` can change."""
MOST_OF_A_PERSON = 1000
"""A reference with more images than this in its average folder has no identities."""

# Words that name a batch of pictures, and never a person.
_NOT_A_PERSON = (
    r"(?i)^(img|image|pic|picture|photo|face|frame|seed|sample|crop|dsc[nf]?|pxl|data|out|output"
    r"|aligned|train|val|test|thumbnail|ffhq|ref|reference)s?(\d+x\d+)?$"
)
_NUMBERED = r"(?:^|/)([^/]+)_\d+\.[^./]+$"
_ETHNICITY = (
    r"(?:(?:east|south|southeast)[ _-]?)?asian|black|african|indian|white|caucasian|other"
    r"|middle[ _-]?eastern|latino(?:[ _-]?hispanic)?|hispanic"
)
_GROUP_FOLDERS = rf"(?i)(?:^|/)(?P<ethnicity>{_ETHNICITY})(?:[/_ -](?P<gender>female|male))?"
_GROUP = f"{_GROUP_FOLDERS}/[^/]+/"


def with_identities(
    images: pl.DataFrame,
    where: str,
    *,
    reference: bool,
    depth: int | None = None,
    given: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Add `key`, `identity` and labels to a table of image `path`s.

    Args:
        depth: The setting `identity_depth`.
        given: Each image's `identity`, `ethnicity` and `gender`, where something else tells them.
    """
    paths = images["path"]
    labels = labels_in(paths)
    identities: pl.Series | None
    if given is not None:
        identities = given["identity"].fill_null(paths)
        labels = pl.DataFrame([given[each.name].fill_null(each) for each in labels])
    elif depth is None:
        identities = _from_folders(paths, _folders(paths), where, reference=reference)
    else:
        identities = _at_depth(paths, depth, where)
    if identities is None and not reference:
        raise NoIdentitiesError(
            f"{where} holds {len(paths):,} images, but no identities can be found in their paths. "
            "Put each person's images in a folder of their own, name the files "
            "<identity>_<n>.png, or give a CSV list with the columns path and identity. "
            "--identity-depth says which folders are people."
        )
    return images.with_columns(
        *labels, key=paths, identity=pl.lit(None, pl.String) if identities is None else identities
    ).drop("path", "kind")


def has_identities(paths: pl.Series) -> bool:
    return _path_groups(paths) is not None


def adds_to_paths(identities: pl.Series, paths: pl.Series) -> bool:
    """Whether labels cover most images, and are neither the paths' own groups nor row numbers."""
    if (groups := _path_groups(paths)) is None:
        return True
    rows = pl.DataFrame({"label": identities, "group": groups}).drop_nulls("label")
    labels = rows["label"].n_unique()
    same = labels == rows["group"].n_unique() == rows.n_unique()
    return not same and 1 < labels < rows.height and 2 * rows.height > len(paths)


def _path_groups(paths: pl.Series) -> pl.Series | None:
    return (
        folders if (folders := _folders(paths)).drop_nulls().n_unique() > 1 else _from_names(paths)
    )


def _folders(paths: pl.Series) -> pl.Series:
    return paths.str.extract(r"(?s)^(.*)/")


def _at_depth(paths: pl.Series, depth: int, where: str) -> pl.Series | None:
    if depth == 0:
        return _from_names(paths)
    folders = _folders(paths).str.split("/")
    deep = (folders.list.len() >= abs(depth)).fill_null(False)
    if not deep.any():
        raise InputError(
            f"No image of {where} lies {abs(depth)} folders deep, as --identity-depth {depth} "
            "expects. Count the folders from the top of the set down to one person's."
        )
    named = (folders.list.head(depth) if depth > 0 else folders.list.tail(-depth)).list.join("/")
    return named.fill_null(paths)


def labels_in(paths: pl.Series) -> pl.DataFrame:
    """The `ethnicity` and `gender` of paths such as `Asian/Female/34/0.jpg`."""
    labels = paths.str.extract_groups(_GROUP).struct.unnest()
    # Without a gender beside it, a lone `White/` among other folders is likelier a name.
    if labels["ethnicity"].null_count() * 2 >= len(paths):
        labels = labels.with_columns(
            ethnicity=pl.when(pl.col("gender").is_not_null()).then("ethnicity")
        )
    return labels


def is_group(folder: str) -> bool:
    """Whether a folder's name is a label."""
    return pl.Series([f"{folder}/0/"]).str.contains(_GROUP).item()


def ends_in_group(folders: pl.Expr) -> pl.Expr:
    return folders.str.contains(f"{_GROUP_FOLDERS}$")


def names_identities(paths: pl.Series) -> bool:
    return _from_names(paths) is not None


def _from_folders(
    paths: pl.Series, folders: pl.Series, where: str, *, reference: bool
) -> pl.Series | None:
    """An image that belongs to no one is an identity of its own, never one with other strays."""
    if folders.null_count() * 2 > len(paths):
        named = _from_names(paths)
        if named is None and folders.drop_nulls().n_unique() < 2:
            return None
        return folders.fill_null(paths if named is None else named)
    names = folders.drop_nulls().unique()
    if _in_thousands(paths, names):
        return None
    leaves = names.str.extract("([^/]*)$")
    heaps = leaves.n_unique() == len(leaves) and leaves.str.contains(_NOT_A_PERSON).all()
    if (heaps or len(names) == 1) and (named := _from_names(paths)) is not None:
        return named
    if heaps:
        return None
    if reference and len(paths) > MOST_OF_A_PERSON * len(names):
        log.warning(f"The folders of {where} are too large to be people, so each image is one.")
        return None
    if len(names) == 1:
        log.warning(f"{where} has one folder of images, which is read as one identity.")
    return folders.fill_null(paths)


def _from_names(paths: pl.Series) -> pl.Series | None:
    """Identities from `<identity>_<n>.png`, unless the names are only a series, as `img_7.png`."""
    names = paths.str.extract(_NUMBERED)
    names = names.set(names.str.contains(_NOT_A_PERSON).fill_null(False), None)
    if names.null_count() * 2 > len(names) or names.drop_nulls().n_unique() < 2:
        return None
    return names.fill_null(paths)


def _in_thousands(paths: pl.Series, folders: pl.Series) -> bool:
    """FFHQ's layout: `01000/01234.png`. Its folders hold strangers."""
    if not folders.str.contains(r"(^|/)\d{2,}000$").all():
        return False
    parts = paths.str.extract_groups(r"(?<folder>\d+)000/(?:img)?0*(?<file>\d*)\d{3}\.\w+$").struct
    thousand = parts.field("folder").str.strip_chars_start("0")
    if not (thousand == parts.field("file")).fill_null(False).all():
        return False
    return len(folders) > 1 or len(paths) > 100
