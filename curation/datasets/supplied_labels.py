"""The labels that sources bring, and a labels file's word over them."""

from collections.abc import Sequence

import polars as pl

from curation.config.settings import Settings
from curation.datasets.loaded import LoadedDataset
from curation.errors import InputError
from curation.labels.groups import fold
from curation.progress import log

_IDENTITY = ["source", "identity"]


def supplied_labels(sources: Sequence[LoadedDataset], settings: Settings) -> pl.DataFrame:
    """Each identity's `ethnicity_fine`, `ethnicity` and `gender`, null where none is supplied."""
    labels = pl.concat(map(_own_labels, sources))
    if settings.labels:
        labels = _overridden(labels, settings)
    groups = {
        label: fold(label, settings.fold) for label in labels["ethnicity"].unique().drop_nulls()
    }
    return labels.with_columns(
        ethnicity_fine="ethnicity",
        ethnicity=pl.col("ethnicity").replace_strict(groups, default=None, return_dtype=pl.String),
    )


def _own_labels(source: LoadedDataset) -> pl.DataFrame:
    """Where an identity's images disagree, most of them decide."""
    labels = source.items.select(pl.col("identity").unique())
    for name in ("ethnicity", "gender"):
        votes = source.items.group_by("identity", name).len().drop_nulls(name)
        winners = votes.sort("len", name, descending=[True, False]).unique("identity", keep="first")
        labels = labels.join(winners.drop("len"), on="identity", how="left")
    return labels.with_columns(source=pl.lit(source.name))


def _overridden(labels: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    from curation.labels.supplied import read_labels

    assert settings.labels is not None
    given = read_labels(settings.labels).with_row_index("row")
    for_any = given.filter(pl.col("source").is_null()).drop("source")
    matched = pl.concat(
        [
            labels.select(_IDENTITY).join(for_any, on="identity"),
            labels.select(_IDENTITY).join(given, on=_IDENTITY),
        ]
    )
    twice = matched.filter(pl.col("row").is_duplicated())
    if twice.height:
        raise InputError(
            f"{settings.labels} labels the identity '{twice['identity'][0]}', which several "
            "sources have. Add a source column to say which is meant."
        )
    unused = given.join(matched, on="row", how="anti")
    if unused.height:
        problem = (
            f"{unused.height:,} of the {given.height:,} identities in {settings.labels} are in no "
            f"source, such as '{unused['identity'][0]}'. The sources' identities look like "
            f"'{labels['identity'].min()!s}'."
        )
        # A spreadsheet drops leading zeros, which would otherwise lose labels silently.
        bare = labels.join(matched, on=_IDENTITY, how="anti")["identity"].str.strip_chars_start("0")
        mangled = unused["identity"].is_in(bare.implode()).any()
        if mangled or unused.height == given.height:
            raise InputError(f"{problem} Spell them the same way, leading zeros included.")
        log.warning(problem)
    return labels.update(matched.drop("row").unique(_IDENTITY, keep="last"), on=_IDENTITY)
