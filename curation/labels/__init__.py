"""Ethnicity labels: rough estimates of appearance, for balancing synthetic data."""

from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from curation.arrays import Floats


class Labeller(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """The finer labels, which `groups.decide` folds."""

    @property
    def reads(self) -> Literal["faces", "embeddings"]: ...

    def probabilities(self, batch: NDArray[Any]) -> Floats:
        """One row over `classes` for each 112x112 RGB crop, or for each unit embedding."""


def open_labeller(name: str, *, device: str, model_fingerprint: str | None) -> Labeller | None:
    """Load `deepface`, or the probe at a path. `none` gives None.

    Args:
        name: The `labeller` setting.
        device: auto, cpu or cuda.
        model_fingerprint: The run's embedder, or None where its embedding tables name none.

    Raises:
        InputError: It cannot be loaded, or it is a probe for another embedder.
    """
    if name == "none":
        return None
    if name == "deepface":
        from curation.labels.race_model import RaceModel

        return RaceModel(device)

    from curation.labels.probe import Probe

    return Probe.load(Path(name).expanduser(), model_fingerprint)
