"""Run ONNX files in ONNX Runtime: float32 on the CPU, and every precision on CUDA."""

from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import ModelProto

from curation.arrays import FACE_SIZE
from curation.models.devices import cores
from curation.models.model import Model
from curation.models.onnx_file import PIXELS, fixed_batch, load_graph
from curation.models.runtime import Engine, Lane


def cpu_engine(model: Model) -> Engine:
    proto = load_graph(model.file(), model.channel_order, model.scaling)
    return Engine([_lane(_session(proto))] * cores(), fixed_batch(proto) or 1)


def trial(proto: ModelProto, batch: int) -> NDArray[Any]:
    """The graph's output for some noise."""
    shape = (batch, FACE_SIZE, FACE_SIZE, 3)
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    return _lane(_session(proto, optimise=False))(pixels)


def _session(proto: ModelProto, *, optimise: bool = True) -> ort.InferenceSession:
    options = ort.SessionOptions()
    # Work stays on the calling thread, so there is no pool to spin while decoders wait.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Otherwise weights stored as int8 are unpacked again for every image.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])


def _lane(session: ort.InferenceSession) -> Lane:
    return lambda pixels: session.run(None, {PIXELS: pixels})[0]
