"""Select images, then fix the selection until it keeps every promise.

Sampling moves centres and the copy check removes images, so each can undo a check already
made. Only what is dropped, waived or unpinned for good gives the checks new work, so the loop
ends.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from curation.algorithms.image_choice import image_ranks
from curation.algorithms.steering.steer import POOL, Conflict, Obstacles, steer
from curation.arrays import Ints, Mask
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.precedence import claims, privileges_of, to_hold_out
from curation.pipeline.steps.de_overlap import drop_copies, recheck
from curation.pipeline.steps.separate import compete_again
from curation.pipeline.verdicts import Verdicts, Waiver
from curation.pipeline.waivers import waive
from curation.runs.reasons import Reason


@dataclass
class Selection:
    """Settles on a selection, changing the verdicts as it goes."""

    pool: Pool
    verdicts: Verdicts
    context: Context
    quotas: Callable[[Ints, list[Ints]], Ints]
    """From each identity's available images, and the claims on them, to the number that it gets."""

    def __post_init__(self) -> None:
        self.vectors, self.index = self.pool.vectors, self.pool.index
        self.images, self.identities = self.verdicts.images, self.verdicts.identities
        images, identities = len(self.vectors), len(self.index)
        self.chosen: Mask = np.zeros(images, bool)
        self.held_out: Ints = np.empty(0, np.int64)
        self._standing = self.pool.rulings.images.standing
        self._pins = self._standing.copy()
        """Above 0 for an image that steering must leave chosen."""
        self._rank = np.zeros(images, np.int32)
        self._ranked = np.zeros(identities, bool)
        self._unchecked = np.zeros(identities, bool)
        self._centres = np.zeros_like(self.verdicts.centres)
        """The centres of the chosen images, as of the last check."""

    def settle(self) -> None:
        self._choose()
        while self._drop_copies() or self._fix_centres():
            self._choose()

    def _choose(self) -> None:
        """Bring each identity's chosen images to its quota."""
        clean, settings = self.images.undecided, self.context.settings
        rule = settings.choose_images
        central_first = settings.repeat_central > 0 or settings.max_images == 1
        available = self.index.count(clean) * self.identities.undecided
        claimed = claims(self.pool, clean)
        self.held_out = to_hold_out(available >= 2, claimed, self.pool)[: settings.holdout]
        offered = available.copy()
        offered[self.held_out] = 0
        quota = self.quotas(offered, claimed)
        quota[self.held_out] = available[self.held_out]

        unranked = np.flatnonzero((quota > 0) & (quota < available) & ~self._ranked)
        for _, rows in self.index.batches(self.index.rows(unranked, clean)):
            self._rank[rows] = image_ranks(self.vectors[rows], rule, central_first=central_first)
        self._ranked[unranked] = True

        stale = np.flatnonzero(quota != self.index.count(self.chosen))
        rows = self.index.rows(stale, clean)
        owner = self.index.owner[rows]
        # What is chosen already comes first, since it may have been chosen to clear a conflict.
        rows = rows[
            np.lexsort((self._rank[rows], ~self.chosen[rows], -self._standing[rows], owner))
        ]
        self.chosen[rows] = np.arange(len(rows)) - np.searchsorted(owner, owner) < quota[owner]
        self._unchecked[stale] = True

    def _drop_copies(self) -> bool:
        """Drop chosen images that copy a reference image, or stand under two identities."""
        unchecked = self.chosen & ~self.verdicts.copy_checked
        drop_copies(np.flatnonzero(unchecked), self.verdicts, self.context)
        self._drop_shared()
        dropped = self.chosen & ~self.images.undecided
        if not dropped.any():
            return False
        self.chosen &= ~dropped
        moved = np.unique(self.index.owner[dropped])
        self._unchecked[moved] = True
        self.verdicts.centres[moved] = self.index.centres(
            self.vectors, self.images.undecided, moved
        )
        recheck(moved, self.pool, self.verdicts, self.context)
        self._reopen(moved)
        return True

    def _drop_shared(self) -> None:
        """An image chosen by two identities stays with the one whose centre is nearer."""
        rows = np.flatnonzero(self.chosen & self.images.undecided)
        _, which, counts = np.unique(self.pool.vector_hashes[rows], False, True, True)
        rows, which = rows[counts[which] > 1], which[counts[which] > 1]
        nearness = self.index.centre_similarity(self.vectors, rows, self.verdicts.centres)
        order = np.lexsort((-nearness, -self._standing[rows], which))
        rows, which = rows[order], which[order]
        keeper = rows[np.searchsorted(which, which)]
        self.images.assign(rows[rows != keeper], Reason.SAME_IMAGE, 1, image=keeper[rows != keeper])

    def _fix_centres(self) -> bool:
        """Check the centres of the chosen images. Choose others, or else drop the identity."""
        changed = np.flatnonzero(self._unchecked)
        if not len(changed):
            return False
        self._unchecked[:] = False
        self._centres[changed] = self.index.centres(self.vectors, self.chosen, changed)
        checks, clean = self.context.checks, self.images.undecided
        obstacles = [Obstacles(self.vectors, self._centres, self.context.identity_threshold)]
        obstacles += [Obstacles(c.pool.vectors, c.people.centres, c.threshold) for c in checks]
        privileges = privileges_of(self._pins > 0, self.pool, self.verdicts, checks)
        state = self.index, clean, self._rank, self.chosen
        lost = steer(*state, obstacles, changed, self.context.device, privileges)
        gone = [each.identity for each in lost if self._lose(each, obstacles[each.obstacles])]
        self._reopen(np.array(gone, np.int64))
        return True

    def _lose(self, conflict: Conflict, obstacles: Obstacles) -> bool:
        """Drop an identity, unless a decision waives the conflict or it has images to unpin."""
        identity, place, match, score = conflict
        reason, who = Reason.SELECTION_NEAR_IDENTITY, (np.array(match), np.array(-1))
        if place != POOL:
            check = self.context.checks[place - 1]
            reason, who = Reason.SELECTION_NEAR_REFERENCE, check.who(who[0])
            match = check.individuals[check.first_image[match]]
        waiver = Waiver(identity, -1, reason, int(match), score, obstacles.threshold)
        if waive(waiver, self.pool, self.verdicts):
            return False
        pins = self._pins[self.index.starts[identity] : self.index.starts[identity + 1]]
        if pins.any():
            pins[pins == pins[pins > 0].min()] = 0
            return False
        self.identities.assign(identity, reason, score, obstacles.threshold, *who)
        return True

    def _reopen(self, changed: Ints) -> None:
        compete_again(changed, self.pool, self.verdicts, self.context)
