"""The run form: the settings as a JSON schema, and what a user changed in it."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any

import yaml
from pydantic import WithJsonSchema

from curation.config.recipe import Job
from curation.config.settings import EmbedSettings, Settings

_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "over",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}


def schema() -> dict[str, Any]:
    """It has no defaults: the form would submit them, and they would override the recipe."""
    whole = Settings.model_json_schema()
    # How images are embedded changes least often, so it comes last.
    fields = sorted(whole["properties"].items(), key=lambda it: it[0] in EmbedSettings.model_fields)
    for place, (name, field) in enumerate(fields):
        field.pop("default", None)
        field.update(title=name, position=place)
        # The form enforces bounds but does not show them.
        kind = field.get("anyOf", [field])[0]
        bounds = [f"{words} {kind[key]:g}" for key, words in _BOUNDS.items() if key in kind]
        if bounds:
            field["description"] += f" It must be {' and '.join(bounds)}."
        if kind.get("type") == "object":
            field["description"] = _with_json_examples(field["description"])
    return whole


def _with_json_examples(text: str) -> str:
    """The help's examples are for flags and the catalog, but the form takes a mapping as JSON."""

    def as_json(found: re.Match[str]) -> str:
        return json.dumps(yaml.safe_load("{" + found[1].replace("=", ": ") + "}"))

    text = re.sub("`(.+?)`", as_json, text)
    return f"{text} Write it as a JSON object."


Overrides = Annotated[dict[str, Any], WithJsonSchema(schema())]


def prefill(job: Job) -> dict[str, Any]:
    """The values that a recipe runs with."""
    return job.settings.model_dump(mode="json")


def changes(submitted: Mapping[str, Any], prefilled: Mapping[str, Any]) -> dict[str, Any]:
    """Only these override the recipe, so a field left alone follows later edits to the catalog."""
    return {
        name: value
        for name, value in submitted.items()
        if name not in prefilled or value != prefilled[name]
    }
