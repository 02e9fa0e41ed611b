"""Run ONNX files in ONNX Runtime: on CUDA, and on the CPU where OpenVINO cannot."""

import io
import re
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import ModelProto

from curation.arrays import FACE_SIZE, Pixels
from curation.errors import CurationError
from curation.models.backends.engine import Backend, Engine, Stream
from curation.models.devices import GPU_STEP, STREAMS_PER_GPU, cores, gpu_name, gpus
from curation.models.formats import gist
from curation.models.loading.onnx_file import PIXELS, load_graph
from curation.models.model import Model
from curation.models.runtime import Device, Runtime

CUDA = "CUDAExecutionProvider"
_OUT_OF_MEMORY = re.compile("out of memory|failed to allocate|alloc_failed", re.IGNORECASE)
_ONE_CONVOLUTION = """
<ir_version: 8, opset_import: ["": 13]>
probe (float[1, 1, 3, 3] x) => (float[1, 1, 1, 1] y) { y = Conv(x, x) }
"""


class OnnxBackend(Backend):
    def __init__(self, model: Model, device: Device) -> None:
        self.model, self.device = model, device
        self.hardware = gpu_name() if device == "cuda" else "cpu"
        self.precisions = ("fp16",) if device == "cuda" else ()

    def engine(self, runtime: Runtime) -> Engine:
        proto = load_graph(self.model)
        graph = (halve(proto) if runtime.precision == "fp16" else proto).SerializeToString()
        if self.device == "cpu":
            return Engine([_stream(open_session(graph))] * cores(), self.model.batch or 1)
        step = self.model.batch or GPU_STEP
        sessions = [open_session(graph, gpu) for gpu in gpus()]
        streams = [_stream(session, _pinned(step)) for session in sessions * STREAMS_PER_GPU]
        return Engine(streams, step, shrinkable=self.model.batch is None)


def halve(proto: ModelProto) -> ModelProto:
    """The graph in float16, but for the long sums of its head."""
    from onnxruntime.transformers import float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    nodes = proto.graph.node
    for index, node in enumerate(nodes):
        node.name = str(index)
    last = max((i for i, node in enumerate(nodes) if node.op_type == "Conv"), default=0)
    head = next(
        (i for i in range(last, len(nodes)) if nodes[i].op_type in ("Gemm", "MatMul")), None
    )
    halved = OnnxModel(
        float16.convert_float_to_float16(
            proto,
            keep_io_types=True,
            op_block_list=[*float16.DEFAULT_OP_BLOCK_LIST, "DequantizeLinear", "QuantizeLinear"],
            node_block_list=[node.name for node in nodes[head:]] if head else [],
        )
    )
    # The converter leaves a round trip through float16 between any two nodes that it skipped.
    halved.remove_cascaded_cast_nodes()
    return halved.model


def cuda_problem() -> str | None:
    """Why ONNX Runtime cannot convolve on the GPU. Its list of providers proves nothing."""
    try:
        session = open_session(onnx.parser.parse_model(_ONE_CONVOLUTION).SerializeToString(), gpu=0)
        session.run(None, {"x": np.ones((1, 1, 3, 3), np.float32)})
    except Exception as error:  # ONNX Runtime's errors share no base class.
        return f"ONNX Runtime cannot use the GPU ({gist(error)})"
    return None


def open_session(
    graph: bytes | Path, gpu: int | None = None, *, optimise: bool = True, threads: int = 1
) -> Any:
    """With one thread, work stays on the caller's, and no pool spins while decoders wait."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Otherwise weights stored as int8 are unpacked again for every image.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if gpu is None:
        return ort.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=0)
    if CUDA not in ort.get_available_providers():
        raise CurationError("its CPU build is installed: uninstall it, reinstall onnxruntime-gpu")
    if missing := missing_libraries():
        raise CurationError(f"{missing[0]}: run pip install 'onnxruntime-gpu[cuda,cudnn]'")
    # A timed search for kernels, and TF32, would each change the vectors.
    cuda = {"device_id": gpu, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
    session = ort.InferenceSession(graph, options, [(CUDA, cuda)], enable_fallback=0)
    if CUDA not in session.get_providers():
        raise CurationError("the CUDA or cuDNN libraries that onnxruntime-gpu needs did not load")
    return session


@cache
def missing_libraries() -> list[str]:
    """Load the libraries that the CUDA provider needs, and give the loader's complaints."""
    with redirect_stdout(io.StringIO()) as printed:  # It reports in no other way.
        ort.preload_dlls()
    return [line for line in printed.getvalue().splitlines() if line.startswith("Failed to load")]


def _pinned(step: int) -> Pixels:
    """Page-locked memory, which the GPU reads without a further copy."""
    import torch

    return torch.empty((step, FACE_SIZE, FACE_SIZE, 3), dtype=torch.uint8, pin_memory=True).numpy()


def _stream(session: Any, staging: Pixels | None = None) -> Stream:
    def run(pixels: Pixels) -> NDArray[Any]:
        if staging is not None:
            staging[: len(pixels)] = pixels
            pixels = staging[: len(pixels)]
        try:
            return session.run(None, {PIXELS: pixels})[0]
        except Exception as error:
            if _OUT_OF_MEMORY.search(str(error)):
                raise MemoryError from error
            raise CurationError(f"ONNX Runtime failed while embedding: {gist(error)}.") from error

    return run
