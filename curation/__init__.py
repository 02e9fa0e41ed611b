"""Curate synthetic face-recognition training sets. `curation.api` has the operations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from curation import telemetry
from curation.errors import CurationError, InputError

telemetry.switch_off()

if TYPE_CHECKING:
    from curation.api import clean, diff, embed, explain, open_run, run, sweep, verify

__all__ = [
    "CurationError",
    "InputError",
    "clean",
    "diff",
    "embed",
    "explain",
    "open_run",
    "run",
    "sweep",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `curate --help` is quick.
    if name in __all__:
        return getattr(import_module("curation.api"), name)
    raise AttributeError(f"module 'curation' has no attribute '{name}'")
