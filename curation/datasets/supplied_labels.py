"""The labels that sources bring, and a labels file's word over them."""

from collections.abc import Sequence

import polars as pl

from curation.config.attributes import STANDARD, value_column
from curation.config.settings import Settings
from curation.datasets.loaded import LoadedDataset
from curation.errors import InputError
from curation.labels.groups import fold
from curation.labels.values import own_values
from curation.progress import log

_IDENTITY = ["source", "identity"]


def supplied_labels(sources: Sequence[LoadedDataset], settings: Settings) -> pl.DataFrame:
    """Each identity's `ethnicity_fine` and attributes, null where none is supplied."""
    attributes = list(dict.fromkeys([*STANDARD, *settings.attributes]))
    labels = pl.concat(_own_labels(each, attributes) for each in sources)
    if settings.labels:
        labels = _overridden(labels, settings)
    groups = {
        label: fold(label, settings.fold) for label in labels["ethnicity"].unique().drop_nulls()
    }
    return labels.with_columns(
        ethnicity_fine="ethnicity",
        ethnicity=pl.col("ethnicity").replace_strict(groups, default=None, return_dtype=pl.String),
    )


def _own_labels(source: LoadedDataset, attributes: Sequence[str]) -> pl.DataFrame:
    """Where an identity's images disagree, most of them decide."""
    labels = source.items.select(pl.col("identity").unique())
    for attribute in attributes:
        name, values = value_column(attribute), own_values(source.items, attribute)
        votes = source.items.select("identity", values).drop_nulls(name).group_by(pl.all()).len()
        winners = votes.sort("len", name, descending=[True, False]).unique("identity", keep="first")
        labels = labels.join(winners.drop("len"), on="identity", how="left")
    return labels.with_columns(source=pl.lit(source.name))


def varying_values(
    sources: Sequence[LoadedDataset], supplied: pl.DataFrame, attribute: str
) -> pl.DataFrame:
    """The `source`, `key` and own value of images that differ within an identity, as poses do.

    The labels file may have overruled all of an identity's values, which then do not count.
    """
    name = value_column(attribute)
    images = pl.concat(
        each.items.select("identity", "key", own_values(each.items, attribute))
        .drop_nulls(name)
        .with_columns(source=pl.lit(each.name))
        for each in sources
    )
    images = images.filter(pl.col(name).n_unique().over(_IDENTITY) > 1)
    standing = images.join(supplied, on=[*_IDENTITY, name], how="semi")
    return images.join(standing, on=_IDENTITY, how="semi").select("source", "key", name)


def _overridden(labels: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    from curation.labels.supplied import read_labels

    assert settings.labels is not None
    given = read_labels(settings.labels, settings.attributes).with_row_index("row")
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
