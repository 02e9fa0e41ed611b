"""Recognising a run's images by their bytes, whatever a container now calls them."""

import polars as pl

from curation.files.hashing import content_hash
from curation.progress import counted
from curation.runs.run import Run
from curation.sources import Listing

IMAGES_PER_READ = 512


def hashed(listing: Listing, rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """Some of a listing's rows, with the `content_hash` that their files have now."""
    parts = counted(rows.iter_slices(IMAGES_PER_READ), f"read {name}", rows.height)
    files = (data for part in parts for data in listing.reader.read(part))
    names = [None if data is None else content_hash(data) for data in files]
    return rows.with_columns(content_hash=pl.Series(names, dtype=pl.String))


def listed_then(run: Run, source: str) -> pl.DataFrame:
    """A source's images as the run found them, before any decision moved one."""
    identity = pl.coalesce("moved_from", "identity").alias("identity")
    return run.images.filter(source=source).select(identity, "key", "content_hash").collect()


def matched(now: pl.DataFrame, then: pl.DataFrame) -> pl.DataFrame:
    """For each image of `then`, its `identity` and `key` on the row of `now` with its content.

    They are in the order of `now`. `place` is that row, and null, as the rest, if there is none.
    """
    places = now.select("key", "content_hash").with_row_index("place")
    anywhere = places.drop_nulls().unique("content_hash", keep="first").drop("key")
    found = (
        then.join(places, on=["key", "content_hash"], how="left", nulls_equal=True)
        .join(anywhere, on="content_hash", how="left")
        .select("identity", "key", place=pl.coalesce("place", "place_right"))
        .sort("place", "key", nulls_last=True)
    )
    return now.select(pl.all().gather(found["place"])).with_columns(found)


def people_fingerprint(items: pl.DataFrame) -> str:
    """Names a reference's images or vectors and which belong together, but not their names."""
    hashes = pl.col("vector_hash" if "vector_hash" in items.columns else "content_hash")
    people = items.group_by(pl.coalesce("identity", "key")).agg(all=hashes.drop_nulls().sort())
    return content_hash(people["all"].list.join(" ").sort().str.join("\n").item().encode())
