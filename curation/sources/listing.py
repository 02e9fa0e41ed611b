"""What every container of images is opened as, and the limits that all of them share."""

from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from curation.files.guard import Footprint
from curation.progress import log

MAX_IMAGE_BYTES = 64 << 20
"""A larger file or record is never read, and so is `unreadable`."""
MAX_INDEX_BYTES = 2 << 30
"""The largest CSV list."""

IDENTITY_NAMES = ("subject", "subject_id", "person", "person_id", "identity_id", "label", "class")
ETHNICITY_NAMES = ("race",)
GENDER_NAMES = ("sex",)
GENDER_SPELLINGS = {
    **dict.fromkeys(("female", "f", "woman"), "female"),
    **dict.fromkeys(("male", "m", "man"), "male"),
}
_NOBODY = (
    r"^(?:(?i:n/a|n\.a\.?|null|none|unknown|<na>|#(?:n/a|na|ref!|value!|div/0!|name\?|num!|null!"
    r"|spill!|calc!|error!))|NA|NaN|nan|NAN|-+|\?+)$"
)
"""How people, pandas and spreadsheets write that a value is missing. Na and Nan are names."""


Located: TypeAlias = pl.DataFrame | pa.Table
"""Rows of a listing. Readers never call Polars on an Arrow table: it hangs in a forked process."""


def fields(rows: Located, *names: str) -> list[tuple[Any, ...]]:
    if isinstance(rows, pl.DataFrame):
        return list(zip(*(rows[name].to_list() for name in names), strict=True))
    return list(zip(*(rows[name].to_pylist() for name in names), strict=True))


class Reader(Protocol):
    """Small, picklable and thread-safe."""

    def read(self, rows: Located) -> list[bytes | None]:
        """The encoded images of any of a listing's rows, in the order given. None: unreadable."""


@dataclass(frozen=True)
class Listing:
    """The images of one source or reference.

    Attributes:
        kind: The container, such as `folder` or `recordio`.
        items: A row for each image, in storage order: `identity` (null in a reference without
            identities), a unique `key`, a `stamp` that changes whenever the bytes may have, the
            source's own `ethnicity` and `gender`, then the columns that `reader` needs.
    """

    kind: str
    items: pl.DataFrame
    reader: Reader
    footprint: Footprint = field(default_factory=Footprint)


def make_listing(kind: str, items: pl.DataFrame, reader: Reader) -> Listing:
    """Put a container's rows in the shared form. A repeated key gets `#2`, `#3` and so on."""
    while items["key"].n_unique() < items.height:
        nth = pl.int_range(1, pl.len() + 1).over("key")
        items = items.with_columns(
            key=pl.when(nth > 1).then(pl.format("{}#{}", "key", nth)).otherwise("key")
        )
    first = ["identity", "key", "stamp", "ethnicity", "gender"]
    return Listing(kind, tidy_labels(items).select(*first, pl.exclude(first)), reader)


def tidy_labels(items: pl.DataFrame) -> pl.DataFrame:
    """Add `ethnicity` and `gender` where absent, and spell them one way."""

    def label(name: str) -> pl.Expr:
        if name not in items.columns:
            return pl.lit(None, pl.String)
        text = pl.col(name).cast(pl.String).str.normalize("NFKC").str.to_lowercase()
        return text.str.strip_chars(" \t.").replace("", None)

    items = items.with_columns(ethnicity=label("ethnicity"), gender=label("gender"))
    if unknown := sorted(set(items["gender"].drop_nulls().unique()) - set(GENDER_SPELLINGS)):
        log.warning(f"Genders other than female and male, such as {unknown[0]!r}, are left out.")
    return items.with_columns(
        pl.col("gender").replace_strict(GENDER_SPELLINGS, default=None, return_dtype=pl.String)
    )


def known_only(identities: pl.Series) -> pl.Series:
    """With null for `n/a` and the like."""
    return identities.set(identities.str.contains(_NOBODY).fill_null(False), None)


def as_reference(items: pl.DataFrame) -> pl.DataFrame:
    """Real people get no labels. Where only some are named, each other image is a person."""
    if items["identity"].null_count() < items.height:
        items = items.with_columns(pl.col("identity").fill_null(pl.col("key")))
    return items.with_columns(ethnicity=pl.lit(None, pl.String), gender=pl.lit(None, pl.String))


def keep_apart(items: pl.DataFrame, part: pl.Expr) -> pl.DataFrame:
    """Prefix identities with their part if parts that may each count from 0 share a name."""
    named = items.select("identity", part.alias("part")).drop_nulls().unique()
    if named["identity"].n_unique() == named.height:
        return items
    first, second, *_ = named["part"].unique().sort()
    log.warning(
        f"'{first or '.'}' and '{second}' use the same labels, perhaps for different people, so "
        "identities start with the name of their part."
    )
    return items.with_columns(identity=pl.format("{}/{}", part, "identity").str.strip_prefix("/"))


def stamps_within(container: int, places: pl.Series) -> pl.Series:
    """Stamps for the parts of one file: they all change when the file does."""
    spread = places.to_numpy().astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return pl.Series("stamp", spread ^ np.uint64(container))
