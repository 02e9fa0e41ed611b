"""Choose the arithmetic that a run embeds with."""

from collections.abc import Callable

from curation.arrays import Pixels
from curation.models.devices import resolve_device
from curation.models.model import Model
from curation.models.runtime import Runtime
from curation.settings import EmbedSettings

__all__ = ["Runtime", "plan_runtime"]


def plan_runtime(
    model: Model,
    settings: EmbedSettings,
    *,
    sample: Callable[[int], Pixels],
    sample_id: str,
    to_embed: int,
) -> Runtime:
    return Runtime(device=resolve_device(settings.device))
