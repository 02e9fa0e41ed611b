"""Bring a finished run's inputs back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from curation.config.messages import validated
from curation.config.recipe import Job
from curation.config.settings import Settings
from curation.datasets.inputs import Inputs
from curation.datasets.loaded import LoadedDataset
from curation.datasets.reading import fingerprint_of
from curation.datasets.workers import open_workers
from curation.errors import InputError
from curation.pipeline.context import Context
from curation.progress import log
from curation.runs.content import listed_then, matched, people_fingerprint
from curation.runs.reasons import NOT_LOOKED_AT
from curation.runs.record import Json
from curation.runs.run import Run


@contextmanager
def reopened(run: Run, overrides: Mapping[str, Any], model: Json | None) -> Iterator[Context]:
    """The run's job on this machine, read but not embedded. It must have this `model`.

    A dataset that holds all that the run saw has the run's fingerprint, in whatever container.
    """
    # Where it was computed then need not hold now.
    anywhere = {"scheduler": None, "device": "auto", "workers": None}
    if run.settings.precision != "fp32":
        anywhere["precision"] = "auto"
    settings = validated(Settings, run.settings.model_dump() | anywhere | dict(overrides))
    job = Job(sources=tuple(run.sources), references=tuple(run.references), settings=settings)

    def prepared(each: LoadedDataset) -> LoadedDataset:
        """New images may have changed what a survey decides, but not what the run did."""
        recorded = run.preparation(each.name, overrides.get("detector"))
        if not (each.originals and recorded) or {"align", "colours"} & set(overrides):
            return each
        return replace(each, originals=replace(each.originals, preparation=recorded))

    with open_workers(settings) as workers:
        with run.whereabouts.tracing_paths():
            inputs = Inputs.read(job.sources, job.references, settings, workers)
            if model and model["fingerprint"] != inputs.embedder[1]:
                raise InputError(
                    f"{settings.model} is not the model that the run used ({model['name']}, "
                    f"SHA-256 {model['sha256']}). Pass that file as --model."
                )
        sources = [_source_then(run, prepared(each)) for each in inputs.sources]
        if settings.candidates or settings.preview:
            sources = [_as_seen(run, each) for each in sources]
        references = [_reference_then(run, prepared(each)) for each in inputs.references]
        yield Context(job, replace(inputs, sources=sources, references=references), workers)


def _source_then(run: Run, now: LoadedDataset) -> LoadedDataset:
    """Only the run's images, under its names. One that has changed or gone has no content."""
    entry = run.entry(now.name)
    if now.fingerprint == entry["fingerprint"]:
        return now
    then = listed_then(run, now.name)
    if then.height != entry["images"]:
        return now  # Rows were lost or added, and must not pass for a change of the source.
    items = matched(now.items, then)
    places, items = items["place"], items.drop("place")
    lost = places.null_count()
    new = now.items.join(items, on="content_hash", how="anti", nulls_equal=True).height
    if lost or new:
        log.info(
            f"Since the run, {now.name} has gained {new:,} images, which are left out, and lost "
            f"{lost:,}."
        )
    if now.originals:
        return replace(now, items=items, fingerprint="" if lost else entry["fingerprint"])
    vectors = fingerprint_of(items.with_columns(content_hash="vector_hash"))
    embeddings = now.embeddings.of(places.fill_null(0).to_numpy())
    table = replace(now, items=items, fingerprint=vectors, embeddings=embeddings)
    return table.passing_over(places.is_null().to_numpy())


def _reference_then(run: Run, now: LoadedDataset) -> LoadedDataset:
    entry = run.entry(now.name)
    if now.fingerprint == entry["fingerprint"]:
        return now
    same = people_fingerprint(now.items) == entry.get("people_fingerprint")
    return replace(now, fingerprint=entry["fingerprint"]) if same else now


def _as_seen(run: Run, source: LoadedDataset) -> LoadedDataset:
    """Pass over what the run passed over."""
    keys = run.images.filter(source=source.name, status=NOT_LOOKED_AT).select("key").collect()
    return source.passing_over(source.items["key"].is_in(keys["key"].implode()).to_numpy())
