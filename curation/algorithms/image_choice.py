"""Which of an identity's clean images to take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curation.arrays import Floats, Mask, unit

_NEAREST = 16
_SWAPS_TRIED = 24
_CLEARANCE = 1e-4


def variety_ranks(batch: Floats, *, central_first: bool) -> np.ndarray:
    """Rank each identity's images so that every prefix is varied.

    Each next image is the one least like any before it, so near-identical images come last,
    and a larger quota only adds images.
    """
    count, size, _ = batch.shape
    similarity = batch @ batch.mT
    centrality = similarity.sum(axis=2)
    each = np.arange(count)
    ranks = np.empty((count, size), np.int32)
    nearest = np.full((count, size), -np.inf, np.float32)
    pick = centrality.argmax(axis=1) if central_first else centrality.argmin(axis=1)
    for rank in range(size):
        ranks[each, pick] = rank
        np.maximum(nearest, similarity[each, pick], out=nearest)
        nearest[each, pick] = np.inf
        pick = nearest.argmin(axis=1)
    return ranks


@dataclass(frozen=True)
class Obstacles:
    """Centres that the centre of some of `images` must not be over `threshold` against."""

    images: Floats
    centres: Floats
    threshold: float
    own: int | None = None
    """The identity's own row in `centres`, if it has one."""

    def excess(self, chosen: Mask) -> Floats:
        excess = self.centres @ unit(self.images[chosen].sum(axis=0)) - self.threshold
        if self.own is not None:
            excess[self.own] = -np.inf
        return excess


def steer(chosen: Mask, obstacles: Sequence[Obstacles]) -> tuple[Mask, bool]:
    """Swap as few chosen images as it takes to clear every obstacle.

    Returns the best choice found, and whether it is clear.
    """
    best, least = chosen, np.inf
    for _ in range(2 * int(chosen.sum()) + 1):
        excesses = [each.excess(chosen) for each in obstacles]
        worst = max(float(excess.max()) for excess in excesses)
        if worst >= least:
            break
        best, least = chosen, worst
        if worst < -_CLEARANCE or chosen.all():
            break
        chosen = _best_swap(chosen, obstacles, excesses)
    return best, least <= 0


def _best_swap(chosen: Mask, obstacles: Sequence[Obstacles], excesses: list[Floats]) -> Mask:
    tightest = int(np.argmax([excess.max() for excess in excesses]))
    worst = obstacles[tightest]
    by_pull = np.argsort(worst.images @ worst.centres[excesses[tightest].argmax()], kind="stable")
    leaving = by_pull[chosen[by_pull]][-_SWAPS_TRIED:]
    entering = by_pull[~chosen[by_pull]][:_SWAPS_TRIED]

    after = np.full((len(leaving), len(entering)), -np.inf, np.float32)
    for each, excess in zip(obstacles, excesses, strict=True):
        near = np.argsort(-excess, kind="stable")[:_NEAREST]
        near = near[np.isfinite(excess[near])]
        total = each.images[chosen].sum(axis=0)
        centres = unit(total - each.images[leaving][:, None] + each.images[entering])
        scores = (centres @ each.centres[near].T).max(axis=2, initial=-np.inf)
        after = np.maximum(after, scores - each.threshold)
    out, into = np.unravel_index(after.argmin(), after.shape)
    swapped = chosen.copy()
    swapped[leaving[out]], swapped[entering[into]] = False, True
    return swapped
