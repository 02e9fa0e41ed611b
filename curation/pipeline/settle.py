"""Select images, then mend the selection until it keeps every promise.

Sampling moves centres and the copy check removes images, so each can undo a check already
made. Every round drops something for good or uses up one of a fixed number of tries, so the
loop ends.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.image_choice import Obstacles, steer, variety_ranks
from curation.algorithms.search.gallery import Gallery
from curation.arrays import Ints, Mask, Rows, unit
from curation.pipeline.overlap import OverlapCheck, drop_matched, drop_near_centres, drop_small
from curation.pipeline.roster import Roster
from curation.runs.verdicts import Reason, Verdicts

TRIES = 8
"""How often one identity may choose other images."""


@dataclass
class Selection:
    """Settles on a selection, changing `images` and `roster` as it goes."""

    vectors: Rows
    vector_hashes: np.ndarray
    groups: IdentityIndex
    screens: Sequence[OverlapCheck]
    images: Verdicts
    roster: Roster
    quotas: Callable[[Ints], Ints]
    """From each identity's available images to the number that it gets."""
    min_images: int
    holdout: int
    central_first: bool

    def __post_init__(self) -> None:
        images, identities = len(self.vectors), len(self.groups)
        self.identities = self.roster.identities
        self.chosen: Mask = np.zeros(images, bool)
        self.copy_checked: Mask = np.zeros(images, bool)
        self.held_out: Ints = np.empty(0, np.int64)
        self._rank = np.zeros(images, np.int32)
        self._ranked = np.zeros(identities, bool)
        self._unchecked = np.zeros(identities, bool)
        self._tries = np.zeros(identities, int)
        self._centres = np.zeros_like(self.roster.centres)
        """The centres of the chosen images, as of the last check."""

    def settle(self) -> None:
        self._choose()
        while self._drop_copies() or self._mend_centres():
            self._choose()

    def _choose(self) -> None:
        """Bring each identity's chosen images to its quota."""
        clean = self.images.open
        available = self.groups.count(clean) * self.identities.open
        self.held_out = np.flatnonzero(available >= 2)[: self.holdout]
        offered = available.copy()
        offered[self.held_out] = 0
        quota = self.quotas(offered)
        quota[self.held_out] = available[self.held_out]

        unranked = np.flatnonzero((quota > 0) & (quota < available) & ~self._ranked)
        for _, rows in self.groups.batches(self.groups.rows(unranked, clean)):
            self._rank[rows] = variety_ranks(self.vectors[rows], central_first=self.central_first)
        self._ranked[unranked] = True

        stale = np.flatnonzero(quota != self.groups.count(self.chosen))
        rows = self.groups.rows(stale, clean)
        owner = self.groups.owner[rows]
        # What is chosen already comes first, since it may have been chosen to clear a conflict.
        rows = rows[np.lexsort((self._rank[rows], ~self.chosen[rows], owner))]
        self.chosen[rows] = np.arange(len(rows)) - np.searchsorted(owner, owner) < quota[owner]
        self._unchecked[stale] = True

    def _drop_copies(self) -> bool:
        """Drop chosen images that copy a reference image, or stand under two identities."""
        rows = np.flatnonzero(self.chosen & ~self.copy_checked)
        for screen in self.screens:
            self.copy_checked[rows] = True
            matches, reason = screen.nearest_images(rows), Reason.COPY_OF_REFERENCE
            rows = rows[~drop_matched(self.images, rows, matches, screen.copy_threshold, reason)]
        self._drop_shared()
        dropped = self.chosen & ~self.images.open
        if not dropped.any():
            return False
        self.chosen &= ~dropped
        moved = np.unique(self.groups.owner[dropped])
        self._unchecked[moved] = True
        self.roster.centres[moved] = self.groups.centres(self.vectors, self.images.open, moved)
        drop_near_centres(moved, self.groups, self.screens, self.images, self.identities)
        drop_small(self.groups, self.images, self.identities, self.min_images)
        self._reopen(moved)
        return True

    def _drop_shared(self) -> None:
        """An image chosen by two identities stays with the one whose centre is nearer."""
        rows = np.flatnonzero(self.chosen & self.images.open)
        _, which, counts = np.unique(self.vector_hashes[rows], False, True, True)
        rows, which = rows[counts[which] > 1], which[counts[which] > 1]
        nearness = self.groups.centre_similarity(self.vectors, rows, self.roster.centres)
        order = np.lexsort((-nearness, which))
        rows, which = rows[order], which[order]
        keeper = rows[np.searchsorted(which, which)]
        self.images.give(rows[rows != keeper], Reason.SAME_IMAGE, 1, match=keeper[rows != keeper])

    def _mend_centres(self) -> bool:
        """Check the centres of the chosen images. Choose others, or else drop the identity."""
        changed = np.flatnonzero(self._unchecked)
        self._unchecked[:] = False
        self._centres[changed] = self.groups.centres(self.vectors, self.chosen, changed)
        changed = changed[self.groups.count(self.chosen)[changed] > 0]
        if not len(changed):
            return False
        standing = self.identities.open
        troubled = self._mend_overlap(changed) | self._mend_conflicts(changed)
        self._reopen(np.flatnonzero(standing & ~self.identities.open))
        return troubled

    def _mend_overlap(self, changed: Ints) -> bool:
        troubled = False
        for screen in self.screens:
            if screen.vectors is self.vectors:
                centres = self._centres[changed]
            else:
                centres = self.groups.centres(screen.vectors, self.chosen, changed)
            index, score, _ = screen.gallery.best(centres, screen.threshold)
            for at in np.flatnonzero((index >= 0) & self.identities.open[changed]):
                troubled = True
                if not self._choose_others(changed[at]):
                    reason = Reason.SELECTION_NEAR_REFERENCE
                    self._drop(
                        changed[at],
                        reason,
                        score[at],
                        screen.threshold,
                        screen.first_image[index[at]],
                    )
        return troubled

    def _mend_conflicts(self, changed: Ints) -> bool:
        threshold, sizes = self.roster.threshold, self.groups.count(self.images.open)
        conflicts: set[tuple[int, ...]] = set()
        gallery = Gallery(self._centres, self.roster.device)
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
        rows = self.groups.rows(np.array([identity]), self.images.open)
        if self._tries[identity] == TRIES or self.chosen[rows].all():
            return False
        self._tries[identity] += 1
        images = self.vectors[rows]
        obstacles = [Obstacles(images, self._centres, self.roster.threshold, identity)]
        obstacles += [Obstacles(s.vectors[rows], s.centres, s.threshold) for s in self.screens]
        choice, clear = steer(self.chosen[rows], obstacles)
        self.chosen[rows] = choice
        self._centres[identity] = unit(images[choice].sum(axis=0))
        self._unchecked[identity] = True
        return clear

    def _drop(self, identity: int, reason: Reason, score: float, limit: float, match: int) -> None:
        self.identities.give(identity, reason, score, limit, match)
        self._centres[identity] = 0
        self._unchecked[identity] = True

    def _reopen(self, changed: Ints) -> None:
        self.roster.reopen(changed, self.groups.count(self.images.open))
