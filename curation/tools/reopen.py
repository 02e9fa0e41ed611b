"""Bring a finished run's inputs and embeddings back, through the store."""

from collections.abc import Mapping
from typing import Any

from curation.config.messages import validated
from curation.config.recipe import Job
from curation.config.settings import Settings
from curation.errors import InputError
from curation.runs.run import Run


def job_of(run: Run, overrides: Mapping[str, Any]) -> Job:
    """The run's job on this machine. Where it was computed then need not hold now."""
    anywhere = {"scheduler": None, "device": "auto", "workers": None}
    if run.settings.precision != "fp32":
        anywhere["precision"] = "auto"
    settings = validated(Settings, run.settings.model_dump() | anywhere | dict(overrides))
    return Job(
        name=run.record["recipe"],
        sources=tuple(run.sources),
        references=tuple(run.references),
        settings=settings,
    )


def require_same_model(recorded: dict[str, Any] | None, fingerprint: str | None) -> None:
    if recorded and recorded["fingerprint"] != fingerprint:
        raise InputError(
            f"The model is not the one that the run used ({recorded['name']}, SHA-256 "
            f"{recorded['sha256']}). Pass that file as --model."
        )
