"""Pydantic's complaints as sentences that name the place, the value and the fix."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from curation.errors import InputError, suggest

Model = TypeVar("Model", bound=BaseModel)
Location = tuple[int | str, ...]
Place = Callable[[Location], str]


def dotted(location: Location) -> str:
    return ".".join(map(str, location))


def validated(model: type[Model], values: Mapping[str, Any], place: Place = dotted) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, model, place)) from None


def explain(error: ValidationError, model: type[BaseModel], place: Place = dotted) -> str:
    lines = []
    for problem in error.errors()[:5]:
        where = place(problem["loc"])
        lines.append(
            f"{where}: {_sentence(problem, model)}" if where else _sentence(problem, model)
        )
    return "\n".join(lines)


def _sentence(problem: ErrorDetails, model: type[BaseModel]) -> str:
    *parents, key = problem["loc"] or ("",)
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{key}'. {suggest(str(key), _model_at(model, parents).model_fields)}"
    if problem["type"] == "missing":
        return "this key is required."
    if problem["type"] == "value_error":
        return problem["msg"].removeprefix("Value error, ")
    expected = problem["msg"].replace("Input should", "it should").partition(" or instance of")[0]
    expected = expected.replace("a valid dictionary", "a mapping of keys to values")
    return f"{problem['input']!r:.80} is not allowed: {expected.partition(', unable')[0]}."


def _model_at(model: type[BaseModel], location: list[int | str]) -> type[BaseModel]:
    """The model that owns the keys under a location. Names in a mapping are passed over."""
    steps = iter(location)
    for step in steps:
        annotation: Any = model.model_fields[str(step)].annotation
        if getattr(annotation, "__origin__", None) in (dict, list, tuple):
            next(steps, None)
        options = (annotation, *get_args(annotation))
        model = next(each for each in options if hasattr(each, "model_fields"))
    return model
