"""Joining the archives of one set into the tree that unpacking them in place would give."""

import posixpath
import re

import polars as pl

from curation.progress import log, track
from curation.sources.archives import list_archive
from curation.sources.layout import is_group, names_identities
from curation.sources.tree import Tree


def with_members(tree: Tree, files: pl.DataFrame, kinds: list[str]) -> pl.DataFrame:
    """Replace each archive of these kinds with its members, which name it in a `part` column."""
    packed = pl.col("kind").is_in(kinds)
    archives = files.filter(packed)
    tables = [files.filter(~packed).with_columns(part=pl.lit(None, pl.String))]
    if archives.height:
        with track("list", archives.height, "archives") as advance:
            for archive in archives.iter_rows(named=True):
                members = tree.with_kinds(list_archive(tree, archive))
                tables.append(members.with_columns(part=pl.lit(archive["path"])))
                advance(1)
    return pl.concat(tables)


def array_files(tree: Tree, files: pl.DataFrame) -> pl.DataFrame:
    """Every .npy file. An .npz among others is a folder of its arrays, or else its only one."""
    path, part = pl.col("path"), pl.col("part")
    tables = [files.filter(pl.col("kind") == "npy", part.is_null())]
    if (members := files.filter(part.is_not_null(), pl.col("kind") == "npy")).height:
        tables.append(join_archives(members, reference=False))
    zipped = files.filter(pl.col("kind") == "npz", part.is_null()).drop("part")
    arrays = with_members(tree, zipped, ["npz"]).filter(pl.col("kind") == "npy")
    if zipped.height > 1:
        stem = part.str.replace(r"\.\w+$", "")
        inside = pl.when(pl.len().over(part) > 1).then("/" + path).otherwise(pl.lit(".npy"))
        arrays = arrays.with_columns(path=stem + inside)
    return pl.concat([*tables, arrays]).drop("part")


def join_archives(members: pl.DataFrame, *, reference: bool) -> pl.DataFrame:
    """Rewrite the `path` of archives' members, each of which names its archive in `part`."""
    path, part = pl.col("path"), pl.col("part")
    if _wrapped(members, reference=reference):
        members = members.with_columns(path.str.replace("^[^/]*/", ""))
    beside = members.with_columns(path=part.str.replace("[^/]*$", "") + path)
    data = beside.filter(pl.col("kind") != "other")
    if data["path"].n_unique() == data.select("part", "path").n_unique():
        _note_shared_folders(data)
        return beside
    log.warning(
        "Several archives hold files of the same name, so they are not parts of one tree. "
        "Identities and keys start with their archive's name."
    )
    return members.with_columns(path=pl.format("{}/{}", part, path))


def _wrapped(members: pl.DataFrame, *, reference: bool) -> bool:
    """Whether the archives hold the set's own folder, rather than what is in it."""
    paths = members.filter(pl.col("kind") != "other")["path"]
    tops = paths.str.extract("^([^/]*)/").unique()
    if len(tops) != 1 or tops[0] is None or is_group(tops[0]):
        return False
    if paths.str.contains("/.*/").any():
        return True
    # One folder of files is a flat set, or else a lone identity.
    stem = re.sub(r"(\.tar)?\.\w+$", "", posixpath.basename(members["part"][0]))
    return reference or stem == tops[0] or names_identities(paths)


def _note_shared_folders(files: pl.DataFrame) -> None:
    folders = files.select("part", folder=pl.col("path").str.extract("^(.*)/")).drop_nulls()
    shared = folders.unique()["folder"].unique_counts() > 1
    if shared.any():
        log.warning(
            f"{shared.sum():,} folders occur in more than one archive, and each is read as one "
            "identity. If they hold different people, give each archive as a dataset of its own."
        )
