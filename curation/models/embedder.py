"""Turn aligned faces into unit vectors, on every core or GPU."""

import functools
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from curation.arrays import Floats, Mask, Pixels, unit
from curation.errors import CurationError
from curation.models.devices import embedding_device
from curation.models.lanes import Lanes
from curation.models.model import Model
from curation.models.runtime import Backend, Device, Engine, Runtime

IMAGES_PER_LANE = 32
"""In one call. Enough that lanes seldom wait for the last one, and only a few seconds of work."""


class Embedder:
    """A loaded model. A row's bits do not depend on the batch it came in. Thread-safe.

    Args:
        exact: Loads the model in float32, for images that overflow a reduced precision.
    """

    def __init__(
        self, model: Model, engine: Engine, exact: Callable[[], "Embedder"] | None = None
    ) -> None:
        self.model = model
        self.batch_size = len(engine.lanes) * engine.step * max(IMAGES_PER_LANE // engine.step, 2)
        self._lanes = Lanes(engine)
        self._exact = functools.cache(exact) if exact else None
        self._loading = threading.Lock()

    def embed(self, pixels: Pixels) -> Floats:
        """Unit, finite rows for RGB faces shaped (n, 112, 112, 3)."""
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
        if not len(pixels):
            return np.empty((0, self.model.width), np.float32)
        with np.errstate(invalid="ignore"):
            return unit(self._lanes.run(pixels).astype(np.float64))


def failures(vectors: Floats) -> Mask:
    return ~(np.isfinite(vectors).all(axis=1) & vectors.any(axis=1))


def load_embedder(model: Model, runtime: Runtime, cache: Path) -> Embedder:
    """Load a model as `plan_runtime` decided. `cache` holds its compiled forms."""
    device = embedding_device(model.format, runtime.device)
    engine = open_backend(model, device, cache).engine(runtime)
    if runtime.precision == "fp32":
        return Embedder(model, engine)
    return Embedder(model, engine, lambda: load_embedder(model, Runtime(device=device), cache))


def open_backend(model: Model, device: Device, cache: Path) -> Backend:
    if device == "cpu" and model.openvino:
        from curation.models.cpu_backend import CpuBackend

        return CpuBackend(model, cache)
    if model.format == "onnx":
        from curation.models.onnx_backend import OnnxBackend

        return OnnxBackend(model, device)
    from curation.models.torch_backend import TorchBackend

    return TorchBackend(model)
