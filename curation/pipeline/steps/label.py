"""The label step: each identity's attributes, as supplied or else from a model."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from curation.arrays import Floats, Ints
from curation.config.attributes import STANDARD, origin_column, value_column
from curation.datasets.crops import crop
from curation.datasets.embedding import missing_rows
from curation.labels import Labeller
from curation.labels.groups import decide
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.verdicts import Verdicts
from curation.progress import counted
from curation.store.embedding_cache import EmbeddingCache

CENTRAL_IMAGES = 3
FACES_PER_BATCH = 16
_IDENTITY = ["source", "identity"]


def label(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
    """A model sees only identities that are still standing, so never one like a real person."""
    labels = pool.identities.select(_IDENTITY).join(
        context.supplied, on=_IDENTITY, how="left", maintain_order="left"
    )
    origins = {
        origin_column(each): pl.when(pl.col(value_column(each)).is_not_null()).then(
            pl.lit("supplied")
        )
        for each in (*STANDARD, *context.settings.attributes)
    }
    verdicts.labels = labels.drop(_IDENTITY).with_columns(
        **origins,
        ethnicity_confidence=pl.lit(None, pl.Float32),
        ethnicity_probabilities=pl.lit(None, pl.String),
    )
    for attribute in context.labellers:
        verdicts.labels = _with_model_labels(attribute, pool, verdicts, context)
    return verdicts


def _with_model_labels(
    attribute: str, pool: Pool, verdicts: Verdicts, context: Context
) -> pl.DataFrame:
    settings, labeller, labels = context.settings, context.labellers[attribute], verdicts.labels
    wanted = labels[value_column(attribute)].is_null().to_numpy() & verdicts.identities.undecided
    if labeller.reads == "faces":
        wanted = (
            wanted & np.array([bool(each.originals) for each in pool.datasets])[pool.dataset_of]
        )
    rows = pool.index.rows(np.flatnonzero(wanted), verdicts.images.undecided)
    if not len(rows):
        return labels
    owner = pool.index.owner[rows]
    rows = rows[np.lexsort((-verdicts.identity_similarity[rows], owner))]
    rows = rows[np.arange(len(rows)) - np.searchsorted(owner, owner) < CENTRAL_IMAGES]

    identities, firsts, counts = np.unique(pool.index.owner[rows], True, False, True)
    each = _probabilities(pool, rows, labeller, context)
    mean = (np.add.reduceat(each, firsts) / counts[:, None]).astype(np.float32)
    answers = decide(mean, labeller.classes, settings.fold, settings.label_confidence, attribute)
    decided = answers.select(
        pl.col("value").alias(value_column(attribute)),
        pl.lit(f"model:{labeller.name}").alias(origin_column(attribute)),
        identity=identities,
    )
    if attribute == "ethnicity":
        rounded = mean.astype(np.float64).round(4).tolist()
        decided = decided.with_columns(
            ethnicity_fine=answers["fine"],
            ethnicity_confidence=answers["confidence"],
            ethnicity_probabilities=pl.Series(
                [json.dumps(dict(zip(labeller.classes, row, strict=True))) for row in rounded]
            ),
        )
    labels = labels.with_columns(identity=np.arange(labels.height))
    return labels.update(decided, on="identity").sort("identity").drop("identity")


def _probabilities(pool: Pool, rows: Ints, labeller: Labeller, context: Context) -> Floats:
    if labeller.reads == "embeddings":
        blocks = np.array_split(rows, len(rows) // 8192 + 1)
        return np.concatenate([labeller.probabilities(pool.vectors[block]) for block in blocks])

    width = len(labeller.classes)
    probabilities = np.empty((len(rows), width), np.float32)
    for number, dataset in enumerate(pool.datasets):
        here = pool.dataset_of[pool.index.owner[rows]] == number
        if not (dataset.originals and here.any()):
            continue
        # The model is slow, so its answers are stored by content just as embeddings are.
        keys = labeller.fingerprint, dataset.originals.preparation.fingerprint
        cache = EmbeddingCache(context.settings.cache_folder, *keys, width)
        hashes = pool.column("content_hash", rows[here])
        items = dataset.items.filter(pl.col("content_hash").is_in(hashes.implode()))
        missing = missing_rows(replace(dataset, items=items), cache.find(items["content_hash"]))
        if missing.height:
            work, title = partial(crop, dataset.originals), f"label {dataset.name}"
            crops = context.workers.map(work, missing.iter_slices(FACES_PER_BATCH))
            crops = counted(crops, title, missing.height, lambda batch: len(batch.hashes))
            batches = (each.through(labeller.probabilities, width) for each in crops)
            cache.write(batches, {"name": labeller.name}, {"precision": "fp32"})
        probabilities[here] = cache.require(hashes).vectors[:]
    return probabilities
