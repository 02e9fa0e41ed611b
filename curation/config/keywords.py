"""The settings as keyword arguments, so that an editor and `help` can show them.

An editor reads only what is written out, so the names stand here again. A test keeps them in step.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

from pydantic import BaseModel

from curation.config.settings import Align, Colours, Ethnicity
from curation.config.training import Augmentation, Loss, Size

Function = TypeVar("Function", bound=Callable[..., Any])


class EmbedKeywords(TypedDict, total=False):
    model: str | Path
    channel_order: Literal["auto", "rgb", "bgr"]
    scaling: Literal["auto", "signed", "unit", "raw"]
    detector: str | Path
    align: Align
    colours: Colours
    identity_depth: int | None
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"]
    cache: str | Path | None
    workers: int | None
    scheduler: str | None


class Keywords(EmbedKeywords, total=False):
    budget: int
    min_images: int
    max_images: int | None
    max_identities: int | None
    candidates: int | None
    preview: int | None
    quality: Literal["default", "strict", "off"]
    cleaner: Literal["dbscan", "hdbscan"]
    neighbour_threshold: float | None
    min_samples: int
    stranger_cut: float | None
    near_copy_threshold: float
    second_person_threshold: float
    max_stranger_similarity: float
    check_identities: bool
    identity_threshold: float
    overlap_threshold: float
    copy_threshold: float
    false_alarm_rate: float | None
    max_reference_failures: float
    labeller: str | Path
    labels: str | Path | None
    label_confidence: float
    fold: Mapping[str, Ethnicity]
    balance: Literal["none", "identities", "images"]
    balance_by: str | Sequence[str]
    by_gender: bool
    shares: Mapping[str, float]
    source_caps: Mapping[str, float]
    choose: Literal["coverage", "random"]
    choose_images: Literal["middling", "farthest", "central", "random"]
    repeat_central: int
    holdout: int
    decisions: str | Path | None
    extend: str | None
    show_reference: bool


class TrainKeywords(EmbedKeywords, total=False):
    scratch: Size | None
    loss: Loss
    margin: float | None
    logit_scale: float
    augment: Sequence[Augmentation]
    freeze: bool
    epochs: int | None
    steps: int | None
    batch_size: int
    rate: float | None
    head_rate: float | None
    weight_decay: float
    seed: int


def documented(*models: type[BaseModel]) -> Callable[[Function], Function]:
    """List the models' fields, with their defaults and help, in a function's docstring."""

    def add_fields(function: Function) -> Function:
        lines = [
            f"    {name} = {field.default!r}: {' '.join((field.description or '').split())}"
            for model in models
            for name, field in model.model_fields.items()
        ]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Settings:", *lines])
        return function

    return add_fields
