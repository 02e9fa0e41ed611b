"""The failures that users see as a message. Each names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class CurationError(Exception):
    """A run failed (exit status 1)."""

    exit_status = 1


class InputError(CurationError):
    """Wrong input or settings (exit status 2). Trying again cannot help."""

    exit_status = 2


class NoIdentitiesError(InputError):
    """A source's images are not grouped into identities."""


class NoHeaderError(InputError):
    """No row of a table names the columns that are needed."""


class GateError(CurationError):
    """A run broke one of its recipe's gates. Trying again cannot help."""

    def __init__(self, message: str, folder: Any) -> None:
        super().__init__(message)
        self.folder = folder
        """The rejected run's path or URL."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest right name, or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(wrong.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."
