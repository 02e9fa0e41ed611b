"""The embed step: from a job's inputs to a pool, and the check of it against the references."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from curation.algorithms.cleaning.calibration import stranger_median
from curation.config.settings import Settings
from curation.datasets.loaded import LoadedDataset
from curation.errors import InputError
from curation.pipeline.context import Context
from curation.pipeline.false_alarms import thresholds_for
from curation.pipeline.overlap_check import OverlapCheck
from curation.pipeline.pool import Pool, make_pool


def embed(context: Context) -> tuple[Pool, Context]:
    settings, workers = context.settings, context.workers
    trial, real = partial(_check_strangers, settings=settings), context.inputs.references

    def check(dataset: LoadedDataset) -> None:
        trial(dataset)
        if any(dataset.name == each.name for each in real):
            _check_reference(dataset, settings)

    context = replace(context, inputs=context.inputs.embedded(settings, workers, trial, check))
    pool = make_pool(context.inputs.sources, with_failures=True)
    if not real:
        return pool, context
    references = make_pool(context.inputs.references, with_failures=False)
    overlap = OverlapCheck.of(pool, references, settings, context.margin, workers)
    context = replace(context, checks=[overlap, *context.checks])
    if settings.false_alarm_rate:
        context = context.with_settings(thresholds_for(overlap, settings.false_alarm_rate))
    return pool, context


def _check_reference(reference: LoadedDataset, settings: Settings) -> None:
    failed, total = reference.failures
    if failed == total or failed > settings.max_reference_failures * total:
        raise InputError(
            f"{failed:,} of the {total:,} images of the reference {reference.name} "
            "are unreadable or show no face, so overlap with those people would go unseen. Mend "
            f"them, or raise --max-reference-failures from {settings.max_reference_failures:g}."
        )


def _check_strangers(embedded: LoadedDataset, settings: Settings) -> None:
    items = embedded.items.with_row_index("row").filter(embedded.embeddings.failures < 0)
    sample = items.bottom_k(512, by=["content_hash", "key"]).sort("content_hash", "key")
    owner = sample.select(pl.coalesce("identity", "key").rank("dense")).to_series().to_numpy()
    median = stranger_median(embedded.embeddings.vectors[sample["row"].to_numpy()], owner)
    if median is not None and np.float32(median) > settings.max_stranger_similarity:
        raise InputError(
            f"Strangers in {embedded.name} all look alike to the model: their "
            f"median similarity is {median:.2f}. It was probably fed the wrong pixel range, which "
            "--scaling signed, unit or raw mends. If the identities really are this alike, pass "
            "--max-stranger-similarity 1."
        )
