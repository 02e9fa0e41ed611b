"""Options that several commands share."""

from typing import Annotated, Any

from cyclopts import Parameter
from pydantic import BaseModel

from curation.config.settings import EmbedSettings, Settings

SettingsFlags = Annotated[Settings | None, Parameter(name="*", group="Settings")]
EmbedFlags = Annotated[EmbedSettings | None, Parameter(name="*", group="Settings")]
Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print the result as JSON.")]
LocateFlags = Annotated[
    tuple[str, ...],
    Parameter(
        name="--locate",
        show_default=False,
        help="NAME=PATH: where a source, a reference, model or detector is now. Repeatable.",
    ),
]


def given(flags: BaseModel | None) -> dict[str, Any]:
    """Only what the user typed, so that a recipe's other settings stand."""
    return flags.model_dump(exclude_unset=True) if flags else {}
