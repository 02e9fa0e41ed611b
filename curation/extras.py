"""The optional parts of the install."""

from importlib.util import find_spec

from curation.errors import InputError

EXTRAS = {
    "cluster": ("distributed", "--scheduler"),
    "hdbscan": ("hdbscan", "--cleaner hdbscan"),
    "s3": ("s3fs", "An s3:// path"),
}
"""Each extra's module, and what needs it."""


def missing(extra: str) -> str | None:
    """The message for an extra that is not installed."""
    module, feature = EXTRAS[extra]
    if find_spec(module):
        return None
    return f"{feature} needs the extra '{extra}'. In a checkout: pip install '.[{extra}]'"


def require(extra: str) -> None:
    if message := missing(extra):
        raise InputError(message)
