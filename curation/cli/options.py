"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter
from pydantic import BaseModel, create_model

from curation.config.settings import EmbedSettings, Settings

COMMON = ("model", "budget", "min_images", "balance", "labeller", "device", "preview", "decisions")
"""What most people need, which the help shows first."""
SECTIONS = {
    "model": "Embedding",
    "budget": "The size of the manifest",
    "quality": "Cleaning",
    "identity_threshold": "Duplicates and real people",
    "labeller": "Labels",
    "balance": "Balance and choice",
    "decisions": "More",
}
"""The title of the settings from each of these to the next, in the order that they are declared."""


def _in_sections(model: type[BaseModel]) -> Any:
    """The same settings, each with its section of the help."""
    titles = ["Common settings", *SECTIONS.values()]
    groups = {title: Group(title, sort_key=place) for place, title in enumerate(titles)}
    fields: dict[str, Any] = {}
    section = titles[0]
    for name, field in model.model_fields.items():
        section = SECTIONS.get(name, section)
        group = groups[titles[0] if name in COMMON else section]
        fields[name] = Annotated[field.annotation, Parameter(group=group)], field
    return create_model(model.__name__, __base__=model, **fields)


if TYPE_CHECKING:
    SettingsFlags = Settings | None
    EmbedFlags = EmbedSettings | None
else:
    SettingsFlags = Annotated[_in_sections(Settings) | None, Parameter(name="*")]
    EmbedFlags = Annotated[_in_sections(EmbedSettings) | None, Parameter(name="*")]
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
