"""Which identities stand, given that no two of them may conflict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curation.algorithms.independent_set.separate import Separation, separate
from curation.algorithms.search.gallery import Gallery
from curation.arrays import Floats, Ints
from curation.runs.verdicts import Reason, Verdicts


@dataclass(frozen=True)
class Roster:
    identities: Verdicts
    centres: Floats
    threshold: float
    device: str

    def separate(
        self, sizes: Ints, listed: Ints, group: Ints, shares: Sequence[float]
    ) -> Separation:
        """Keep the largest set without a conflict, and name each loser's nearest winner."""
        entrants = np.flatnonzero(self.identities.open)
        result = separate(
            self.centres[entrants],
            sizes[entrants],
            self.threshold,
            group=group[entrants] if shares else None,
            shares=shares or None,
            listed=np.argsort(listed[entrants]),
            device=self.device,
        )
        self._evict_conflicting(entrants[~result.kept])
        return result

    def reopen(self, changed: Ints, sizes: Ints) -> None:
        """Some identities moved or left. They, and those they had evicted, compete again."""
        evicted = self.identities.reason == Reason.CENTRE_NEAR_IDENTITY
        freed = np.flatnonzero(evicted & np.isin(self.identities.match, changed))
        free = self._evict_conflicting(np.union1d(freed, changed[self.identities.open[changed]]))
        if len(free) > 1:
            kept = separate(self.centres[free], sizes[free], self.threshold).kept
            self._evict_conflicting(free[~kept])

    def _evict_conflicting(self, entrants: Ints) -> Ints:
        """Admit the entrants that conflict with no other standing identity, and return them."""
        self.identities.give(entrants, Reason.NO_ROOM)
        standing = np.setdiff1d(np.flatnonzero(self.identities.open), entrants)
        if not len(entrants) or not len(standing):
            return entrants
        gallery = Gallery(self.centres[standing], self.device)
        index, score, _ = gallery.best(self.centres[entrants], self.threshold)
        lost = index >= 0
        reason, winners = Reason.CENTRE_NEAR_IDENTITY, standing[index[lost]]
        self.identities.give(entrants[lost], reason, score[lost], self.threshold, winners)
        return entrants[~lost]
