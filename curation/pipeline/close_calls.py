"""The images that a verdict may turn on, because reduced precision leaves its score in doubt."""

from collections.abc import Iterator

import numpy as np

from curation.algorithms.search.gallery import Gallery
from curation.arrays import Floats, Ints, Mask, Rows
from curation.pipeline.context import Context
from curation.pipeline.overlap_check import OverlapCheck
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Verdicts
from curation.runs.reasons import Reason

SMALL = 10
"""In an identity of up to so many images, each moves the centre of the rest."""


def close_calls(pool: Pool, verdicts: Verdicts, context: Context) -> list[Mask]:
    """For each of `context.inputs.all`, the items to embed again in float32."""
    check = context.checks[0] if context.checks else None
    within = check.closeness if check else pool.closeness
    if not within:
        return []
    images = _cleaning(pool, verdicts, pool.closeness)
    identities = np.zeros(len(pool.index), bool)
    fates = verdicts.identities
    entrants = fates.clean | fates.with_status("duplicate_identity")
    real = np.zeros(len(check.references.vectors) if check else 0, bool)
    for owners, centres in _views(pool, verdicts):
        among = entrants[owners]
        pairs = close_pairs(
            centres[among], context.identity_threshold, pool.closeness, context.device
        )
        identities[owners[among][pairs]] = True
        if check:
            noted, gallery = pool.rulings.identities.noted[owners], check.people.gallery
            close, people = close_matches(centres, gallery, check.threshold, within, noted)
            identities[owners[close]], real[check.images_of(people)] = True, True
    if check:
        _single_images(verdicts, check, images, real)
    images |= identities[pool.index.owner]
    return [*(reduced_items(check.references, real) if check else ()), *reduced_items(pool, images)]


def close_pairs(centres: Floats, threshold: float, within: float, device: str) -> Mask:
    """The centres that are close to the threshold against another."""
    close = np.zeros(len(centres), bool)
    pairs = Gallery(centres, device).pairs(centres, threshold - within) if within else ()
    for rows, others, scores in pairs:
        close[rows[(rows != others) & (scores <= threshold + within)]] = True
    return close


def close_matches(
    queries: Rows, gallery: Gallery, threshold: float, within: float, noted: Mask | bool = False
) -> tuple[Ints, Ints]:
    """The queries whose best match is close to the threshold, and all that could be that match."""
    best = gallery.best(queries, threshold - within).score
    close = np.flatnonzero(_in_doubt(best, threshold, within, noted))
    found = [others for _, others, _ in gallery.pairs(queries[close], threshold - within)]
    return close, np.unique(np.concatenate([close[:0], *found]))


def reduced_items(pool: Pool, images: Mask) -> list[Mask]:
    """Some of a pool's images as a mask over each dataset's items, less those that are exact."""
    heights = [each.items.height for each in pool.datasets]
    items = np.zeros(sum(heights), bool)
    items[pool.order[images]] = True
    masks = np.split(items, np.cumsum(heights)[:-1])
    return [mask & each.embeddings.reduced for mask, each in zip(masks, pool.datasets, strict=True)]


def _in_doubt(best: Floats, threshold: float, within: float, noted: Mask | bool) -> Mask:
    """Where a note may waive the best match, however clear that is, the next one decides."""
    return (best >= threshold - within) & ((best <= threshold + within) | noted)


def _cleaning(pool: Pool, verdicts: Verdicts, within: float) -> Mask:
    """Which images are clean decides where a centre is."""
    index = pool.index
    cuts = np.array(
        [verdicts.cleaning_thresholds[each.name]["stranger_cut"]["value"] for each in pool.datasets]
    )
    close = np.abs(verdicts.identity_similarity - cuts[pool.dataset_of][index.owner]) <= within
    return close | ((index.count(close) > 0) & (index.sizes <= SMALL))[index.owner]


def _views(pool: Pool, verdicts: Verdicts) -> Iterator[tuple[Ints, Floats]]:
    """Every centre that a step judged, with its identity: of clean images, then of chosen ones."""
    images, index = verdicts.images, pool.index
    owners, centres, where = [np.arange(len(index))], [verdicts.centres], images.clean
    for reason in (Reason.COPY_OF_REFERENCE, Reason.IMAGE_NEAR_REFERENCE):
        # The centres from before each check removed its images.
        removed = images.reason == reason
        owners.append(np.flatnonzero(index.count(removed)))
        centres.append(index.centres(pool.vectors, where := where | removed, owners[-1]))
    yield np.concatenate(owners), np.concatenate(centres)
    chosen = images.with_status("selected") | (
        images.undecided & verdicts.identities.with_status("held_out")[index.owner]
    )
    which = np.flatnonzero(index.count(chosen))
    yield which, index.centres(pool.vectors, chosen, which)


def _single_images(verdicts: Verdicts, check: OverlapCheck, images: Mask, real: Mask) -> None:
    """Mark the images that are close to a threshold, and what they are close to."""
    pool, within = check.pool, check.closeness
    noted = pool.rulings.images.noted | pool.rulings.identities.noted[pool.index.owner]

    def mark(rows: Ints, best: Floats, gallery: Gallery, threshold: float) -> Ints:
        rows = rows[_in_doubt(best, threshold, within, noted[rows])]
        images[rows] = True
        return close_matches(pool.vectors.select(rows), gallery, threshold, within, noted[rows])[1]

    rows = np.arange(len(images))
    people = mark(rows, check.nearest_people().score, check.people.gallery, check.threshold)
    real[check.images_of(people)] = True

    rows = np.flatnonzero(verdicts.copy_checked)
    best = check.nearest_images(rows).score
    real[mark(rows, best, check.images.gallery, check.copy_threshold)] = True
