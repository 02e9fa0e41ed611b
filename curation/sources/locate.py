"""What a path, a glob or a URL names."""

import re
from typing import NamedTuple

import polars as pl

from curation.errors import InputError
from curation.sources.kinds import is_run, without_litter
from curation.sources.packs import sidecars
from curation.sources.pieces import join_pieces, other_pieces
from curation.sources.remote import Remote
from curation.sources.storage import Disk, absolute
from curation.sources.tree import Tree, loose_files


class Found(NamedTuple):
    tree: Tree
    files: pl.DataFrame
    lone: bool
    """The path names just one file, which is the first."""
    reached: list[str]
    """The names that lead to them all."""


def find_files(path: str) -> Found:
    disk, names = locate(path)
    entries = disk.describe(filter(None, names))
    folders = [entry.name for entry in entries if entry.is_folder] if entries else names
    entries = [entry for entry in entries if not entry.is_folder]
    reached = list(names)
    if lone := len(names) == 1 and not folders:
        if names[0].lower().endswith((".xlsx", ".xls", ".ods")):
            raise InputError(f"{path} is a workbook. Save the list in it as CSV UTF-8.")
        disk, joined = join_pieces(disk, entries + other_pieces(disk, names[0]))
        if any(entries[0] in pieces for pieces in disk.joined):
            entries = joined[-1:]
            reached += (piece.name for piece in disk.joined[0])
    else:
        disk, entries = join_pieces(disk, list({*entries, *disk.walk(folders, reached)}))
    tree, files = Tree(disk), loose_files(entries)
    if lone:
        with tree.checking(file := files.row(0, named=True)):
            kind = tree.sniff(file) or file["kind"] or "other"
        files = files.with_columns(kind=pl.lit("npz" if file["kind"] == "npz" else kind))
    packs = files.filter(pl.col("kind") == "recordio")["path"]
    beside = {name for pack in packs for name in sidecars(pack)} - {e.name for e in entries}
    reached += beside
    files = pl.concat([files, loose_files(e for e in disk.describe(beside) if e.size >= 0)])
    if is_run(files["path"].filter(files["kind"] != "image").to_list()):
        raise InputError(f"{path} is a run, which holds no images. `curate export` writes them.")
    return Found(tree, tree.with_kinds(files if lone else files.sort("path")), lone, reached)


def locate(path: str) -> tuple[Disk, list[str]]:
    """The root that keys are relative to, and the files and folders that `path` names in it."""
    path = path.removeprefix("file://")
    if not path.strip():
        raise InputError("A dataset's path is empty. Give a folder, a file, a glob or a URL.")
    place = Remote if "://" in path else Disk
    path = path.rstrip("/") if place is Remote else absolute(path)
    if place(path).exists():  # Checked first, since real names hold brackets too.
        if place(path).is_folder(""):
            return place(path), [""]
        root, _, name = path.rpartition("/")
        return place(root or "/"), [name]
    cuts = [slash.start() for slash in re.finditer(r"(?<![:/])/", path)]
    if re.search(r"[*?\[]", path):
        wild = re.search(r"[*?]|$", path)
        for cut in reversed(cuts):
            disk = place(path[:cut] or "/")
            if wild and cut < wild.start() and disk.exists():
                if names := sorted(without_litter(disk.match(path[cut + 1 :]))):
                    return disk, names
                break
        raise InputError(f"Nothing matches {path}. Check the pattern.")
    raise InputError(f"{path} does not exist. Check the path.")
