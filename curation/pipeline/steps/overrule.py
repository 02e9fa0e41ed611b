"""Clean the identities as they came, and then let decisions and an extended run overrule that.

So a decision changes no other image's verdict, and cleaning cannot split what was merged.
"""

import numpy as np
import polars as pl

from curation.arrays import Ints, Mask, unit
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.steps.clean import clean
from curation.pipeline.verdicts import Fates, Verdicts
from curation.runs.reasons import Reason


def clean_and_overrule(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
    verdicts = clean(pool.as_listed, verdicts, context)
    if pool.as_listed is pool:
        return verdicts
    before = pool.as_listed.index.count(verdicts.images.undecided)
    verdicts.images = images = verdicts.images[pool.origin]
    verdicts.identity_similarity = verdicts.identity_similarity[pool.origin]
    matched = images.matched_image >= 0
    images.matched_image[matched] = np.argsort(pool.origin)[images.matched_image[matched]]

    marks, embedded = pool.rulings.images, pool.vectors.at >= 0
    vouched = marks.kept | marks.earlier | (marks.regrouped & images.with_status("outlier"))
    restored = vouched & embedded & ~images.undecided & ~marks.dropped
    _swap_copies(np.flatnonzero(restored & ~marks.kept), ~vouched, images)
    images.overrule(restored)
    came_as, owner = pool.as_listed.index.owner[pool.origin], pool.index.owner
    regrouped = np.isin(owner, [owner[came_as != owner], came_as[came_as != owner]])
    _drop_repeats(np.flatnonzero(regrouped | np.isin(owner, owner[restored])), pool, images)
    images.assign(marks.dropped & embedded, Reason.DROPPED_BY_USER)
    unknown = restored & np.isnan(verdicts.identity_similarity)
    _measure((regrouped & embedded) | unknown, pool, verdicts)

    marks = pool.rulings.identities
    verdicts.identities.assign(marks.dropped, Reason.DROPPED_BY_USER)
    home = pool.rulings.home[marks.regrouped]
    verdicts.identities.assign(marks.regrouped, Reason.MERGED, identity=home)
    verdicts.gained = pool.index.count(images.undecided) - before
    return verdicts


def _swap_copies(rows: Ints, may_go: Mask, images: Fates) -> None:
    """Where an earlier image counts as the copy of a new one, make the new one the copy."""
    rows = rows[images.with_status("duplicate_image")[rows]]
    rows = rows[(may_go & images.undecided)[images.matched_image[rows]]]
    images.assign(images.matched_image[rows], images.reason[rows], images.score[rows], image=rows)


def _drop_repeats(rows: Ints, pool: Pool, images: Fates) -> None:
    """No decision makes one image count twice in an identity."""
    rows = rows[images.undecided[rows]]
    rows = rows[np.argsort(-pool.rulings.images.standing[rows], kind="stable")]
    table = {"row": rows, "owner": pool.index.owner[rows], "vector": pool.vector_hashes[rows]}
    first = pl.DataFrame(table).select(pl.col("row").first().over("owner", "vector"))["row"]
    again = rows != first.to_numpy()
    images.assign(rows[again], Reason.SAME_IMAGE, 1, image=first.to_numpy()[again])


def _measure(wanted: Mask, pool: Pool, verdicts: Verdicts) -> None:
    """Some images against the other clean images of the identity that they are in now."""
    clean, starts = verdicts.images.undecided, pool.index.starts
    for identity in np.unique(pool.index.owner[wanted]):
        rows = np.arange(starts[identity], starts[identity + 1])
        vectors, counted = pool.vectors[rows], clean[rows]
        rest = unit(vectors[counted].sum(axis=0) - vectors * counted[:, None])
        similarity = np.where(counted.sum() > counted, (vectors * rest).sum(axis=1), np.nan)
        verdicts.identity_similarity[rows[wanted[rows]]] = similarity[wanted[rows]]
