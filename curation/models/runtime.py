"""The arithmetic that a run embeds with, and what is known of its error."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from curation.errors import InputError
from curation.files.hashing import fingerprint

Device = Literal["cpu", "cuda"]
Precision = Literal["fp32", "bf16", "fp16", "int8"]


class UnsupportedPrecisionError(InputError):
    """A device cannot run a model in some precision."""


class FrozenRecord(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Int8Grid(FrozenRecord):
    """How one convolution's input becomes bytes: round(value / step) + zero_point."""

    steps: bytes
    """One float32 a channel."""
    zero_point: int
    means: bytes
    """Each channel's mean, as float32, to cancel the bias that rounding the weights brings."""
    noise: float
    """The share of the output's variance that rounding is expected to add."""


class Int8Calibration(FrozenRecord):
    """The convolutions that run in int8, by name. All else stays in `rest`."""

    grids: dict[str, Int8Grid]
    rest: Literal["fp32", "bf16"]
    seen: tuple[str, ...]
    """The hashes of the faces it was fitted to, which no error check may use."""

    @property
    def name(self) -> str:
        return fingerprint(self.model_dump_json())


class Runtime(FrozenRecord):
    """With the model's file, all that a worker needs to give the same vectors."""

    device: Device = "cpu"
    precision: Precision = "fp32"
    calibration: Int8Calibration | None = None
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
        name = self.calibration.name if self.calibration else self.precision
        fitted = [] if self.precision == "fp32" else [fingerprint(name, self.shortest)]
        return "-".join([self.precision, *fitted, self.device])

    def describe(self) -> dict[str, Any]:
        facts = self.model_dump(exclude={"calibration"})
        return facts | {"calibration": self.calibration.name if self.calibration else None}
