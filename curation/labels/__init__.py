"""Labels such as ethnicity: rough estimates of appearance, for balancing synthetic data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from curation.arrays import Floats
from curation.progress import log

DEEPFACE_ATTRIBUTES = ("ethnicity", "gender", "age")


class Labeller(Protocol):
    """A model of one attribute."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """The attribute's values, or for ethnicity finer labels, which `groups.decide` folds."""

    @property
    def reads(self) -> Literal["faces", "embeddings"]: ...

    def probabilities(self, batch: NDArray[Any]) -> Floats:
        """One row over `classes` for each 112x112 RGB crop, or for each unit embedding."""


def open_labellers(
    name: str, attributes: Sequence[str], *, device: str, model_fingerprint: str | None
) -> dict[str, Labeller]:
    """What `deepface`, or the probe file at a path, has for some attributes. `none` has nothing.

    Args:
        name: The `labeller` setting.
        attributes: Those that are wanted.
        device: auto, cpu or cuda.
        model_fingerprint: The run's embedder, or None where its embedding tables name none.

    Raises:
        InputError: It cannot be loaded, or it is a probe for another embedder.
    """
    if name == "none" or not attributes:
        return {}
    if name == "deepface":
        from curation.labels.deepface_model import DeepfaceModel

        known = [each for each in attributes if each in DEEPFACE_ATTRIBUTES]
        return {each: DeepfaceModel(each, device) for each in known}

    from curation.labels.probe import ProbeFile

    probes = ProbeFile.load(Path(name).expanduser(), model_fingerprint).probes
    if not (wanted := [each for each in probes if each.attribute in attributes]):
        held = " and ".join(each.attribute for each in probes)
        log.warning(f"The probe {name} is not used: it gives {held}, which this run does not need.")
    return {each.attribute: each for each in wanted}
