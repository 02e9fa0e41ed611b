"""The settings that limit a manifest, as the allocation takes them."""

import polars as pl

from curation.algorithms.allocation.rules import Rules
from curation.arrays import Ints
from curation.config.settings import Settings
from curation.pipeline.pool import Pool


def group_name(settings: Settings) -> pl.Expr:
    """An identity's group, as `shares` spells it."""
    if settings.by_gender:
        return pl.concat_str("ethnicity", "gender", separator="_")
    return pl.col("ethnicity")


def group_numbers(labels: pl.DataFrame, settings: Settings) -> Ints:
    """Each identity's place among the balanced groups, or -1."""
    places = {group: place for place, group in enumerate(settings.group_shares)}
    group = group_name(settings).replace_strict(places, default=-1, return_dtype=pl.Int64)
    return labels.with_columns(group=group)["group"].to_numpy()


def rules_of(pool: Pool, settings: Settings) -> Rules:
    names = [each.name for each in pool.datasets]
    return Rules(
        budget=settings.budget,
        min_images=settings.min_images,
        max_images=settings.max_images,
        max_identities=settings.max_identities,
        repeats=settings.repeat_central,
        balance=settings.balance,
        shares=list(settings.group_shares.values()),
        source_caps={names.index(name): cap for name, cap in settings.source_caps.items()},
        group_names=list(settings.group_shares),
    )
