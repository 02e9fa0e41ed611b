"""The settings that limit a manifest, as the allocation takes them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from curation.algorithms.allocation.rules import Rules
from curation.arrays import Ints
from curation.config.attributes import STANDARD, shares_of, value_column
from curation.config.settings import Settings
from curation.errors import InputError
from curation.pipeline.pool import Pool
from curation.runs.reasons import Reason


def group_name(settings: Settings) -> pl.Expr:
    """An identity's group, as `shares` spells it. Null if it lacks one of the attributes."""
    return pl.concat_str([value_column(each) for each in settings.attributes], separator="_")


def values_of(labels: pl.DataFrame, settings: Settings) -> dict[str, Sequence[str]]:
    """Each balanced attribute's values: the standard ones, or those that some identity has."""
    return {
        name: STANDARD.get(name) or sorted(labels[value_column(name)].drop_nulls().unique())
        for name in settings.attributes
    }


def group_shares(labels: pl.DataFrame, settings: Settings) -> dict[str, float]:
    """The groups to balance, with their shares. Empty when balance is off."""
    if settings.balance == "none":
        return {}
    values = values_of(labels, settings)
    for name in values:
        if labels[value_column(name)].is_null().all():
            raise InputError(
                f"Cannot balance by {name}: no identity that passed the checks has one. Supply it "
                "with --labels, or lower --label-confidence."
            )
    return shares_of(values, settings.shares)


def group_numbers(labels: pl.DataFrame, settings: Settings) -> Ints:
    """Each identity's place among the balanced groups, or -1."""
    places = {group: place for place, group in enumerate(group_shares(labels, settings))}
    group = group_name(settings).replace_strict(places, default=-1, return_dtype=pl.Int64)
    return labels.with_columns(group=group)["group"].to_numpy()


def rules_of(pool: Pool, labels: pl.DataFrame, settings: Settings) -> Rules:
    names, shares = [each.name for each in pool.datasets], group_shares(labels, settings)
    return Rules(
        budget=settings.budget,
        min_images=settings.min_images,
        max_images=settings.max_images,
        max_identities=settings.max_identities,
        repeats=settings.repeat_central,
        balance=settings.balance,
        shares=list(shares.values()),
        source_caps={names.index(name): cap for name, cap in settings.source_caps.items()},
        group_names=list(shares),
    )


def causes(chosen: Ints, group: Ints, source: Ints, rules: Rules) -> Ints:
    """For each identity, the limit that kept it, or the rest of its clean images, out.

    Args:
        chosen: Its distinct images in the manifest.
    """
    kept, balanced = chosen > 0, rules.balance != "none"
    rows = np.bincount(source, chosen + rules.repeats * kept)
    caps = np.array([rules.source_caps.get(number, np.inf) for number in range(len(rows))])
    # Under balance identities come in whole sets, so a limit may bind before it is reached.
    step = round(sum(rules.shares) / min(rules.shares)) if balanced else 1
    needs = np.where(kept, 1, rules.cost * step)
    limits = {
        Reason.MAX_IMAGES: chosen == rules.max_images,
        Reason.NO_GROUP: (group < 0) & balanced & (~kept | (rows.sum() < rules.budget)),
        Reason.MAX_IDENTITIES: ~kept & (kept.sum() + step > (rules.max_identities or np.inf)),
        Reason.NO_ROOM: np.where(kept, rows.sum(), kept.sum() * rules.cost) + needs > rules.budget,
        Reason.SOURCE_CAP: rows[source] + needs > caps[source] * (rows.sum() + needs),
        Reason.BALANCE: balanced & (~kept | (rules.balance == "images")),
    }
    otherwise = np.where(np.isfinite(caps[source]), Reason.SOURCE_CAP, Reason.NO_ROOM)
    return np.select(list(limits.values()), list(limits), otherwise)
