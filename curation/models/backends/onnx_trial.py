"""Find out what an ONNX file is by running it, since what it declares is often wrong."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from curation.arrays import FACE_SIZE, Pixels
from curation.errors import InputError
from curation.models.backends.onnx_backend import open_session
from curation.models.formats import gist, naming
from curation.models.loading import families, onnx_file
from curation.models.loading.onnx_file import PIXELS, shape_of

MOST_DISAGREEMENT = 0.01
"""Between two runs of one image, as a share of the vector's length. It is a cosine of 0.99995."""


def inspect(path: Path, channel_order: str, scaling: str) -> dict[str, Any]:
    """Load and run an ONNX file, and return the fields of `Model` that come from it."""
    with naming(path):
        proto, companions = onnx_file.read(path)
        family = onnx_file.recognise(proto.graph)
        order, scale = families.settle_input(family, channel_order, scaling)
        declared = next(iter(shape_of(proto.graph.input[0])), None) or 1
        onnx_file.take_pixels(proto.graph, order, scale, batch=None)
        graph, multiplications = proto.SerializeToString(), _multiplications(proto)
        del proto
        shape = (declared + 1, FACE_SIZE, FACE_SIZE, 3)
        noise = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
        vector, batch = _try_batches(graph, noise)
    return {
        "family": family.name,
        "channel_order": order,
        "scaling": scale,
        "width": len(vector),
        "multiplications": multiplications,
        "batch": batch,
        "companions": companions,
        "openvino": _openvino_agrees(graph, noise[1:], vector),
    }


def _try_batches(graph: bytes, noise: Pixels) -> tuple[NDArray[Any], int | None]:
    """The last image's vector, and the declared batch if a larger one does not give the same."""
    try:
        session = open_session(graph, optimise=False)
        output = session.run(None, {PIXELS: noise[1:]})[0]
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise InputError(f"ONNX Runtime cannot run it ({gist(error)}).") from error
    rows = np.squeeze(output)[None] if len(noise) == 2 else np.squeeze(output)
    if rows.ndim != 2 or len(rows) != len(noise) - 1:
        raise InputError(
            f"it returns values of shape {list(output.shape)}, where an embedder returns one "
            "vector for each image. A face detector goes in --detector."
        )
    with suppress(Exception):
        if _agree(session.run(None, {PIXELS: noise})[0][len(noise) - 1], rows[-1]):
            return rows[-1], None
    return rows[-1], len(rows)


def _openvino_agrees(graph: bytes, noise: Pixels, vector: NDArray[Any]) -> bool:
    with suppress(Exception):  # OpenVINO is not installed, or lacks an operator.
        from curation.models.backends.openvino_backend import compile_graph
        from curation.models.backends.openvino_graph import convert

        output = compile_graph(convert(graph, len(noise)), "fp32")(noise)[0]
        return _agree(output.reshape(len(noise), -1)[-1], vector)
    return False


def _agree(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    found, expected = found.astype(np.float64).ravel(), expected.astype(np.float64)
    with np.errstate(invalid="ignore"):
        return bool(
            np.linalg.norm(found - expected) <= MOST_DISAGREEMENT * np.linalg.norm(expected)
        )


def _multiplications(proto: onnx.ModelProto) -> int:
    """The cost of one image. Empties the large weights, since only their shapes matter."""
    graph = proto.graph
    for tensor in graph.initializer:
        if math.prod(tensor.dims) > 1024:
            tensor.ClearField("raw_data")
            tensor.ClearField("float_data")
    shapes: dict[str, Any] = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    inferred = onnx.shape_inference.infer_shapes(proto).graph
    shapes |= {value.name: shape_of(value) for value in (*inferred.value_info, *inferred.output)}
    total = 0
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm", "MatMul"):
            output = shapes.get(node.output[0], [])
            uses = output[2:] if node.op_type == "Conv" else output[1:-1]
            total += math.prod(size or 1 for size in (*shapes.get(node.input[1], []), *uses))
    return total
