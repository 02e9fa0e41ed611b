"""Whether so many calls will be close that float32 throughout is quicker than embedding twice."""

from dataclasses import replace

import numpy as np
import polars as pl

from curation.algorithms.search.gallery import Gallery
from curation.datasets.embedding import EmbeddingWork
from curation.datasets.loaded import LoadedDataset
from curation.pipeline.close_calls import close_matches, close_pairs
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool, make_pool
from curation.progress import log

SHARE = 0.1
"""Of the identities. Their embeddings are kept, so little is lost."""
FEWEST_IDENTITIES = 100
BREAK_EVEN = {"cpu": 0.4, "cuda": 0.65}
"""The share of the images at which embedding them again costs what reduced precision saved."""


def float32_is_quicker(work: EmbeddingWork, context: Context) -> bool:
    inputs, settings = context.inputs, context.settings
    if settings.precision != "auto" or settings.preview:
        return False
    total = sum(int((~each.passed_over).sum()) for each in inputs.all if each.originals)
    if work.missing < total / 2 or not (within := work.runtime.margin):
        return False
    pool, share = _sample(inputs.sources, work)
    centres = pool.index.centres(pool.vectors, np.ones(len(pool.vectors), bool))
    close = close_pairs(centres, settings.identity_threshold, within, context.device)
    exact, real_again = 1 - _among_all(close.mean(), share), 0.0
    if inputs.references:
        real, real_share = _sample(inputs.references, work)
        people = real.index.centres(real.vectors, np.ones(len(real.vectors), bool))
        gallery, threshold = Gallery(people, context.device), settings.overlap_threshold
        close_centres, matched = close_matches(centres, gallery, threshold, within)
        matched = np.union1d(matched, close_matches(pool.vectors, gallery, threshold, within)[1])
        exact *= 1 - _among_all(len(close_centres) / len(centres), real_share)
        real_again = _among_all(len(matched) / len(people), share)
    again = sum(
        (~each.passed_over).sum() * part
        for datasets, part in ((inputs.sources, 1 - exact), (inputs.references, real_again))
        for each in datasets
        if each.originals
    )
    if quicker := again > BREAK_EVEN[work.runtime.device] * total:
        log.info(
            f"About {again / total:.0%} of the images would be close calls, so all get float32."
        )
    return quicker


def _sample(datasets: list[LoadedDataset], work: EmbeddingWork) -> tuple[Pool, float]:
    """Some whole identities, embedded, and their share of all."""
    person = pl.coalesce("identity", "key")
    count = sum(each.items.select(person.n_unique()).item() for each in datasets)
    share, samples = min(1, max(SHARE, FEWEST_IDENTITIES / count)), []
    for each in datasets:
        # By content, so that neither names nor order decide.
        place = pl.col("content_hash").min().over(person).rank("dense")
        chosen = (
            each.items.select((place * share % 1 < share).fill_null(False)).to_series().to_numpy()
        )
        some = replace(each, items=each.items.filter(chosen))
        samples.append(
            work.embedded(some)
            if each.originals
            else replace(some, embeddings=each.embeddings.of(chosen))
        )
    return make_pool(samples, with_failures=True), share


def _among_all(rate: float, share: float) -> float:
    """How often one has a close call with any of a set, if at this rate with a share of it."""
    return 1 - (1 - rate) ** (1 / share)
