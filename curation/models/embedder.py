"""Turn aligned faces into unit vectors, on every core or GPU."""

import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
        exact: Loads the model in float32, for the images that a reduced precision fails on.
        shortest: A raw output no longer than this counts as such a failure.
    """

    def __init__(
        self,
        model: Model,
        engine: Engine,
        exact: Callable[[], "Embedder"] | None = None,
        shortest: float = 0.0,
    ) -> None:
        self.model = model
        self.batch_size = len(engine.lanes) * engine.step * max(IMAGES_PER_LANE // engine.step, 2)
        self._lanes, self._shortest = Lanes(engine), shortest
        self._exact = functools.cache(exact) if exact else None
        self._loading = threading.Lock()

    def embed(self, pixels: Pixels) -> Floats:
        """Unit, finite rows for RGB faces shaped (n, 112, 112, 3)."""
        vectors = np.empty((len(pixels), self.model.width), np.float32)
        if not len(pixels):
            return vectors
        raw = self._lanes.run(pixels).astype(np.float64)
        good = usable(raw, self._shortest)
        vectors[good] = unit(raw[good])
        if good.all():
            return vectors
        if self._exact is None:
            raise CurationError(
                f"The model {self.model.name} gives NaN, infinite or zero vectors in float32 "
                f"for {(~good).sum()} of {len(pixels)} images. Check that --scaling "
                f"{self.model.scaling} is right for it, or use another --model."
            )
        with self._loading:
            exact = self._exact()
        vectors[~good] = exact.embed(pixels[~good])
        return vectors


def usable(raw: NDArray[Any], shortest: float = 0.0) -> Mask:
    lengths = np.linalg.norm(raw.astype(np.float64), axis=1)
    return np.isfinite(lengths) & (lengths > shortest)


def load_embedder(model: Model, runtime: Runtime, cache: Path) -> Embedder:
    """Load a model as `plan_runtime` decided. `cache` holds its compiled forms."""
    device = embedding_device(model.format, runtime.device)
    engine = open_backend(model, device, cache).engine(runtime)
    if runtime.precision == "fp32":
        return Embedder(model, engine)
    exact = functools.partial(load_embedder, model, Runtime(device=device), cache)
    return Embedder(model, engine, exact, runtime.shortest)


def open_backend(model: Model, device: Device, cache: Path) -> Backend:
    if device == "cpu" and model.openvino:
        from curation.models.cpu_backend import CpuBackend

        return CpuBackend(model, cache)
    if model.format == "onnx":
        from curation.models.onnx_backend import OnnxBackend

        return OnnxBackend(model, device)
    from curation.models.torch_backend import TorchBackend

    return TorchBackend(model)
