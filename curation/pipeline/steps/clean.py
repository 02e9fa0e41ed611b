"""The clean step: drop broken images, repeats, near copies, second people and strangers."""

from collections.abc import Callable
from dataclasses import asdict, fields

import numpy as np
import polars as pl

from curation.algorithms.cleaning.clean import CleaningRules, Fate, clean_source
from curation.arrays import Ints, Mask
from curation.config.settings import Settings
from curation.datasets.loaded import LoadedDataset
from curation.datasets.unreadable import why_unreadable
from curation.files.hashing import content_hash
from curation.images import quality
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Fates, Verdicts
from curation.progress import track
from curation.runs.reasons import Reason
from curation.runs.record import Json
from curation.store.shards import FAILURES


def clean(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
    _drop_broken(pool, verdicts.images, context.settings)
    passed_over = pool.gather([each.passed_over for each in pool.datasets])
    verdicts.images.assign(passed_over, Reason.NOT_LOOKED_AT)
    verdicts.identities.assign(pool.index.count(~passed_over) == 0, Reason.NOT_LOOKED_AT)
    _drop_repeats(pool, verdicts.images)
    distinct = verdicts.images.undecided
    with track("clean", int(distinct.sum())) as advance:
        for number, dataset in enumerate(pool.datasets):
            where = distinct & (pool.dataset_of == number)[pool.index.owner]
            found, thresholds = _cleaned(pool, where, context, advance)
            _assign(pool, np.flatnonzero(where), found, thresholds, verdicts, context.settings)
            verdicts.cleaning_thresholds[dataset.name] = thresholds
    return verdicts


def cleaning_rules(settings: Settings) -> CleaningRules:
    return CleaningRules(*(getattr(settings, each.name) for each in fields(CleaningRules)))


def _drop_broken(pool: Pool, images: Fates, settings: Settings) -> None:
    judged = [quality.judge(each.embeddings.measures, settings.quality) for each in pool.datasets]
    fault, value = (pool.gather(column) for column in zip(*judged, strict=True))
    for code, name in enumerate(quality.REASONS):
        images.assign(fault == code, Reason.named(name), value[fault == code])
    failures = pool.gather([each.embeddings.failures for each in pool.datasets])
    for code, name in enumerate(FAILURES):
        images.assign(failures == code, Reason.named(name))
    causes = pool.gather([_causes(each) for each in pool.datasets])
    images.assign(causes >= 0, causes[causes >= 0])


def _causes(dataset: LoadedDataset) -> Ints:
    """The reason of each unreadable item, and -1 for the rest."""
    unreadable = dataset.embeddings.failures == FAILURES.index("unreadable")
    unreadable &= ~dataset.passed_over
    causes = np.full(len(unreadable), -1)
    if dataset.originals and unreadable.any():
        names = why_unreadable(dataset.originals.reader, dataset.items.filter(unreadable))
        causes[unreadable] = list(map(Reason.named, names))
    return causes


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


def _cleaned(
    pool: Pool, where: Mask, context: Context, advance: Callable[[int], object]
) -> tuple[pl.DataFrame, Json]:
    """A row for each of one source's images, and the source's thresholds as run.json has them."""
    rules = cleaning_rules(context.settings)
    key = pool.fingerprint, content_hash(where.data), asdict(rules)
    keys = ("cleaned", *key), ("cleaning thresholds", *key)
    found, thresholds = map(context.memo.get, keys)
    if found is None or thresholds is None:
        cleaned = asdict(clean_source(pool.vectors, pool.index, where, rules, advance))
        found = pl.DataFrame({n: cleaned.pop(n)[where] for n in ("fate", "similarity", "original")})
        thresholds = pl.DataFrame([cleaned])
        context.memo.put(keys[0], found)
        context.memo.put(keys[1], thresholds)
    return found, thresholds.row(0, named=True)


def _assign(
    pool: Pool,
    rows: Ints,
    found: pl.DataFrame,
    thresholds: Json,
    verdicts: Verdicts,
    settings: Settings,
) -> None:
    fate, similarity, original = (column.to_numpy() for column in found)
    images, copy = verdicts.images, fate == Fate.NEAR_COPY
    images.assign(rows[copy], Reason.NEAR_COPY, similarity[copy], image=original[copy])
    verdicts.identity_similarity[rows[~copy]] = similarity[~copy]

    # An identity too small for DBSCAN is judged only if it is large enough to be kept.
    sizes = pool.index.count(images.undecided)[pool.index.owner[rows]]
    judged = sizes >= min(settings.min_samples, settings.min_images)
    for kind, reason, threshold in (
        (Fate.SECOND_PERSON, Reason.SECOND_PERSON, np.nan),
        (Fate.OUTSIDE_CLUSTER, Reason.OUTSIDE_CLUSTER, thresholds["neighbour_threshold"]["value"]),
        (Fate.UNDER_CUT, Reason.NO_NEARER_THAN_STRANGERS, thresholds["stranger_cut"]["value"]),
    ):
        dropped = judged & (fate == kind)
        images.assign(rows[dropped], reason, similarity[dropped], threshold)
