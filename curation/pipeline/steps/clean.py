"""The clean step: drop broken images, repeats and strangers."""

from typing import Any

import numpy as np
import polars as pl

from curation.algorithms.clustering import main_clusters, stranger_cut
from curation.arrays import Mask
from curation.config.settings import Settings
from curation.files.hashing import content_hash
from curation.images import quality
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Fates, Verdicts
from curation.progress import track
from curation.runs.reasons import Reason
from curation.store.memo import Memo
from curation.store.shards import FAILURES


def clean(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
    index, images, settings = pool.index, verdicts.images, context.settings
    _drop_broken(pool, images, settings)
    _drop_repeats(pool, images)
    distinct = images.undecided
    sizes = index.count(distinct)
    clusters = _clusters(pool, distinct, settings)
    inside, similarity = clusters["inside"].to_numpy(), clusters["similarity"].to_numpy()
    # An identity too small for DBSCAN is judged only if it is large enough to be kept.
    judged = distinct & (sizes >= min(settings.min_samples, settings.min_images))[index.owner]
    outside = judged & ~inside
    images.assign(
        outside, Reason.OUTSIDE_CLUSTER, similarity[outside], settings.neighbour_threshold
    )

    clustered = inside & (sizes >= settings.min_samples)[index.owner]
    for number, dataset in enumerate(pool.datasets):
        cut, origin = settings.stranger_cut, "set"
        if cut is None:
            identities = np.flatnonzero(pool.dataset_of == number)
            cut, origin = stranger_cut(pool.vectors, index, inside, identities), "measured"
        if cut is None:
            cut, origin = settings.neighbour_threshold, "too few identities to measure"
        far = clustered & (pool.dataset_of == number)[index.owner] & (similarity <= np.float32(cut))
        images.assign(far, Reason.NO_NEARER_THAN_STRANGERS, similarity[far], cut)
        verdicts.stranger_cuts[dataset.name] = {"value": cut, "origin": origin}
    verdicts.identity_similarity = similarity
    return verdicts


def _drop_broken(pool: Pool, images: Fates, settings: Settings) -> None:
    judged = [quality.judge(each.embeddings.measures, settings.quality) for each in pool.datasets]
    fault, value = (pool.gather(column) for column in zip(*judged, strict=True))
    for code, name in enumerate(quality.REASONS):
        images.assign(fault == code, Reason.named(name), value[fault == code])
    failures = pool.gather([each.embeddings.failures for each in pool.datasets])
    for code, name in enumerate(FAILURES):
        images.assign(failures == code, Reason.named(name))


def _drop_repeats(pool: Pool, images: Fates) -> None:
    """Within an identity, equal files and equal vectors count once."""
    owner, hashes = pool.index.owner, pool.column("content_hash")
    # The pool is sorted by content, so equal files are neighbours.
    same_file = (hashes == hashes.shift()).fill_null(False).to_numpy() & (
        np.diff(owner, prepend=-1) == 0
    )
    first = np.maximum.accumulate(np.where(same_file, 0, np.arange(len(owner))))
    repeats = np.flatnonzero(same_file & images.undecided)
    images.assign(repeats, Reason.SAME_IMAGE, 1, image=first[repeats])

    rows = np.flatnonzero(images.undecided)
    table = pl.DataFrame({"row": rows, "owner": owner[rows], "vector": pool.vector_hashes[rows]})
    table = table.filter(pl.col("vector").is_duplicated())
    first = table.select(pl.col("row").min().over("owner", "vector")).to_series().to_numpy()
    rows = table["row"].to_numpy()
    images.assign(rows[rows != first], Reason.SAME_IMAGE, 1, image=first[rows != first])


def _clusters(pool: Pool, where: Mask, settings: Settings) -> pl.DataFrame:
    how: dict[str, Any] = {
        "cleaner": settings.cleaner,
        "threshold": settings.neighbour_threshold,
        "min_samples": settings.min_samples,
    }

    def cluster() -> pl.DataFrame:
        with track("clean", int(where.sum())) as advance:
            found = main_clusters(pool.vectors, pool.index, where, **how, advance=advance)
        return pl.DataFrame(vars(found))

    key = "clusters", pool.fingerprint, content_hash(where.data), how
    return Memo(settings.cache_folder).cached(key, cluster)
