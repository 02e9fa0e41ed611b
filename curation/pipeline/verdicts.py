"""The fate of each image and identity so far, in the pool's order."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from curation.algorithms.identity_index import IdentityIndex
from curation.arrays import Floats, Ints, Mask
from curation.runs.reasons import CLEAN, Reason
from curation.runs.record import Json, SeparationRecord

UNDECIDED = -1
"""In place of a reason, for what has passed every check so far."""


@dataclass(frozen=True)
class Fates:
    """Of all the images, or of all the identities."""

    reason: np.ndarray
    score: Floats
    threshold: Floats
    matched_identity: np.ndarray
    """What it was too near, in the pool that its reason is `against`, or -1."""
    matched_image: np.ndarray
    """The same, where one image was matched. Its identity need not be given."""
    overruled: np.ndarray
    """A reason that was set aside, or `UNDECIDED`."""

    @classmethod
    def blank(cls, count: int) -> Self:
        scores, matches = np.full((2, count), np.nan, np.float32), np.full((2, count), -1, np.int32)
        reasons = np.full((2, count), UNDECIDED, np.int8)
        return cls(reasons[0], scores[0], scores[1], matches[0], matches[1], reasons[1])

    def __getitem__(self, rows: Any) -> "Fates":
        return Fates(*(column[rows] for column in vars(self).values()))

    def __setitem__(self, rows: Any, fates: "Fates") -> None:
        matches = fates.matched_identity, fates.matched_image
        self.assign(rows, fates.reason, fates.score, fates.threshold, *matches)

    @property
    def undecided(self) -> Mask:
        return self.reason == UNDECIDED

    @property
    def clean(self) -> Mask:
        return self.undecided | self.with_status(*CLEAN)

    def with_status(self, *statuses: str) -> Mask:
        return np.isin(self.reason, Reason.giving(*statuses))

    def assign(
        self,
        rows: Any,
        reason: Any,
        score: Any = np.nan,
        threshold: Any = np.nan,
        identity: Any = -1,
        image: Any = -1,
    ) -> None:
        self.reason[rows], self.score[rows], self.threshold[rows] = reason, score, threshold
        self.matched_identity[rows], self.matched_image[rows] = identity, image

    def overrule(self, rows: Any) -> None:
        self.overruled[rows] = self.reason[rows]
        self.assign(rows, UNDECIDED)


class Waiver(NamedTuple):
    """A match over its threshold that a decision lets stand."""

    identity: int
    image: int
    """-1 for the identity's centre."""
    reason: Reason
    match: int
    """Another identity, or one of the references' `individuals`."""
    score: float
    threshold: float


@dataclass
class Verdicts:
    """The fates, and what the steps found out on the way.

    An image that is left undecided shares the fate of its identity.
    """

    images: Fates
    identities: Fates
    copy_checked: Mask
    identity_similarity: Floats
    """Each image against the rest of its identity."""
    gained: Ints
    """How many more clean images each identity has than cleaning left it."""
    guests: Mask
    """The identities that lost as duplicates and stand by a decision. They evict nobody."""
    waivers: dict[tuple[object, ...], Waiver] = field(default_factory=dict)
    excused: dict[tuple[int, int], int] = field(default_factory=dict)
    """The one real person whom an identity, or an image of it, may be near."""
    centres: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """Of each identity's clean images, from separation on."""
    labels: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The label columns of identities.parquet."""
    cleaning_thresholds: dict[str, Json] = field(default_factory=dict)
    """Each source's `neighbour_threshold` and `stranger_cut`."""
    separation: SeparationRecord = field(default_factory=lambda: SeparationRecord())

    @classmethod
    def blank(cls, index: IdentityIndex) -> Self:
        count = len(index.owner)
        unknown = np.full(count, np.nan, np.float32)
        fates, none = (Fates.blank(count), Fates.blank(len(index))), np.zeros(len(index), np.int64)
        return cls(*fates, np.zeros(count, bool), unknown, none, none.astype(bool))

    def record(self, waiver: Waiver) -> None:
        """One waiver stands for an image, an identity and its real person, or a pair."""
        identity, image, reason, match = waiver[:4]
        real = reason.against == "references"
        key = ("real", identity, image) if real else (min(identity, match), max(identity, match))
        if key not in self.waivers or waiver.score > self.waivers[key].score:
            self.waivers[key] = waiver
        fates, row = (self.identities, identity) if image < 0 else (self.images, image)
        if real or fates.overruled[row] == UNDECIDED:
            fates.overruled[row] = reason

    def copy(self) -> Self:
        return deepcopy(self)
