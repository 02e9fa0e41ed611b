"""Turn aligned faces into unit vectors, on every core or GPU."""

import functools
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from curation.arrays import Floats, Pixels, unit
from curation.errors import CurationError
from curation.models.backends.choice import embedding_device, open_backend
from curation.models.backends.engine import Engine, StreamPool, usable
from curation.models.model import Model
from curation.models.runtime import Runtime

IMAGES_PER_STREAM = 32
"""In one call. Enough that streams seldom wait for the last one, and only a few seconds of work."""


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
        self.batch_size = (
            len(engine.streams) * engine.step * max(IMAGES_PER_STREAM // engine.step, 2)
        )
        self._streams, self._shortest = StreamPool(engine), shortest
        self._exact = functools.cache(exact) if exact else None
        self._loading = threading.Lock()

    def embed(self, pixels: Pixels) -> Floats:
        """Unit, finite rows for RGB faces shaped (n, 112, 112, 3)."""
        vectors = np.empty((len(pixels), self.model.width), np.float32)
        if not len(pixels):
            return vectors
        raw = self._streams.run(pixels).astype(np.float64)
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


def load_embedder(model: Model, runtime: Runtime, cache: Path) -> Embedder:
    """Load a model as `plan_runtime` decided. `cache` holds its compiled forms."""
    device = embedding_device(model.format, runtime.device)
    engine = open_backend(model, device, cache).engine(runtime)
    if runtime.precision == "fp32":
        return Embedder(model, engine)

    def exact() -> Embedder:
        return Embedder(model, open_backend(model, device, cache).engine_for_few())

    return Embedder(model, engine, exact, runtime.shortest)
