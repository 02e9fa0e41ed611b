"""The read step: refuse whatever can be refused before the long work."""

from collections.abc import Sequence
from dataclasses import replace

from curation import extras
from curation.algorithms.cleaning.clean import MAX_IMAGES_PER_IDENTITY
from curation.config.recipe import Job, Refine
from curation.datasets.inputs import Inputs
from curation.datasets.loaded import LoadedDataset
from curation.datasets.supplied_labels import supplied_labels
from curation.datasets.workers import Workers
from curation.decisions.file import read_decisions
from curation.errors import InputError
from curation.files.guard import Output, guard
from curation.models.devices import resolve_device
from curation.pipeline.context import Context
from curation.pipeline.looking import narrowed
from curation.pipeline.run_id import run_id
from curation.pipeline.steps.label import labeller_for


def read(job: Job, workers: Workers, outputs: Sequence[Output]) -> Context:
    settings = job.settings
    if settings.cleaner == "hdbscan":
        extras.require("hdbscan")
    if not workers.remote:
        resolve_device(settings.device)
    pairs = _check_pairs(job.refine, [*outputs, *settings.store]) if job.refine else None
    decisions = read_decisions(settings.decisions) if settings.decisions else []
    inputs = Inputs.read(job.sources, job.references, settings, workers, outputs)
    for source in inputs.sources:
        _check_source(source, inputs.references)
    if job.refine:
        _check_refinable(inputs, job.refine)
    inputs = replace(inputs, sources=narrowed(inputs.sources, settings))
    supplied = supplied_labels(inputs.sources, settings)
    labeller = labeller_for(inputs, supplied, settings)
    context = Context(
        job, inputs, workers, supplied=supplied, labeller=labeller, decisions=decisions
    )
    for each in inputs.references:
        # For `curate verify`, which can then tell a reference that grew from one that was replaced.
        context.memo.cached(("content", each.fingerprint), each.contents)
    return replace(context, run_id=run_id(context, pairs))


def _check_source(source: LoadedDataset, references: Sequence[LoadedDataset]) -> None:
    name, hashes = source.name, source.items["content_hash"].drop_nulls()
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
