"""How far each balanced group is from its share of the budget, and what would make it up."""

import numpy as np
import polars as pl

from curation.algorithms.allocation.rules import NUDGE, Rules
from curation.arrays import Ints, Mask

COLUMNS: dict[str, type[pl.DataType]] = {
    "group": pl.String,
    "share": pl.Float64,
    "input_identities": pl.Int64,
    "usable_identities": pl.Int64,
    "identity_yield": pl.Float64,
    "selected_identities": pl.Int64,
    "selected_images": pl.Int64,
    "limiting": pl.Boolean,
    "generate_to_level": pl.Int64,
    "images_short": pl.Int64,
    "identities_short": pl.Int64,
    "identities_to_generate": pl.Int64,
}
"""Each column's type and meaning."""


def shortfall(
    available: Ints, quota: Ints, group: Ints, rules: Rules, unseen: Mask | None = None
) -> pl.DataFrame:
    """A row for each balanced group. New identities are assumed to be like those seen.

    Args:
        available: For every input identity, its clean images, or 0 if it was dropped.
        quota: Its distinct images in the manifest.
        group: Its place in `rules.shares`, or -1.
        unseen: Identities dropped before a model could label them. They lower every group's yield.
    """

    def by_group(amounts: np.ndarray) -> np.ndarray:
        return np.bincount(group + 1, amounts, len(rules.shares) + 1)[1:]

    def rows(images: Ints) -> np.ndarray:
        return by_group(images + rules.repeats * (images > 0))

    shares, usable = np.array(rules.shares) / sum(rules.shares), rules.usable(available)
    seen = np.ones(len(group), bool) if unseen is None else ~unseen
    given, have = by_group(seen) / seen.mean(), by_group(usable > 0)
    with np.errstate(divide="ignore", invalid="ignore"):  # A group with nothing usable gets nulls.
        size = rows(usable) / have
        # Under `identities` the shares apply to identities, and under `images` to their rows.
        needed = shares * rules.budget / (shares @ size if rules.balance == "identities" else size)
        short = np.maximum(np.ceil(needed - NUDGE) - have, 0)
        if rules.balance == "identities" and rows(quota).sum() == rules.budget:
            short[:] = 0
        # How large a balanced set each group could be its share of.
        reach = (have if rules.balance == "identities" else rows(usable)) / shares
        lacking = (reach.max() - reach) * shares / (1 if rules.balance == "identities" else size)
        to_level = np.minimum(np.ceil(lacking - NUDGE), short)
        values = [
            list(rules.names),
            shares,
            np.rint(given),
            have,
            have / given,
            by_group(quota > 0),
            rows(quota),
            (reach <= reach.min() + NUDGE) & (to_level > 0),
            np.ceil(to_level * given / have - NUDGE),
            np.maximum(rules.split(rules.budget) - rows(quota), 0),
            short,
            np.ceil(short * given / have - NUDGE),
        ]
    table = pl.DataFrame(dict(zip(COLUMNS, values, strict=True))).fill_nan(None)
    return table.select(pl.col(name).cast(dtype) for name, dtype in COLUMNS.items())
