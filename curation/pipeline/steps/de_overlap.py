"""The de-overlap step: drop what resembles the real people of the references."""

import numpy as np

from curation.algorithms.search.gallery import Matches
from curation.arrays import Ints
from curation.pipeline.context import Context
from curation.pipeline.overlap_check import OverlapCheck
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Fates, Verdicts
from curation.pipeline.waivers import unwaived
from curation.runs.reasons import Reason


def de_overlap(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
    """Check every centre and every image, then the centres that moved."""
    images = verdicts.images
    _drop_near_centres(np.arange(len(pool.index)), verdicts, context)
    before = pool.index.count(images.undecided)
    for check in context.checks:
        # What cleaning dropped may be a real person, and that is the graver finding.
        dropped = images.with_status("low_quality", "outlier") | (images.reason == Reason.NEAR_COPY)
        rows, reason = np.flatnonzero(images.undecided | dropped), Reason.IMAGE_NEAR_REFERENCE
        matches = check.nearest_people().at(rows)
        matches = unwaived(matches, rows, check.pool.vectors.select(rows), reason, check, verdicts)
        _drop_matched(images, rows, matches, check, reason)
    # An extended run's identities stood side by side without these.
    drop_copies(np.flatnonzero(pool.rulings.copies & images.undecided), verdicts, context)
    recheck(np.flatnonzero(pool.index.count(images.undecided) != before), pool, verdicts, context)
    return verdicts


def drop_copies(rows: Ints, verdicts: Verdicts, context: Context) -> None:
    """Hold some images against every reference image."""
    for check in context.checks:
        verdicts.copy_checked[rows] = True
        limit, reason = check.copy_threshold, Reason.COPY_OF_REFERENCE
        found, vectors = check.nearest_images(rows), check.pool.vectors.select(rows)
        match, score, _ = unwaived(found, rows, vectors, reason, check, verdicts)
        over = score > np.float32(limit)
        verdicts.images.assign(rows[over], reason, score[over], limit, image=match[over])
        rows = rows[~over]


def recheck(moved: Ints, pool: Pool, verdicts: Verdicts, context: Context) -> None:
    """Some identities lost images, so they may be near a real person now, or too small."""
    _drop_near_centres(moved, verdicts, context)
    small = pool.index.count(verdicts.images.undecided) < context.settings.min_images
    verdicts.identities.assign(verdicts.identities.undecided & small, Reason.TOO_FEW_IMAGES)


def _drop_near_centres(which: Ints, verdicts: Verdicts, context: Context) -> None:
    for check in context.checks:
        which, pool = which[verdicts.identities.undecided[which]], check.pool
        centres = pool.index.centres(pool.vectors, verdicts.images.undecided, which)
        reason = Reason.CENTRE_NEAR_REFERENCE
        matches = unwaived(check.nearest(centres), which, centres, reason, check, verdicts)
        _drop_matched(verdicts.identities, which, matches, check, reason)


def _drop_matched(
    fates: Fates, rows: Ints, matches: Matches, check: OverlapCheck, reason: Reason
) -> None:
    over = matches.score > np.float32(check.threshold)
    who = check.who(matches.index[over])
    fates.assign(rows[over], reason, matches.score[over], check.threshold, *who)
