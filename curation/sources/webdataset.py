"""WebDataset shards: each image beside a `.cls` file that holds its class."""

import polars as pl

from curation.errors import InputError
from curation.sources.listing import Listing, keep_apart, known_only, make_listing
from curation.sources.tree import Tree, as_text

MAX_CLASS_BYTES = 256
_IS_CLASS = pl.col("path").str.to_lowercase().str.ends_with(".cls")


def is_webdataset(files: pl.DataFrame) -> bool:
    return 2 * files.filter(_IS_CLASS).height > files.filter(pl.col("kind") == "image").height > 0


def list_webdataset(tree: Tree, files: pl.DataFrame, *, reference: bool) -> Listing:
    """`files` has a `part` column: the shard, or null in an unpacked copy."""
    files = files.with_columns(
        pl.col("part").fill_null(""), key=pl.col("path").str.replace(r"\.[^./]*$", "")
    )
    labels = files.filter(_IS_CLASS, pl.col("size") <= MAX_CLASS_BYTES)
    classes = [
        as_text(text or b"").strip() or None
        for block in labels.iter_slices(50_000)
        for text in tree.read(block)
    ]
    labels = labels.select("part", "key", identity=known_only(pl.Series(classes, dtype=pl.String)))
    if labels.select("part", "key").is_duplicated().any():
        raise InputError(
            f"A shard under {tree.disk.root} has two .cls files for one sample. "
            "Pack it again with a key for each image."
        )
    # The format ends a sample's key at the first dot. Careless writers end it at the last.
    sample = pl.col("path").str.replace(r"\.[^/]*$", "")
    on = ["part", "key"]
    images = (
        files.filter(pl.col("kind") == "image")
        .join(labels, on, "left", maintain_order="left")
        .with_columns(sample=sample)
        .join(labels, how="left", left_on=["part", "sample"], right_on=on, maintain_order="left")
        .with_columns(identity=pl.coalesce("identity", "identity_right"))
    )
    if images["key"].n_unique() < images.height and images["part"].n_unique() > 1:
        images = images.with_columns(key=pl.format("{}/{}", "part", "key"))
    if not reference and images["identity"].null_count():
        unlabelled = images.filter(pl.col("identity").is_null()).row(0, named=True)
        raise InputError(
            f"{tree.name(unlabelled)} has no class, since its .cls file is missing or empty. "
            "Pack the shard again."
        )
    images = keep_apart(images, pl.col("part").str.replace(r"/?[^/]*$", ""))
    images = images.drop("part", "path", "kind", "sample", "identity_right")
    return make_listing("webdataset", images, tree)
