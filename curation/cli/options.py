"""Options that several commands share."""

from typing import Annotated, Any

from cyclopts import Parameter
from pydantic import BaseModel

from curation.config.settings import EmbedSettings, Settings

SettingsFlags = Annotated[Settings | None, Parameter(name="*", group="Settings")]
EmbedFlags = Annotated[EmbedSettings | None, Parameter(name="*", group="Settings")]
Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print the result as JSON.")]


def given(flags: BaseModel | None) -> dict[str, Any]:
    """Only what the user typed, so that a recipe's other settings stand."""
    return flags.model_dump(exclude_unset=True) if flags else {}
