"""Run a model on the CPU through OpenVINO, with one stream a core."""

import io
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from curation.arrays import FACE_SIZE, Pixels
from curation.errors import CurationError
from curation.files.checksummed import read_checksummed, unless_read_only, write_checksummed
from curation.files.hashing import content_hash
from curation.models.backends import calibrate, int8
from curation.models.backends.engine import Backend, Engine, StreamPool
from curation.models.backends.openvino_graph import read_graph
from curation.models.cache import cache_key, model_folder, newest_first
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
HEAVY = 2 * 10**9
"""From this many multiplications, float32 gains nothing by batching and so wastes no padding."""


class OpenVinoBackend(Backend):
    device = "cpu"

    def __init__(self, model: Model, cache: Path) -> None:
        self.model, self._folder = model, model_folder(cache, model.fingerprint)
        name = _core().get_property("CPU", "FULL_DEVICE_NAME")
        self.hardware = f"{name} {_abilities()} {weight_limit()}"
        self.precisions = fast_precisions()

    @cached_property
    def graph(self) -> ov.Model:
        return read_graph(self.model)

    def engine(self, runtime: Runtime) -> Engine:
        calibration = runtime.calibration
        if calibration and calibration.weight_limit > weight_limit():
            raise CurationError(
                "This CPU lacks the VNNI instructions that the run's int8 model was made for. "
                "Use workers of one kind, or --precision fp32."
            )
        rest = calibration.rest if calibration else runtime.precision
        name = cache_key(self.hardware, runtime.compiled_as)
        path = self._folder / f"{name}.compiled"
        if blob := read_checksummed(path):
            with suppress(RuntimeError):
                return _engine(_core().import_model(blob, "CPU", _options(rest)))
        graph = int8.quantise(self.graph, calibration) if calibration else self.graph.clone()
        if runtime.precision == "fp32" and self.model.multiplications >= HEAVY:
            graph.reshape([self.model.batch or 1, FACE_SIZE, FACE_SIZE, 3])
        compiled = compile_graph(graph, rest)
        compiled.export_model(stream := io.BytesIO())
        with unless_read_only():
            write_checksummed(path, stream.getbuffer())
            for old in newest_first(self._folder, "compiled")[COMPILED_KEPT:]:
                old.unlink(missing_ok=True)
        return _engine(compiled)

    def calibrate(self, faces: Pixels) -> Int8Calibration:
        rest: Literal["fp32", "bf16"] = "bf16" if "bf16" in self.precisions else "fp32"
        grids: dict[str, Int8Grid] = {}
        if any(int8.convolutions(self.graph)):
            observer = StreamPool(_engine(compile_graph(calibrate.observer(self.graph), rest)))
            usual, unusual = observer.run(faces), observer.run(calibrate.distort(faces))
            grids = calibrate.fit_grids(self.graph, usual, unusual, weight_limit())
        seen = tuple(content_hash(face.tobytes()) for face in faces)
        return Int8Calibration(grids=grids, weight_limit=weight_limit(), rest=rest, seen=seen)


def fast_precisions() -> tuple[Precision, ...]:
    """The reduced precisions that this CPU has instructions for, the fastest first."""
    known: tuple[Precision, ...] = ("int8", "bf16", "fp16")
    return tuple(each for each in known if each.upper() in _abilities())


def compile_graph(graph: ov.Model, precision: str) -> ov.CompiledModel:
    try:
        return _core().compile_model(graph, "CPU", _options(precision))
    except RuntimeError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UnsupportedPrecisionError(
            f"OpenVINO cannot compile the model for this CPU ({cause}). Try another --precision."
        ) from error


@cache
def weight_limit() -> int:
    """Without VNNI, x86 adds pairs of int8 products in 16 bits, where full weights saturate."""
    ones = np.ones((1, 64, 8, 8), np.float32)
    x = ops.parameter(ones.shape, np.float32)
    node = ops.convolution(x, ones[..., :3, :3].repeat(64, 0), [1, 1], [0, 0], [0, 0], [1, 1])
    steps = np.full(64, 1 / 255, np.float32).tobytes()
    grid = Int8Grid(steps=steps, zero_point=0, means=steps, noise=0)
    full = Int8Calibration(
        grids={node.get_friendly_name(): grid}, weight_limit=127, rest="fp32", seen=()
    )
    sums = compile_graph(int8.quantise(ov.Model([node], [x]), full), "fp32")(ones)[0]
    return 127 if np.allclose(sums, 64 * 9, rtol=0.01) else 63


@cache
def _core() -> ov.Core:
    return ov.Core()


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
    # OpenVINO's bindings set themselves up on first use, and deadlock if two threads race to it.
    requests[0].infer(np.zeros(compiled.input().shape, compiled.input().element_type.to_dtype()))
    streams = [lambda pixels, request=request: request.infer(pixels)[0] for request in requests]
    return Engine(list(streams), compiled.input().shape[0])
