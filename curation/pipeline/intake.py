"""The first two steps: from a job to a pool of embeddings and its references."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from curation import extras
from curation.algorithms.clustering import MAX_IMAGES_PER_IDENTITY, stranger_median
from curation.config.recipe import Job
from curation.config.settings import Settings
from curation.datasets.embedding import Embedded, embed
from curation.datasets.reading import Images, Input, Table, check_models, open_datasets, read
from curation.datasets.workers import Workers
from curation.errors import InputError
from curation.files.guard import Output, guard
from curation.files.hashing import code_version, content_hash, fingerprint, sha256
from curation.labels import Labeller
from curation.models.devices import resolve_device
from curation.models.model import Model
from curation.pipeline.labelling import labeller_for, supplied_labels
from curation.pipeline.pool import Pool, make_pool
from curation.store.memo import Memo

_NO_EFFECT = {"cache", "workers", "scheduler", "device", "model", "detector", "labeller", "labels"}
"""Settings that change no result, or only through content that is named otherwise."""


@dataclass(frozen=True)
class Intake:
    """A job's inputs, read, and its models, known to load."""

    job: Job
    sources: list[Input]
    references: list[Input]
    model: Model | None
    supplied: pl.DataFrame
    labeller: Labeller | None
    pairs: str | None = None
    """A fingerprint of a second round's pairs and their images."""
    first: "Intake | None" = None
    """The first round's, if this is a second."""
    refined: dict[str, Any] | None = None
    """How the fine-tuned model did."""

    @cached_property
    def run_id(self) -> str:
        """Names everything that decides the result, and nothing else."""
        if self.first:
            return self.first.run_id
        refine = self.job.refine
        settings = self.job.settings
        datasets = [
            [(each.dataset.name, each.fingerprint, _details(each)) for each in role]
            for role in (self.sources, self.references)
        ]
        return fingerprint(
            code_version(),
            datasets,
            settings.model_dump(exclude=_NO_EFFECT),
            self.model and self.model.fingerprint,
            self.labeller and (self.labeller.name, self.labeller.fingerprint),
            settings.labels and sha256(settings.labels),
            refine and (refine.train.model_dump(), self.pairs),
        )


@dataclass(frozen=True)
class Pools:
    sources: Pool
    references: Pool

    @property
    def margin(self) -> float:
        return max(part.margin for part in (*self.sources.parts, *self.references.parts))


def read_job(
    job: Job, workers: Workers, outputs: Sequence[Output] = (), *, labels: bool = True
) -> Intake:
    """Read every dataset, and refuse whatever can be refused before the long work."""
    settings = job.settings
    if settings.cleaner == "hdbscan":
        extras.require("hdbscan")
    if not workers.remote:
        resolve_device(settings.device)
    opened = open_datasets(job.references, reference=True)
    opened += open_datasets(job.sources, reference=False)
    pairs = None
    if job.refine:
        from curation.evaluation.evaluate import check_pairs

        pairs, footprint = check_pairs(job.refine.pairs, job.refine.images)
        guard([*outputs, *settings.store], [footprint], {"refine.pairs": job.refine.pairs})
    model = check_models(opened, settings, outputs)
    inputs = [read(each, settings, workers, check_colours=True) for each in opened]
    references, sources = inputs[: len(job.references)], inputs[len(job.references) :]
    for source in sources:
        _check_source(source, references)
    for each in references:
        # For `curate verify`, which can then tell a reference that grew from one that was replaced.
        Memo(settings.cache_folder).cached(("content", each.fingerprint), each.contents)
    if not labels:
        return Intake(job, sources, references, model, pl.DataFrame(), None)
    supplied = supplied_labels(sources, settings)
    embedder = model.fingerprint if model else next(filter(None, map(_table_model, inputs)), None)
    labeller = labeller_for(sources, supplied, settings, embedder)
    return Intake(job, sources, references, model, supplied, labeller, pairs)


def embed_job(intake: Intake, workers: Workers) -> Pools:
    settings, count = intake.job.settings, len(intake.references)
    check = partial(_check_strangers, settings=settings)
    # References go first, since a broken one stops the run.
    embedded: list[Embedded] = []
    for each in embed(
        [*intake.references, *intake.sources], intake.model, settings, workers, check
    ):
        check(each)
        if len(embedded) < count:
            _check_reference(each, settings)
        embedded.append(each)
    width = embedded[-1].stored.vectors.width
    return Pools(
        make_pool(embedded[count:], width, with_failures=True),
        make_pool(embedded[:count], width, with_failures=False),
    )


def reference_failures(reference: Embedded) -> tuple[int, int]:
    """How many of its images have no embedding, and of how many. A table says what it left out."""
    left_out = (
        reference.input.metadata.get("failed", 0) if isinstance(reference.input, Table) else 0
    )
    failed = reference.stored.failures >= 0
    return int(failed.sum()) + left_out, len(failed) + left_out


def _details(each: Input) -> object:
    """All that a dataset brings to a run besides its content."""
    if isinstance(each, Table):
        rows = each.items.sort("key").select(sorted(each.items.columns)).hash_rows()
        return each.metadata, content_hash(rows.to_numpy().tobytes())
    return isinstance(each, Images) and each.preparation.fingerprint


def _table_model(each: Input) -> str | None:
    return each.metadata.get("model_fingerprint") if isinstance(each, Table) else None


def _check_source(source: Input, references: Sequence[Input]) -> None:
    name, hashes = source.dataset.name, source.items["content_hash"].drop_nulls()
    identity, size = source.items["identity"].value_counts().top_k(1, by="count").row(0)
    if size > MAX_IMAGES_PER_IDENTITY:
        raise InputError(
            f"The identity '{identity}' of {name} has {size:,} images, over the limit of "
            f"{MAX_IMAGES_PER_IDENTITY:,}. Is a folder of many people being read as one identity?"
        )
    for reference in references:
        known = reference.items["content_hash"].implode()
        if len(hashes) and hashes.head(100).is_in(known).all() and hashes.is_in(known).all():
            raise InputError(
                f"Every image of the source {name} is also in the reference "
                f"{reference.dataset.name}, so all would be dropped. Check both paths."
            )


def _check_reference(reference: Embedded, settings: Settings) -> None:
    failed, total = reference_failures(reference)
    if failed == total or failed > settings.max_reference_failures * total:
        raise InputError(
            f"{failed:,} of the {total:,} images of the reference {reference.input.dataset.name} "
            "are unreadable or show no face, so overlap with those people would go unseen. Mend "
            f"them, or raise --max-reference-failures from {settings.max_reference_failures:g}."
        )


def _check_strangers(embedded: Embedded, settings: Settings) -> None:
    items = embedded.input.items.with_row_index("row").filter(embedded.stored.failures < 0)
    sample = items.bottom_k(512, by=["content_hash", "key"]).sort("content_hash", "key")
    owner = sample.select(pl.coalesce("identity", "key").rank("dense")).to_series().to_numpy()
    median = stranger_median(embedded.stored.vectors[sample["row"].to_numpy()], owner)
    if median is not None and np.float32(median) > settings.max_stranger_similarity:
        raise InputError(
            f"Strangers in {embedded.input.dataset.name} all look alike to the model: their "
            f"median similarity is {median:.2f}. It was probably fed the wrong pixel range, which "
            "--scaling signed, unit or raw mends. If the identities really are this alike, pass "
            "--max-stranger-similarity 1."
        )
