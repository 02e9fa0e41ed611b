"""Run a model on the CPU through OpenVINO, with one stream a core."""

import io
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from curation.arrays import FACE_SIZE, Pixels
from curation.errors import CurationError
from curation.files.checksummed import read_checksummed, unless_read_only
from curation.files.hashing import content_hash
from curation.models.backends import calibrate, int8, winograd
from curation.models.backends.engine import Backend, Engine, StreamPool
from curation.models.backends.openvino_graph import pack, read_graph, unpack
from curation.models.backends.winograd_batches import with_winograd
from curation.models.cache import cache_key, model_folder, write_newest
from curation.models.devices import cores
from curation.models.model import Model
from curation.models.runtime import (
    Int8Calibration,
    Int8Grid,
    Precision,
    Runtime,
    UnsupportedPrecisionError,
)

COMPILED_KEPT = 3


class OpenVinoBackend(Backend):
    device = "cpu"

    def __init__(self, model: Model, cache: Path) -> None:
        self.model, self._folder = model, model_folder(cache, model.fingerprint)
        self._graph_file = self._folder / f"{cache_key()}.graph"
        name = _core().get_property("CPU", "FULL_DEVICE_NAME")
        self.hardware = f"{name} {_abilities()} {_has_vnni()}"
        self.precisions = fast_precisions()

    @cached_property
    def graph(self) -> ov.Model:
        if packed := read_checksummed(self._graph_file):
            return unpack(packed)
        with unless_read_only():
            self._graph_file.unlink(missing_ok=True)  # It may be damaged.
        return read_graph(self.model)

    def has_winograd(self) -> bool:
        return _is_x86() and any(map(winograd.suits, self.graph.get_ordered_ops()))

    def engine(self, runtime: Runtime) -> Engine:
        if calibration := runtime.calibration:
            if "int8" not in self.precisions:
                raise CurationError(
                    "This CPU lacks the VNNI instructions that the run's int8 model was made "
                    "for. Use workers of one kind, or --precision fp32."
                )
            name, precision = calibration.name, calibration.rest
            return self._cached(name, precision, lambda: int8.quantise(self.graph, calibration))
        # Only a plain model leaves a compiled file, which then answers without reading the graph.
        plain = runtime.precision != "fp32" or self._compiled("fp32").exists()
        if not plain and self.has_winograd():
            # The large weights are quicker to work out than to read, so only the plain graph is
            # kept. That spares the next load from importing torch.
            if not self._graph_file.exists():
                write_newest(self._graph_file, pack(self.graph), kept=1)
            if quick := with_winograd(self.graph):
                return _engine(compile_graph(quick, "fp32"))
        return self._cached(runtime.precision, runtime.precision, lambda: self.graph)

    def engine_for_few(self) -> Engine:
        def one_at_a_time() -> ov.Model:
            graph = self.graph.clone()
            graph.reshape([self.model.batch or 1, FACE_SIZE, FACE_SIZE, 3])
            return graph

        return self._cached("few", "fp32", one_at_a_time)

    def calibrate(self, faces: Pixels) -> Int8Calibration:
        rest: Literal["fp32", "bf16"] = "bf16" if "bf16" in self.precisions else "fp32"
        grids: dict[str, Int8Grid] = {}
        if any(int8.convolutions(self.graph)):
            observer = StreamPool(_engine(compile_graph(calibrate.observer(self.graph), rest)))
            usual, unusual = observer.run(faces), observer.run(calibrate.distort(faces))
            grids = calibrate.fit_grids(self.graph, usual, unusual)
        seen = tuple(content_hash(face.tobytes()) for face in faces)
        return Int8Calibration(grids=grids, rest=rest, seen=seen)

    def _compiled(self, name: str) -> Path:
        return self._folder / f"{cache_key(self.hardware, name)}.compiled"

    def _cached(self, name: str, precision: str, build: Callable[[], ov.Model]) -> Engine:
        path = self._compiled(name)
        if blob := read_checksummed(path):
            with suppress(RuntimeError):
                return _engine(_core().import_model(blob, "CPU", _options(precision)))
        compiled = compile_graph(build(), precision)
        compiled.export_model(stream := io.BytesIO())
        write_newest(path, stream.getbuffer(), COMPILED_KEPT)
        return _engine(compiled)


def fast_precisions() -> tuple[Precision, ...]:
    """The reduced precisions that this CPU has instructions for, the fastest first."""
    halves: tuple[Precision, ...] = ("bf16", "fp16")
    native = tuple(each for each in halves if each.upper() in _abilities())
    return ("int8", *native) if _has_vnni() else native


def compile_graph(graph: ov.Model, precision: str) -> ov.CompiledModel:
    try:
        return _core().compile_model(graph, "CPU", _options(precision))
    except RuntimeError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UnsupportedPrecisionError(
            f"OpenVINO cannot compile the model for this CPU ({cause}). Try another --precision."
        ) from error


@cache
def _has_vnni() -> bool:
    """OpenVINO lists int8 everywhere, but Arm only simulates it and older x86 saturates."""
    if not _is_x86():
        return False
    ones = np.ones((1, 64, 8, 8), np.float32)
    x = ops.parameter(ones.shape, np.float32)
    node = ops.convolution(x, ones[..., :3, :3].repeat(64, 0), [1, 1], [0, 0], [0, 0], [1, 1])
    steps = np.full(64, 1 / 255, np.float32).tobytes()
    grid = Int8Grid(steps=steps, zero_point=0, means=steps, noise=0)
    full = Int8Calibration(grids={node.get_friendly_name(): grid}, rest="fp32", seen=())
    sums = compile_graph(int8.quantise(ov.Model([node], [x]), full), "fp32")(ones)[0]
    return bool(np.allclose(sums, 64 * 9, rtol=0.01))


def _is_x86() -> bool:
    return platform.machine() in ("x86_64", "AMD64")


@cache
def _core() -> ov.Core:
    core, x = ov.Core(), ops.parameter([1], np.uint8)
    # The bindings set themselves up on first use, and deadlock if two threads race to it.
    core.compile_model(ov.Model([ops.convert(x, "f32")], [x]), "CPU")(np.zeros(1, np.uint8))
    return core


def _abilities() -> list[str]:
    return sorted(_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"))


def _options(precision: str) -> dict[str, object]:
    """One thread a stream: no thread spins for another, and no sum is split by the core count."""
    return {
        "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
        "NUM_STREAMS": cores(),
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    }


def _engine(compiled: ov.CompiledModel) -> Engine:
    requests = [compiled.create_infer_request() for _ in range(cores())]
    streams = [lambda pixels, request=request: request.infer(pixels)[0] for request in requests]
    return Engine(list(streams), compiled.input().shape[0])
