"""The embed step: from a job's inputs to a pool, and the check of it against the references."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from curation.algorithms.cleaning.calibration import stranger_median
from curation.arrays import Mask
from curation.config.settings import Settings
from curation.datasets.embedding import EmbeddingWork
from curation.datasets.identity_check import check_identities
from curation.datasets.loaded import LoadedDataset
from curation.errors import InputError
from curation.pipeline.context import Context
from curation.pipeline.false_alarms import thresholds_for
from curation.pipeline.overlap_check import OverlapCheck
from curation.pipeline.pilot import float32_is_quicker
from curation.pipeline.pool import Pool, make_pool
from curation.pipeline.regroup import regroup
from curation.progress import log


def embed(context: Context) -> tuple[Pool, Context]:
    inputs, settings, work, datasets = context.inputs, context.settings, None, []
    if inputs.model:
        work = EmbeddingWork(inputs.all, inputs.model, settings, context.workers)
        for trial in work.trials():
            _check_sample(trial, context)
        if float32_is_quicker(work, context):
            work = replace(work, settings=_in_float32(settings))
    for each in inputs.all:
        datasets.append(work.complete(each) if work else each)
        _log_counts(datasets[-1])
        _check_sample(datasets[-1], context)
        if len(datasets) <= len(inputs.references):
            _check_reference(datasets[-1], settings)
    context = replace(context, inputs=inputs.with_datasets(datasets))
    pool, context = _pooled(context, context.checks)
    if settings.false_alarm_rate:
        context = context.with_settings(
            thresholds_for(context.checks[0], settings.false_alarm_rate)
        )
    return pool, context


def embed_again(close: list[Mask], context: Context) -> tuple[Pool, Context]:
    """With float32 embeddings for these items of each dataset."""
    inputs, datasets = context.inputs, context.inputs.all
    assert inputs.model
    wanted = [replace(d, items=d.items.filter(c)) for d, c in zip(datasets, close, strict=True)]
    work = EmbeddingWork(wanted, inputs.model, _in_float32(context.settings), context.workers)
    counts = [work.complete(each).newly_embedded if each.originals else 0 for each in wanted]
    log.info(f"embed: {sum(counts):,} close calls embedded again in float32.")
    # The store gives the most exact vector that it has.
    found = inputs.embedded(context.settings, context.workers).all
    datasets = [
        replace(each, embeddings=now.embeddings, close_calls=each.close_calls + count)
        for each, now, count in zip(datasets, found, counts, strict=True)
    ]
    return _pooled(replace(context, inputs=inputs.with_datasets(datasets)), context.checks[1:])


def _log_counts(dataset: LoadedDataset) -> None:
    failed, total = dataset.failures
    log.info(
        f"embed: {dataset.name}: of {total:,} images, {dataset.newly_embedded:,} newly embedded, "
        f"{failed:,} unreadable or without a face."
    )


def _in_float32(settings: Settings) -> Settings:
    return settings.model_copy(update={"precision": "fp32"})


def _pooled(context: Context, earlier: Sequence[OverlapCheck]) -> tuple[Pool, Context]:
    pool = make_pool(context.inputs.sources, with_failures=True)
    pool = regroup(pool, context.decisions, context.extension)
    if not context.inputs.references:
        return pool, context
    references = make_pool(context.inputs.references, with_failures=False)
    check = OverlapCheck.of(pool, references, context.settings, context.margin, context.workers)
    return pool, replace(context, checks=[check, *earlier])


def _check_reference(reference: LoadedDataset, settings: Settings) -> None:
    failed, total = reference.failures
    if failed == total or failed > settings.max_reference_failures * total:
        raise InputError(
            f"{failed:,} of the {total:,} images of the reference {reference.name} "
            "are unreadable or show no face, so overlap with those people would go unseen. Fix "
            f"them, or raise --max-reference-failures from {settings.max_reference_failures:g}."
        )


def _check_sample(embedded: LoadedDataset, context: Context) -> None:
    _check_strangers(embedded, context.settings)
    # A reference needs no check of its identities: each stranger in it is taken as a person.
    for source in context.inputs.sources if context.settings.check_identities else ():
        if source.name == embedded.name:
            check_identities(embedded, source)


def _check_strangers(embedded: LoadedDataset, settings: Settings) -> None:
    items = embedded.items.with_row_index("row").filter(embedded.embeddings.failures < 0)
    sample = items.bottom_k(512, by=["content_hash", "key"]).sort("content_hash", "key")
    owner = sample.select(pl.coalesce("identity", "key").rank("dense")).to_series().to_numpy()
    median = stranger_median(embedded.embeddings.vectors[sample["row"].to_numpy()], owner)
    if median is not None and np.float32(median) > settings.max_stranger_similarity:
        raise InputError(
            f"Strangers in {embedded.name} all look alike to the model: their "
            f"median similarity is {median:.2f}. It was probably fed the wrong pixel range, which "
            "--scaling signed, unit or raw fixes. If the identities really are this alike, pass "
            "--max-stranger-similarity 1."
        )
