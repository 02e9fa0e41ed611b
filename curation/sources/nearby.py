"""Finding a file in a download that was left zipped, or unpacked into a folder of its own."""

import glob
from pathlib import Path

import polars as pl

from curation.errors import InputError
from curation.sources.kinds import without_litter
from curation.sources.parts import with_members
from curation.sources.storage import Disk, absolute
from curation.sources.tree import File, Tree, loose_files, reading


def find_nearby(path: Path) -> tuple[Tree, File] | None:
    """The one file of this name a folder down, or else in an archive that is there."""
    folder = Path(absolute(str(path.parent)))
    if folder.is_file():
        tree, searches = Tree(Disk(str(folder.parent))), [glob.escape(folder.name)]
    else:
        tree, searches = Tree(Disk(str(folder))), [f"*/{glob.escape(path.name)}", "*"]
    for pattern in searches:
        with reading(str(folder)):
            entries = tree.disk.describe(without_litter(tree.disk.match(pattern)))
            files = tree.with_kinds(loose_files(entry for entry in entries if entry.size > 0))
            files = with_members(tree, files, ["zip", "tar"])
        found = files.filter(pl.col("path").str.split("/").list.last() == path.name).to_dicts()
        if len(found) > 1:
            raise InputError(
                f"{path} does not exist, and could mean {tree.name(found[0])} or "
                f"{tree.name(found[1])}. Give the path of the one you mean."
            )
        if found:
            return tree, found[0]
    return None
