"""Spread a batch over an engine's lanes."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curation.arrays import Pixels
from curation.errors import CurationError
from curation.models.runtime import Engine, Lane
from curation.progress import log


class Lanes:
    """Thread-safe. An image's result does not depend on the batch that it came in."""

    def __init__(self, engine: Engine) -> None:
        self._step, self._shrinkable = engine.step, engine.shrinkable
        self._threads = ThreadPoolExecutor(len(engine.lanes), "embed")
        self._idle: SimpleQueue[Lane] = SimpleQueue()
        for lane in engine.lanes:
            self._idle.put(lane)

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
                log.warning(f"The GPU ran out of memory. Going on in batches of {self._step}.")

    def _one(self, step: int, part: Pixels) -> NDArray[Any]:
        padded = part[np.minimum(np.arange(step), len(part) - 1)] if len(part) < step else part
        lane = self._idle.get()
        try:
            return lane(np.ascontiguousarray(padded)).reshape(step, -1)[: len(part)]
        finally:
            self._idle.put(lane)
