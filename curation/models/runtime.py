"""The arithmetic that a run embeds with, and what is known of its error."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from curation.arrays import Pixels
from curation.errors import InputError
from curation.files.hashing import fingerprint

Device = Literal["cpu", "cuda"]
Precision = Literal["fp32", "bf16", "fp16", "int8"]


class UnsupportedError(InputError):
    """A device cannot run a model in some precision."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Grid(Frozen):
    """How one convolution's input becomes bytes: round(value / step) + zero_point."""

    steps: bytes
    """One float32 a channel."""
    zero_point: int
    means: bytes
    """Each channel's mean, as float32, to cancel the bias that rounding the weights brings."""
    noise: float
    """The share of the output's variance that rounding is expected to add."""


class Calibration(Frozen):
    """The convolutions that run in int8, by name. All else stays in `rest`."""

    grids: dict[str, Grid]
    weight_limit: int
    """The largest weight: 127, or 63 for a CPU whose int8 sums would otherwise saturate."""
    rest: Literal["fp32", "bf16"]
    seen: tuple[str, ...]
    """The hashes of the faces it was fitted to, which no error check may use."""

    @property
    def name(self) -> str:
        return fingerprint(self.model_dump_json())


class Runtime(Frozen):
    """With the model's file, all that a worker needs to give the same vectors."""

    device: Device = "cpu"
    precision: Precision = "fp32"
    calibration: Calibration | None = None
    checked_images: int = 0
    error_p99: float = 0.0
    """Of the similarity of a pair, against float32, on images that calibration did not see."""
    error_max: float = 0.0
    margin: float = 0.0
    """Lower a threshold by this, and what passes it also passes in float32."""
    shortest: float = 0.0
    """A raw output this short is redone in float32: scaling it up would magnify its error."""

    @property
    def variant(self) -> str:
        """Names all that decides a vector's bits besides the model and the hardware."""
        fitted = [] if self.precision == "fp32" else [fingerprint(self.compiled_as, self.shortest)]
        return "-".join([self.precision, *fitted, self.device])

    @property
    def compiled_as(self) -> str:
        return self.calibration.name if self.calibration else self.precision

    def describe(self) -> dict[str, Any]:
        facts = self.model_dump(exclude={"calibration"})
        return facts | {"calibration": self.calibration.name if self.calibration else None}


Lane = Callable[[Pixels], NDArray[Any]]


@dataclass(frozen=True)
class Engine:
    """A loaded model. Its lanes run side by side, each on one core or one GPU stream.

    A lane is always given exactly `step` images, because kernels, and so the last bits of a
    result, change with the size of a batch.
    """

    lanes: list[Lane]
    step: int
    shrinkable: bool = False
    """The lanes also take a smaller step, which is used once one has raised MemoryError."""


class Backend(ABC):
    """One model on one kind of device."""

    device: Device
    hardware: str
    """Tells apart devices whose arithmetic may differ."""
    precisions: tuple[Precision, ...]
    """Those below float32 that it runs natively, the fastest first."""

    @abstractmethod
    def engine(self, runtime: Runtime) -> Engine:
        """Load the model."""

    def calibrate(self, faces: Pixels) -> Calibration:
        """Needed only where `precisions` has int8."""
        raise NotImplementedError
