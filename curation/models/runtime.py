"""The arithmetic that a run embeds with, and what is known of its error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from curation.arrays import Pixels

Device = Literal["cpu", "cuda"]
Precision = Literal["fp32", "bf16", "fp16", "int8"]


class Runtime(BaseModel):
    """With the model's file, all that a worker needs to give the same vectors."""

    model_config = ConfigDict(frozen=True)

    device: Device = "cpu"
    precision: Precision = "fp32"
    margin: float = 0.0

    @property
    def variant(self) -> str:
        return f"{self.precision}-{self.device}"

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "precision": self.precision,
            "calibration": None,
            "error_p99": 0.0,
            "error_max": 0.0,
            "margin": self.margin,
        }


Lane = Callable[[Pixels], NDArray[Any]]


@dataclass(frozen=True)
class Engine:
    """A loaded model. Its lanes run side by side, each on one core or one GPU stream.

    A lane is always given exactly `step` images, because kernels, and so the last bits of a
    result, change with the size of a batch.
    """

    lanes: list[Lane]
    step: int
