"""Turn aligned faces into unit vectors, on every core or GPU."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from curation.arrays import Floats, Mask, Pixels, unit
from curation.errors import CurationError
from curation.models.model import Model
from curation.models.runtime import Engine, Lane, Runtime

IMAGES_PER_LANE = 32
"""In one call. Enough that lanes seldom wait for the last one, and only a few seconds of work."""


class Embedder:
    """A loaded model. A row's bits do not depend on the batch it came in. Thread-safe."""

    def __init__(
        self, model: Model, engine: Engine, exact: Callable[[], "Embedder"] | None = None
    ) -> None:
        self.model = model
        self.batch_size = len(engine.lanes) * engine.step * max(IMAGES_PER_LANE // engine.step, 2)
        self._step = engine.step
        self._idle: SimpleQueue[Lane] = SimpleQueue()
        for lane in engine.lanes:
            self._idle.put(lane)
        self._threads = ThreadPoolExecutor(len(engine.lanes), "embed")
        self._exact = cache(exact) if exact else None
        self._loading = threading.Lock()

    def embed(self, pixels: Pixels) -> Floats:
        """Unit, finite rows for RGB faces (n, 112, 112, 3). Overflows are redone in float32."""
        vectors = self.attempt(pixels)
        if (failed := failures(vectors)).any():
            if self._exact is None:
                raise CurationError(
                    f"The model {self.model.name} gives NaN, infinite or zero vectors in float32 "
                    f"for {failed.sum()} of {len(pixels)} images. Check that --scaling "
                    f"{self.model.scaling} is right for it, or use another --model."
                )
            with self._loading:
                exact = self._exact()
            vectors[failed] = exact.embed(pixels[failed])
        return vectors

    def attempt(self, pixels: Pixels) -> Floats:
        """As `embed`, but rows that failed are left NaN or zero."""
        vectors = np.empty((len(pixels), self.model.width), np.float32)

        def run(start: int) -> None:
            part = pixels[start : start + self._step]
            count = len(part)
            if count < self._step:
                part = np.concatenate([part, part[-1:].repeat(self._step - count, axis=0)])
            lane = self._idle.get()
            try:
                raw = lane(np.ascontiguousarray(part)).reshape(self._step, -1)
            finally:
                self._idle.put(lane)
            with np.errstate(invalid="ignore"):
                vectors[start : start + count] = unit(raw.astype(np.float64))[:count]

        list(self._threads.map(run, range(0, len(pixels), self._step)))
        return vectors


def failures(vectors: Floats) -> Mask:
    return ~(np.isfinite(vectors).all(axis=1) & vectors.any(axis=1))


def load_embedder(model: Model, runtime: Runtime, cache: Path) -> Embedder:
    """Load a model as `plan_runtime` decided. `cache` holds its compiled forms."""
    engine = _engine(model, runtime, cache)
    if runtime.precision == "fp32":
        return Embedder(model, engine)
    exact = Runtime(device=runtime.device)
    return Embedder(model, engine, lambda: load_embedder(model, exact, cache))


def _engine(model: Model, runtime: Runtime, cache: Path) -> Engine:
    if model.format == "onnx":
        from curation.models import onnx_engine

        return onnx_engine.cpu_engine(model)
    from curation.models.cpu_engine import cpu_engine

    return cpu_engine(model, runtime, cache)
