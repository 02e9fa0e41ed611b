"""The read step: refuse whatever can be refused before the long work."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from curation import extras
from curation.algorithms.cleaning.clean import MAX_IMAGES_PER_IDENTITY
from curation.config.recipe import Job, Refine
from curation.datasets.inputs import Inputs
from curation.datasets.loaded import LoadedDataset
from curation.datasets.supplied_labels import supplied_labels
from curation.datasets.workers import Workers
from curation.decisions.extension import Extension, decisions_of
from curation.decisions.file import Decision, read_decisions
from curation.decisions.resolve import resolve
from curation.errors import InputError
from curation.files.guard import Output, guard
from curation.models.devices import resolve_device
from curation.pipeline.context import Context
from curation.pipeline.labellers import labellers_for
from curation.pipeline.looking import narrowed
from curation.pipeline.run_id import own_id
from curation.runs.run import Run
from curation.runs.schema import OUTCOMES


def read(job: Job, workers: Workers, outputs: Sequence[Output]) -> Context:
    settings = job.settings
    if settings.cleaner == "hdbscan":
        extras.require("hdbscan")
    if not workers.remote:
        resolve_device(settings.device)
    pairs = _check_pairs(job.refine, [*outputs, *settings.store]) if job.refine else None
    extended = _extended(settings.extend) if settings.extend else None
    decisions, origin = _decisions(settings.decisions, extended)
    inputs = Inputs.read(
        job.sources,
        job.references,
        settings,
        workers,
        outputs,
        attributes=settings.asked_attributes,
    )
    for source in inputs.sources:
        _check_source(source, inputs.references)
    if job.refine:
        _check_refinable(inputs, job.refine)
    items = {each.name: each.items for each in inputs.sources}
    resolved = resolve(decisions, items, origin)
    extension = Extension.of(extended) if extended else None
    needed = [resolved.filter(pl.col("action") != "drop")]
    if extension:
        extension.require_shared_images(items)
        needed.append(extension.selection)
    keys = pl.concat(each.select("source", "key") for each in needed)
    inputs = replace(inputs, sources=narrowed(inputs.sources, settings, keys))
    supplied = supplied_labels(inputs.sources, settings)
    labellers = labellers_for(inputs, supplied, settings)
    context = Context(job, inputs, workers, supplied=supplied, labellers=labellers)
    context = replace(context, decisions=resolved, extension=extension)
    for each in inputs.references:
        # For `curate verify`, which can then tell a reference that grew from one that was replaced.
        context.memo.cached(("content", each.fingerprint), each.contents)
    return replace(context, own_id=own_id(context, pairs))


def _extended(location: str) -> Run:
    try:
        return Run.open(location)
    except InputError as error:
        raise InputError(f"--extend: {error}") from None


def _decisions(file: Path | None, extended: Run | None) -> tuple[list[Decision], str]:
    """The decisions, and what messages call their file. An extended run hands its own on."""
    if file:
        return read_decisions(file), str(file)
    if extended:
        return decisions_of(extended), str(extended.location / f"{OUTCOMES}.parquet")
    return [], ""


def _check_source(source: LoadedDataset, references: Sequence[LoadedDataset]) -> None:
    name, hashes = source.name, source.items["content_hash"].drop_nulls()
    identity, size = source.items["identity"].value_counts().top_k(1, by="count").row(0)
    if size > MAX_IMAGES_PER_IDENTITY:
        raise InputError(
            f"The identity '{identity}' of {name} has {size:,} images, over the limit of "
            f"{MAX_IMAGES_PER_IDENTITY:,}. Is a folder of many people being read as one identity? "
            "--identity-depth says which folders are people."
        )
    for reference in references:
        known = reference.items["content_hash"].implode()
        if len(hashes) and hashes.head(100).is_in(known).all() and hashes.is_in(known).all():
            raise InputError(
                f"Every image of the source {name} is also in the reference "
                f"{reference.name}, so all would be dropped. Check both paths."
            )


def _check_pairs(refine: Refine, outputs: Sequence[Output]) -> str:
    """Check and guard the validation pairs, and give their fingerprint."""
    from curation.evaluation.evaluate import check_pairs

    content, footprint = check_pairs(refine.pairs, refine.images)
    guard(outputs, [footprint], {"refine.pairs": refine.pairs})
    return content


def _check_refinable(inputs: Inputs, refine: Refine) -> None:
    """Before the first round, which may take hours."""
    for each in inputs.all:
        if not each.originals:
            raise InputError(
                f"refine needs images, and {each.name} is an embedding table. "
                "Give its images, or drop refine."
            )
    if inputs.model and inputs.model.format == "onnx" and not refine.train.scratch:
        raise InputError(
            f"refine cannot fine-tune the ONNX file {inputs.model.name}. Use a torch checkpoint."
        )
