"""Curate synthetic face-recognition training sets. `curation.api` has the operations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from curation import telemetry
from curation.errors import CurationError, InputError

telemetry.switch_off()

if TYPE_CHECKING:
    from curation.api import (
        clean,
        demo,
        diff,
        doctor,
        embed,
        evaluate,
        explain,
        export,
        fetch,
        history,
        open_run,
        open_runs,
        probe,
        read_image,
        run,
        sweep,
        train,
        validation_sets,
        verify,
    )

__all__ = [
    "CurationError",
    "InputError",
    "clean",
    "demo",
    "diff",
    "doctor",
    "embed",
    "evaluate",
    "explain",
    "export",
    "fetch",
    "history",
    "open_run",
    "open_runs",
    "probe",
    "read_image",
    "run",
    "sweep",
    "train",
    "validation_sets",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `curate --help` is quick.
    if name in __all__:
        return getattr(import_module("curation.api"), name)
    raise AttributeError(f"module 'curation' has no attribute '{name}'")
