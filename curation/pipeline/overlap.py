"""Drop what resembles the real people of the references."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.search.gallery import Gallery, Matches
from curation.arrays import Floats, Ints, Mask, Rows
from curation.runs.schema import RECORDED_FROM
from curation.runs.verdicts import Reason, Verdicts


@dataclass(frozen=True)
class OverlapCheck:
    """The pool and the references as one model sees them."""

    vectors: Rows
    """The pool's images."""
    centres: Floats
    """The references' centres."""
    gallery: Gallery
    """The same centres, for searching."""
    threshold: float
    copy_threshold: float
    nearest_centres: Callable[[], Matches]
    """Every image against the reference centres."""
    nearest_images: Callable[[Ints], Matches]
    """Some images against the reference images. A match may be under the threshold."""
    first_image: Ints
    """Of each reference centre."""

    def of_people(self, matches: Matches) -> Matches:
        return matches._replace(index=self.first_image[matches.index])

    def nearest(self, centres: Floats) -> Matches:
        return self.gallery.best(centres, min(RECORDED_FROM, self.threshold))


def matches_at(matches: Matches, rows: Ints) -> Matches:
    return Matches(matches.index[rows], matches.score[rows], matches.ceiling[rows])


def drop_matched(
    verdicts: Verdicts, rows: Ints, matches: Matches, threshold: float, reason: Reason
) -> Mask:
    """Give `reason` to the rows whose match is over the threshold, and say which they are."""
    over = matches.score > np.float32(threshold)
    verdicts.give(rows[over], reason, matches.score[over], threshold, matches.index[over])
    return over


def drop_overlap(
    groups: IdentityIndex, screens: Sequence[OverlapCheck], images: Verdicts, identities: Verdicts
) -> None:
    """Check every centre and every image, then the centres that moved."""
    drop_near_centres(np.arange(len(groups)), groups, screens, images, identities)
    before = groups.count(images.open)
    # What cleaning dropped may be a real person, and that is the graver finding.
    dropped = (Reason.LOW_QUALITY, Reason.OUTSIDE_CLUSTER, Reason.NO_NEARER_THAN_STRANGERS)
    for screen in screens:
        rows = np.flatnonzero(images.open | np.isin(images.reason, dropped))
        matches = screen.of_people(matches_at(screen.nearest_centres(), rows))
        drop_matched(images, rows, matches, screen.threshold, Reason.IMAGE_NEAR_REFERENCE)
    moved = np.flatnonzero(groups.count(images.open) != before)
    drop_near_centres(moved, groups, screens, images, identities)


def drop_near_centres(
    which: Ints,
    groups: IdentityIndex,
    screens: Sequence[OverlapCheck],
    images: Verdicts,
    identities: Verdicts,
) -> None:
    for screen in screens:
        which = which[identities.open[which]]
        matches = screen.of_people(
            screen.nearest(groups.centres(screen.vectors, images.open, which))
        )
        drop_matched(identities, which, matches, screen.threshold, Reason.CENTRE_NEAR_REFERENCE)


def drop_small(
    groups: IdentityIndex, images: Verdicts, identities: Verdicts, min_images: int
) -> None:
    small = identities.open & (groups.count(images.open) < min_images)
    identities.give(small, Reason.TOO_FEW_IMAGES)
