"""Choose other images until no centre of chosen images is too near another centre.

Both sides of a conflict take turns to swap images. Once neither has a try left, both fall back on
their most central images, and only if those conflict too is an identity lost. Tries, falls and
losses are all finite, so the work ends.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.image_choice import image_ranks
from curation.algorithms.independent_set.crowd import find_conflicts
from curation.algorithms.search.exact import rounding
from curation.algorithms.search.gallery import Gallery
from curation.algorithms.steering.swaps import Nearby, swap_clear
from curation.arrays import Floats, Ints, Mask, Rows, unit

TRIES = 8
NEAREST = 128
"""A try looks at so many centres. The search after it looks at all."""
SCORES_AT_ONCE = 2**24
POOL = 0
"""The place of the pool's own centres among the obstacles."""


@dataclass(frozen=True)
class Obstacles:
    """Centres to keep clear of, and the pool's images as the same model sees them."""

    vectors: Rows
    centres: Floats
    threshold: float


class Conflict(NamedTuple):
    identity: int
    obstacles: int
    """The place of those that `match` is a centre of."""
    match: int
    score: float


@dataclass(frozen=True)
class Privileges:
    pinned: Mask
    """The images that are never swapped out."""
    seniority: Ints
    """Of two identities, the lower is the one that is lost."""
    excused: Mapping[int, Mapping[int, list[int]]]
    """By identity and place among the obstacles, the centres that are no conflict."""


def steer(
    index: IdentityIndex,
    clean: Mask,
    ranks: np.ndarray,
    chosen: Mask,
    obstacles: Sequence[Obstacles],
    changed: Ints,
    device: str = "cpu",
    privileges: Privileges | None = None,
) -> list[Conflict]:
    """End every conflict of the changed identities, and return those that cost an identity.

    Args:
        ranks: Each image's place in its identity's order of preference.
        chosen: Is changed in place. A lost identity is left without images.
        obstacles: First the centres of the pool's chosen images, which are kept up to date, then
            any references'.
    """
    privileges = privileges or Privileges(np.zeros_like(clean), np.zeros(len(index), int), {})
    steering = _Steering(index, clean, ranks, chosen, obstacles, privileges)
    steering.clear(np.flatnonzero(np.isin(steering.identities, changed)), device)
    obstacles[POOL].centres[steering.identities] = steering.pool.centres
    return steering.lost


class _Steering:
    """Numbers the identities that have chosen images from 0, and knows of no others."""

    def __init__(
        self,
        index: IdentityIndex,
        clean: Mask,
        ranks: np.ndarray,
        chosen: Mask,
        obstacles: Sequence[Obstacles],
        privileges: Privileges,
    ) -> None:
        self.privileges, self.pinned = privileges, privileges.pinned & chosen
        self.index, self.clean, self.ranks, self.chosen = index, clean, ranks, chosen
        self.identities = np.flatnonzero(index.count(chosen))
        self.pool = replace(obstacles[POOL], centres=obstacles[POOL].centres[self.identities])
        self.obstacles = [self.pool, *obstacles[POOL + 1 :]]
        self.sizes, self.quotas = (index.count(mask)[self.identities] for mask in (clean, chosen))
        movable = index.count(self.pinned)[self.identities] < self.quotas
        self.tries = np.where(movable & (self.quotas < self.sizes), TRIES, 0)
        self.waiting = np.zeros(len(self.identities), bool)
        self.lost: list[Conflict] = []

    def clear(self, changed: Ints, device: str) -> None:
        # Where many changed, the int8 search rules out most of them for less.
        many = len(changed) * 8 > len(self.identities)
        self.waiting[self._suspects(device) if many else changed] = True
        while len(queue := np.flatnonzero(self.waiting & (self.quotas > 0))):
            step = min(SCORES_AT_ONCE // max(len(each.centres) for each in self.obstacles) + 1, 256)
            for block in np.split(queue, range(step, len(queue), step)):
                self.waiting[block] = False
                found = dict(self._search(block))
                acted = [self._resolve(identity, near) for identity, near in found.items()]
                if any(acted):  # A move may have outdated the others' lists of what is near.
                    self.waiting[list(found)] = True

    def _suspects(self, device: str) -> Mask:
        """At least one side of every conflict: where they are few, that with more to spare."""
        everyone, most = np.arange(len(self.identities)), 4 * len(self.identities)
        graph, degree = find_conflicts(self.pool.centres, self.pool.threshold, device, most)
        suspects = degree > 0
        if graph is not None:
            room = np.argsort(self.sizes - self.quotas, kind="stable").argsort()
            first, second = graph.matrix.nonzero()
            suspects = np.isin(everyone, first[room[first] > room[second]])
        for each in self.obstacles[POOL + 1 :]:
            centres = self._centres(each, everyone)
            suspects |= Gallery(each.centres, device).best(centres, each.threshold).index >= 0
        return suspects

    def _search(self, block: Ints) -> Iterator[tuple[int, list[Ints]]]:
        """Those that may be in conflict, each with the nearest centres of all the obstacles."""
        scores = [self._centres(each, block) @ each.centres.T for each in self.obstacles]
        scores[POOL][np.arange(len(block)), block] = -np.inf
        for row, identity in enumerate(self.identities[block].tolist()):
            for place, excused in self.privileges.excused.get(identity, {}).items():
                columns = np.isin(self.identities, excused) if place == POOL else excused
                scores[place][row, columns] = -np.inf
        close = np.zeros(len(block), bool)
        for each, score in zip(self.obstacles, scores, strict=True):
            close |= score.max(axis=1) > each.threshold - rounding(each.centres.shape[1])
        for at in np.flatnonzero(close):
            yield int(block[at]), [_highest(score[at]) for score in scores]

    def _resolve(self, identity: int, near: list[Ints]) -> bool:
        """Take one step against the identity's worst conflict, if it has one."""
        conflict = self._worst(identity, near)
        if conflict is None:
            return False
        sides = [identity, conflict.match] if conflict.obstacles == POOL else [identity]
        if self.tries[identity] < self.tries[sides].max():
            self.waiting[conflict.match] = True
        elif self.tries[identity]:
            self._swap(identity, near)
        elif not self._fall_back(conflict, sides):
            self._lose(conflict, sides)
        return True

    def _worst(self, identity: int, near: list[Ints]) -> Conflict | None:
        worst, most = None, 0.0
        for place, (each, columns) in enumerate(zip(self.obstacles, near, strict=True)):
            scores = _scores(each.centres[columns], self._centres(each, np.array([identity])))
            if (excess := scores.max(initial=-1) - np.float32(each.threshold)) > most:
                at, most = scores.argmax(), excess
                worst = Conflict(identity, place, int(columns[at]), float(scores[at]))
        return worst

    def _swap(self, identity: int, near: list[Ints]) -> None:
        self.tries[identity] -= 1
        rows = self._rows(identity)
        rows = rows[np.argsort(self.ranks[rows], kind="stable")]
        nearby = [
            Nearby(each.vectors[rows], each.centres[columns], each.threshold)
            for each, columns in zip(self.obstacles, near, strict=True)
        ]
        choice = swap_clear(self.chosen[rows], nearby, self.pinned[rows])
        self._take(identity, rows[choice], nearby[POOL].images[choice])

    def _fall_back(self, conflict: Conflict, sides: list[int]) -> bool:
        """Take the most central images, if that is a change and ends the conflict."""
        each, central = self.obstacles[conflict.obstacles], list(map(self._most_central, sides))
        centres = [unit(each.vectors[rows].sum(axis=0)) for rows in central]
        other = centres[1] if len(sides) == 2 else each.centres[conflict.match]
        unchanged = self.chosen[np.concatenate(central)].all()
        if unchanged or _scores(centres[0], other) > np.float32(each.threshold):
            return False
        for side, rows in zip(sides, central, strict=True):
            self._take(side, rows, self.pool.vectors[rows])
        return True

    def _lose(self, conflict: Conflict, sides: list[int]) -> None:
        seniority = self.privileges.seniority[self.identities[sides]]
        loser, *winner = np.array(sides)[
            np.lexsort((np.negative(sides), self.sizes[sides], seniority))
        ]
        match = int(self.identities[winner[0]]) if winner else conflict.match
        self.lost.append(conflict._replace(identity=int(self.identities[loser]), match=match))
        self.chosen[self._rows(loser)] = False
        self.pool.centres[loser], self.quotas[loser] = 0, 0

    def _take(self, identity: int, rows: Ints, images: Floats) -> None:
        self.chosen[self._rows(identity)] = False
        self.chosen[rows] = True
        self.pool.centres[identity], self.waiting[identity] = unit(images.sum(axis=0)), True

    def _most_central(self, identity: int) -> Ints:
        rows = self._rows(identity)
        ranks = image_ranks(self.pool.vectors[rows[None]], "central")[0]
        return np.sort(rows[np.lexsort((ranks, ~self.pinned[rows]))][: self.quotas[identity]])

    def _rows(self, identity: int) -> Ints:
        return self.index.rows(self.identities[[identity]], self.clean)

    def _centres(self, obstacles: Obstacles, identities: Ints) -> Floats:
        if obstacles.vectors is self.pool.vectors:
            return self.pool.centres[identities]
        return self.index.centres(obstacles.vectors, self.chosen, self.identities[identities])


def _scores(centres: Floats, centre: Floats) -> Floats:
    """One sum for each pair, so that a verdict is the same from either side."""
    return np.minimum((centres * centre).sum(axis=-1), 1)


def _highest(scores: Floats) -> Ints:
    count = min(NEAREST, len(scores))
    highest = np.sort(np.argpartition(scores, -count)[-count:])
    return highest[np.isfinite(scores[highest])]
