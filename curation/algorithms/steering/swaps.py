"""Move the centre of one identity's chosen images away from a few nearby centres."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from curation.arrays import Floats, Ints, Mask

CANDIDATES = 24
"""Each step weighs every swap of so many leaving and so many entering."""
MOST_STEPS = 2 * CANDIDATES
CLEARANCE = 1e-4
"""Aim this far under the threshold, so that rounding cannot undo a swap."""


@dataclass(frozen=True)
class Nearby:
    """One identity's images, and the centres that it must keep clear of, by one model."""

    images: Floats
    centres: Floats
    threshold: float

    @cached_property
    def pulls(self) -> Floats:
        return self.images @ self.centres.T

    def blame(self, chosen: Mask) -> Floats:
        """How fast each image would add to the excess, by its gradient."""
        total = chosen @ self.images
        length = np.linalg.norm(total)
        scores = chosen @ self.pulls / length
        over = scores > self.threshold - CLEARANCE
        return self.pulls @ over - (scores @ over) * (self.images @ total) / length

    def excess_after(self, chosen: Mask, leaving: Ints, entering: Ints) -> Floats:
        """The sum of all scores' excess, for each swap of a row of images for another."""
        kept = chosen @ self.images - self.images[leaving].sum(axis=1)
        added = self.images[entering].sum(axis=1)
        squares = (kept**2).sum(axis=1)[:, None] + 2 * kept @ added.T + (added**2).sum(axis=1)
        pulls = chosen @ self.pulls - self.pulls[leaving].sum(axis=1)
        pulls = pulls[:, None] + self.pulls[entering].sum(axis=1)
        scores = pulls / np.sqrt(np.maximum(squares, 1e-12))[..., None]
        return np.maximum(scores - (self.threshold - CLEARANCE), 0).sum(axis=2)


def swap_clear(chosen: Mask, nearby: Sequence[Nearby], pinned: Mask | np.bool_ = np.False_) -> Mask:
    """Swap images until the choice is clear or stops improving. Earlier images are preferred.

    The first swap is made even if it is for the worse: that hands the conflict to a neighbour,
    who may have more room. The cost is linear in the images, which are swapped in bundles when
    there are many. Those that are `pinned` stay.
    """
    bundle = max(min(np.count_nonzero(chosen & ~pinned), (~chosen).sum()) // CANDIDATES, 1)
    chosen, least = chosen.copy(), np.inf
    for _ in range(MOST_STEPS):
        order = np.argsort(np.sum([each.blame(chosen) for each in nearby], axis=0), kind="stable")
        leaving = order[(chosen & ~pinned)[order]][::-1][: CANDIDATES * bundle].reshape(-1, bundle)
        entering = order[~chosen[order]][: CANDIDATES * bundle].reshape(-1, bundle)
        if not len(leaving):
            break
        excess = np.sum([each.excess_after(chosen, leaving, entering) for each in nearby], axis=0)
        if excess.min() >= least:
            break
        least = excess.min()
        sacrifice = entering.sum(axis=1) - leaving.sum(axis=1)[:, None]
        best = np.where(excess == least, sacrifice, np.inf).argmin()
        out, into = np.unravel_index(best, excess.shape)
        chosen[leaving[out]], chosen[entering[into]] = False, True
        if least == 0:
            break
    return chosen
