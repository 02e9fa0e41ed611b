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
from curation.datasets.workers import open_workers
from curation.errors import InputError
from curation.pipeline.context import Context
from curation.runs.reasons import NOT_LOOKED_AT
from curation.runs.record import Json
from curation.runs.run import Run


@contextmanager
def reopened(run: Run, overrides: Mapping[str, Any], model: Json | None) -> Iterator[Context]:
    """The run's job on this machine, read but not embedded. It must have this `model`."""
    # Where it was computed then need not hold now.
    anywhere = {"scheduler": None, "device": "auto", "workers": None}
    # The record has the thresholds that it set.
    anywhere["false_alarm_rate"] = None
    if run.settings.precision != "fp32":
        anywhere["precision"] = "auto"
    settings = validated(Settings, run.settings.model_dump() | anywhere | dict(overrides))
    job = Job(sources=tuple(run.sources), references=tuple(run.references), settings=settings)
    with open_workers(settings) as workers:
        inputs = Inputs.read(job.sources, job.references, settings, workers)
        if model and model["fingerprint"] != (inputs.model and inputs.model.fingerprint):
            raise InputError(
                f"The model is not the one that the run used ({model['name']}, SHA-256 "
                f"{model['sha256']}). Pass that file as --model."
            )
        if settings.candidates or settings.preview:
            inputs = replace(inputs, sources=[_as_seen(run, each) for each in inputs.sources])
        yield Context(job, inputs, workers)


def _as_seen(run: Run, source: LoadedDataset) -> LoadedDataset:
    """Pass over what the run passed over."""
    keys = run.images.filter(source=source.name, status=NOT_LOOKED_AT).select("key").collect()
    return source.passing_over(source.items["key"].is_in(keys["key"].implode()).to_numpy())
