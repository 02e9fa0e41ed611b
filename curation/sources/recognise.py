"""Recognising what kind of dataset a path holds."""

import polars as pl

from curation.errors import InputError
from curation.sources.layout import with_identities
from curation.sources.listing import Listing, make_listing
from curation.sources.storage import locate
from curation.sources.table import EmbeddingTable, open_table
from curation.sources.tree import Tree, loose_files


def open_source(path: str, *, reference: bool = False) -> Listing | EmbeddingTable:
    """List a folder of images or open an embedding table."""
    disk, names = locate(str(path))
    entries = [
        entry
        for name in names
        for entry in (disk.walk(name) if disk.is_folder(name) else disk.describe([name]))
    ]
    tree = Tree(disk)
    files = tree.with_kinds(loose_files(sorted(entries)))
    images = files.filter(pl.col("kind") == "image")
    if images.height:
        return make_listing("folder", with_identities(images, path, reference=reference), tree)
    if parts := dict(files.filter(pl.col("kind") == "parquet").select("path", "stamp").rows()):
        return open_table(disk, parts, reference=reference)
    raise InputError(f"{path} holds no images. Check the path.")
