"""Which of an identity's clean images to take first."""

from typing import Literal

import numpy as np

from curation.arrays import Floats, Ints

ImageRule = Literal["middling", "farthest", "central", "random"]

HARD = 0.25
"""The share of an identity's images, the least central, that count as hard."""
HANDICAP = 3
"""Over 1, so that being harder costs an image more than being unlike the others gains it."""
MOST_COMPARED = 2048
"""A larger identity is ranked in parts that take turns, which keeps the cost linear."""


def image_ranks(batch: Floats, rule: ImageRule, *, central_first: bool = False) -> Ints:
    """Rank each identity's images, so that a larger quota only adds images.

    Args:
        batch: Unit vectors, (identities, images, width).
        rule: `farthest` starts from the least central image, and always takes next the one least
            like any before it. `middling` does so with a handicap on hard images, which include
            the strangers that cleaning missed. `central` takes the most central first, and
            `random` is a fixed shuffle.
        central_first: Start from the most central image, whatever the rule.
    """
    count, size, _ = batch.shape
    # Each image's mean similarity to the others.
    centrality = (np.einsum("ind,id->in", batch, batch.sum(axis=1)) - 1) / max(size - 1, 1)
    if rule == "central":
        key = -centrality
    elif rule == "random":
        key = np.tile(np.random.default_rng(0).random(size), (count, 1))
    else:
        floor = np.quantile(centrality, HARD if rule == "middling" else 0, axis=1, keepdims=True)
        handicap = HANDICAP * np.maximum(floor - centrality, 0)
        start = -centrality if central_first else abs(centrality - floor)
        key, parts = np.empty((count, size)), -(-size // MOST_COMPARED)
        for part in (np.s_[:, first::parts] for first in range(parts)):
            key[part] = _farthest_first(batch[part], start[part].argmin(axis=1), handicap[part])
    if central_first:
        key[np.arange(count), centrality.argmax(axis=1)] = -np.inf
    return key.argsort(axis=1, kind="stable").argsort(axis=1)


def _farthest_first(batch: Floats, pick: Ints, handicap: Floats) -> Ints:
    count, size, _ = batch.shape
    similarity, each = batch @ batch.mT, np.arange(count)
    ranks = np.empty((count, size), np.int64)
    nearest = np.full((count, size), -np.inf, np.float32)
    for rank in range(size):
        ranks[each, pick] = rank
        np.maximum(nearest, similarity[each, pick], out=nearest)
        nearest[each, pick] = np.inf
        pick = (nearest + handicap).argmin(axis=1)
    return ranks
