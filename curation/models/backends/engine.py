"""What every backend gives: an engine, over whose streams a batch is spread."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curation.arrays import Mask, Pixels
from curation.errors import CurationError
from curation.models.runtime import Device, Int8Calibration, Precision, Runtime
from curation.progress import log

Stream = Callable[[Pixels], NDArray[Any]]


@dataclass(frozen=True)
class Engine:
    """A loaded model. Its streams run side by side, each on one core or one GPU.

    A stream is always given exactly `step` images, because kernels, and so the last bits of a
    result, change with the size of a batch.
    """

    streams: list[Stream]
    step: int
    shrinkable: bool = False
    """The streams also take a smaller step, which is used once one has raised MemoryError."""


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

    def engine_for_few(self) -> Engine:
        """Float32 for a few images at a time, so small and quick to start rather than to run."""
        return self.engine(Runtime(device=self.device))

    def has_winograd(self) -> bool:
        """Whether float32 is so quick that only int8 in every layer is clearly quicker."""
        return False

    def calibrate(self, faces: Pixels) -> Int8Calibration:
        """Needed only where `precisions` has int8."""
        raise NotImplementedError


class StreamPool:
    """Thread-safe. An image's result does not depend on the batch that it came in."""

    def __init__(self, engine: Engine) -> None:
        self._step, self._shrinkable = engine.step, engine.shrinkable
        self._threads = ThreadPoolExecutor(len(engine.streams), "embed")
        self._idle: SimpleQueue[Stream] = SimpleQueue()
        for stream in engine.streams:
            self._idle.put(stream)

    def run(self, pixels: Pixels) -> NDArray[Any]:
        """A row of the model's raw output for each of one or more images."""
        while True:
            step = self._step
            parts = [pixels[start : start + step] for start in range(0, len(pixels), step)]
            try:
                return np.concatenate(list(self._threads.map(partial(self._one, step), parts)))
            except MemoryError as error:
                if step == 1 or not self._shrinkable:
                    raise CurationError(
                        f"The device ran out of memory for a batch of {step}. Stop other work on "
                        "it, or choose free GPUs with CUDA_VISIBLE_DEVICES."
                    ) from error
                self._step = min(self._step, step // 2)
                log.warning(f"The GPU ran out of memory. Continuing in batches of {self._step}.")

    def _one(self, step: int, part: Pixels) -> NDArray[Any]:
        padded = part[np.minimum(np.arange(step), len(part) - 1)] if len(part) < step else part
        stream = self._idle.get()
        try:
            return stream(np.ascontiguousarray(padded)).reshape(step, -1)[: len(part)]
        finally:
            self._idle.put(stream)


def usable(raw: NDArray[Any], shortest: float = 0.0) -> Mask:
    lengths = np.linalg.norm(raw.astype(np.float64), axis=1)
    return np.isfinite(lengths) & (lengths > shortest)
