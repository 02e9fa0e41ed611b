"""Select images, then fix the selection until it keeps every promise.

Sampling moves centres and the copy check removes images, so each can undo a check already
made. Every round drops something for good or uses up one of a fixed number of tries, so the
loop ends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from curation.algorithms.image_choice import Obstacles, steer, variety_ranks
from curation.algorithms.search.gallery import Gallery
from curation.arrays import Ints, Mask, unit
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.steps.de_overlap import recheck
from curation.pipeline.steps.separate import compete_again
from curation.pipeline.verdicts import Verdicts
from curation.runs.reasons import Reason

TRIES = 8
"""How often one identity may choose other images."""


@dataclass
class Selection:
    """Settles on a selection, changing the verdicts as it goes."""

    pool: Pool
    verdicts: Verdicts
    context: Context
    quotas: Callable[[Ints], Ints]
    """From each identity's available images to the number that it gets."""

    def __post_init__(self) -> None:
        self.vectors, self.index = self.pool.vectors, self.pool.index
        self.images, self.identities = self.verdicts.images, self.verdicts.identities
        images, identities = len(self.vectors), len(self.index)
        self.chosen: Mask = np.zeros(images, bool)
        self.held_out: Ints = np.empty(0, np.int64)
        self._rank = np.zeros(images, np.int32)
        self._ranked = np.zeros(identities, bool)
        self._unchecked = np.zeros(identities, bool)
        self._tries = np.zeros(identities, int)
        self._centres = np.zeros_like(self.verdicts.centres)
        """The centres of the chosen images, as of the last check."""

    def settle(self) -> None:
        self._choose()
        while self._drop_copies() or self._fix_centres():
            self._choose()

    def _choose(self) -> None:
        """Bring each identity's chosen images to its quota."""
        clean, settings = self.images.undecided, self.context.settings
        central_first = settings.repeat_central > 0 or settings.max_images == 1
        available = self.index.count(clean) * self.identities.undecided
        self.held_out = np.flatnonzero(available >= 2)[: settings.holdout]
        offered = available.copy()
        offered[self.held_out] = 0
        quota = self.quotas(offered)
        quota[self.held_out] = available[self.held_out]

        unranked = np.flatnonzero((quota > 0) & (quota < available) & ~self._ranked)
        for _, rows in self.index.batches(self.index.rows(unranked, clean)):
            self._rank[rows] = variety_ranks(self.vectors[rows], central_first=central_first)
        self._ranked[unranked] = True

        stale = np.flatnonzero(quota != self.index.count(self.chosen))
        rows = self.index.rows(stale, clean)
        owner = self.index.owner[rows]
        # What is chosen already comes first, since it may have been chosen to clear a conflict.
        rows = rows[np.lexsort((self._rank[rows], ~self.chosen[rows], owner))]
        self.chosen[rows] = np.arange(len(rows)) - np.searchsorted(owner, owner) < quota[owner]
        self._unchecked[stale] = True

    def _drop_copies(self) -> bool:
        """Drop chosen images that copy a reference image, or stand under two identities."""
        rows = np.flatnonzero(self.chosen & ~self.verdicts.copy_checked)
        for check in self.context.checks:
            self.verdicts.copy_checked[rows] = True
            (match, score, _), limit = check.nearest_images(rows), check.copy_threshold
            over, reason = score > np.float32(limit), Reason.COPY_OF_REFERENCE
            self.images.assign(rows[over], reason, score[over], limit, image=match[over])
            rows = rows[~over]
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
        order = np.lexsort((-nearness, which))
        rows, which = rows[order], which[order]
        keeper = rows[np.searchsorted(which, which)]
        self.images.assign(rows[rows != keeper], Reason.SAME_IMAGE, 1, image=keeper[rows != keeper])

    def _fix_centres(self) -> bool:
        """Check the centres of the chosen images. Choose others, or else drop the identity."""
        changed = np.flatnonzero(self._unchecked)
        self._unchecked[:] = False
        self._centres[changed] = self.index.centres(self.vectors, self.chosen, changed)
        changed = changed[self.index.count(self.chosen)[changed] > 0]
        if not len(changed):
            return False
        standing = self.identities.undecided
        troubled = self._fix_overlap(changed) | self._fix_conflicts(changed)
        self._reopen(np.flatnonzero(standing & ~self.identities.undecided))
        return troubled

    def _fix_overlap(self, changed: Ints) -> bool:
        troubled = False
        for check in self.context.checks:
            if check.pool is self.pool:
                centres = self._centres[changed]
            else:
                centres = self.index.centres(check.pool.vectors, self.chosen, changed)
            index, score, _ = check.people.gallery.best(centres, check.threshold)
            for at in np.flatnonzero((index >= 0) & self.identities.undecided[changed]):
                troubled = True
                if not self._choose_others(changed[at]):
                    reason = Reason.SELECTION_NEAR_REFERENCE
                    self._drop(
                        changed[at],
                        reason,
                        score[at],
                        check.threshold,
                        *check.who(index[at]),
                    )
        return troubled

    def _fix_conflicts(self, changed: Ints) -> bool:
        threshold, sizes = self.context.identity_threshold, self.index.count(self.images.undecided)
        conflicts: set[tuple[int, ...]] = set()
        gallery = Gallery(self._centres, self.context.device)
        for rows, others, _ in gallery.pairs(self._centres[changed], threshold):
            pairs = np.sort(np.stack([changed[rows], others], axis=1), axis=1)
            conflicts.update(map(tuple, pairs[pairs[:, 0] != pairs[:, 1]].tolist()))
        for first, second in sorted(conflicts):
            if self._unchecked[[first, second]].any():
                # One has just left or chosen again, so the next round judges the pair afresh.
                continue
            stays, goes = (first, second) if sizes[first] >= sizes[second] else (second, first)
            if self._choose_others(stays) or self._choose_others(goes):
                continue
            # A try that left some other conflict standing may still have cleared this one.
            score = float(self._centres[stays] @ self._centres[goes])
            if score > threshold or not self._unchecked[[stays, goes]].any():
                self._drop(goes, Reason.SELECTION_NEAR_IDENTITY, score, threshold, stays)
        return bool(conflicts)

    def _choose_others(self, identity: int) -> bool:
        """Steer an identity's choice away from every centre that it is too near."""
        rows = self.index.rows(np.array([identity]), self.images.undecided)
        if self._tries[identity] == TRIES or self.chosen[rows].all():
            return False
        self._tries[identity] += 1
        images = self.vectors[rows]
        obstacles = [Obstacles(images, self._centres, self.context.identity_threshold, identity)]
        obstacles += [
            Obstacles(c.pool.vectors[rows], c.people.centres, c.threshold)
            for c in self.context.checks
        ]
        choice, clear = steer(self.chosen[rows], obstacles)
        self.chosen[rows] = choice
        self._centres[identity] = unit(images[choice].sum(axis=0))
        self._unchecked[identity] = True
        return clear

    def _drop(self, identity: int, reason: Reason, score: float, limit: float, *match: Any) -> None:
        self.identities.assign(identity, reason, score, limit, *match)
        self._centres[identity] = 0
        self._unchecked[identity] = True

    def _reopen(self, changed: Ints) -> None:
        compete_again(changed, self.pool, self.verdicts, self.context)
