"""Read any ONNX embedder into one form: RGB bytes in, channels last, and one matrix out."""

from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from curation.arrays import FACE_SIZE
from curation.errors import InputError
from curation.models.architecture import SCALINGS, ChannelOrder, Scaling
from curation.models.formats import gist, naming
from curation.models.loading import families
from curation.models.model import Model

PIXELS = "curation/pixels"
_CHANNELS_FIRST, _CHANNELS_LAST = (3, FACE_SIZE, FACE_SIZE), (FACE_SIZE, FACE_SIZE, 3)


def load_graph(model: Model) -> ModelProto:
    path = model.file()
    with naming(path):
        proto, _ = read(path)
        take_pixels(proto.graph, model.channel_order, model.scaling, model.batch)
    return proto


def shape_of(value: onnx.ValueInfoProto) -> list[int | None]:
    return [d.dim_value if d.dim_value > 0 else None for d in value.type.tensor_type.shape.dim]


def read(path: Path) -> tuple[ModelProto, tuple[str, ...]]:
    """The fixed graph, and the names of the files beside it that hold its weights."""
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
        entries = (entry for tensor in proto.graph.initializer for entry in tensor.external_data)
        companions = sorted({entry.value for entry in entries if entry.key == "location"})
        onnx.load_external_data_for_model(proto, str(path.parent))
    except Exception as error:  # protobuf, the checker and the file system each have their own.
        raise InputError(f"it is damaged or incomplete ({gist(error)}). Get it again.") from error
    graph = proto.graph
    _fix_mxnet(graph)
    proto.ir_version = max(proto.ir_version, 4)  # Before 4, weights had to be listed as inputs.
    if len(graph.input) != 1:
        raise InputError(f"it has {len(graph.input)} inputs, where an embedder takes one image.")
    # AdaFace exports return each vector's length as well.
    vectors = [output for output in graph.output if shape_of(output)[1:] != [1]]
    if not vectors:
        raise InputError("it returns no vector, so it is not an embedder.")
    # Declared shapes often say one row whatever the batch, which makes every call warn.
    name, element = vectors[0].name, vectors[0].type.tensor_type.elem_type
    del graph.output[:], graph.value_info[:]
    graph.output.append(helper.make_tensor_value_info(name, element, None))
    return proto, tuple(companions)


def _fix_mxnet(graph: GraphProto) -> None:
    """Undo the quirks of conversions from MXNet, which runtimes refuse."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    needed = {name for node in graph.node for name in node.input}
    needed -= {*weights, *(name for node in graph.node for name in node.output)}
    inputs = [value for value in graph.input if value.name in needed]
    del graph.input[:]
    graph.input.extend(inputs)
    maps = set()
    for node in graph.node:
        if node.op_type == "BatchNormalization":
            for attribute in node.attribute:
                if attribute.name == "spatial":
                    attribute.i = 1
        if node.op_type == "Conv" or (
            node.op_type == "BatchNormalization" and node.input[0] in maps
        ):
            maps.add(node.output[0])
        if node.op_type == "PRelu" and node.input[0] in maps:
            slope = weights.get(node.input[1])
            if slope is not None and len(slope.dims) == 1:
                slope.dims.extend((1, 1))


def recognise(graph: GraphProto) -> families.ModelFamily:
    """InsightFace's convention, unless the graph shows another origin."""
    data = {graph.input[0].name}
    on_the_way = []
    for node in graph.node:
        if data.intersection(node.input):
            data.update(node.output)
            on_the_way.append(node.op_type)
    before_weights = set(takewhile(lambda op: op not in ("Conv", "Gemm", "MatMul"), on_the_way))
    takes_bytes = graph.input[0].type.tensor_type.elem_type == TensorProto.UINT8
    if takes_bytes or (before_weights & {"Sub", "Add"} and before_weights & {"Mul", "Div"}):
        return families.ModelFamily("onnx, scales its input", "rgb", "raw")
    if before_weights & {"Sub", "Add", "Mul", "Div"}:
        return families.ModelFamily("onnx", "rgb", None)
    if backbone := families.find_backbone([tensor.name for tensor in graph.initializer]):
        family = families.recognise(*backbone, wrapper=None)
        if family.name in ("cvlface", "magface"):
            return families.ModelFamily(
                f"onnx, {family.name}", family.channel_order, family.scaling
            )
        if backbone[0] == "II":  # AdaFace or CVLface: an export's prefix is the exporter's whim.
            return families.ModelFamily("onnx", None, "signed")
    return families.ModelFamily("onnx", "rgb", "signed")


def take_pixels(
    graph: GraphProto, channel_order: ChannelOrder, scaling: Scaling, batch: int | None
) -> None:
    """Put the preprocessing inside the graph, so that every device is sent bytes."""
    name, element = graph.input[0].name, graph.input[0].type.tensor_type.elem_type
    image = shape_of(graph.input[0])[1:] or [None] * 3

    def fits(layout: tuple[int, ...]) -> bool:
        return len(image) == 3 and all(a in (None, b) for a, b in zip(image, layout, strict=True))

    if not fits(_CHANNELS_FIRST) and not fits(_CHANNELS_LAST):
        raise InputError(
            f"it takes input of shape {image}, where an embedder takes {list(_CHANNELS_FIRST)}. "
            "Pass a model for aligned 112x112 faces."
        )
    offset, divisor = SCALINGS[scaling]
    steps: list[tuple[str, Any, dict[str, Any]]] = [
        ("Cast", None, {"to": TensorProto.FLOAT}),
        ("Sub", np.float32(offset), {}),
        ("Div", np.float32(divisor), {}),
    ]
    if channel_order == "bgr":
        steps.append(("Gather", np.array([2, 1, 0], np.int64), {"axis": 3}))
    if fits(_CHANNELS_FIRST):
        steps.append(("Transpose", None, {"perm": [0, 3, 1, 2]}))
    steps.append(("Cast", None, {"to": element}))
    values = [PIXELS, *(f"{PIXELS}/{i}" for i in range(1, len(steps))), name]
    for i, (op, operand, attributes) in enumerate(steps):
        inputs = [values[i]]
        if operand is not None:
            inputs.append(f"{PIXELS}/{op}")
            graph.initializer.append(numpy_helper.from_array(np.asarray(operand), inputs[1]))
        node = helper.make_node(op, inputs, [values[i + 1]], f"{PIXELS}/step{i}", **attributes)
        graph.node.insert(i, node)
    shape = [batch or "batch", *_CHANNELS_LAST]
    graph.input[0].CopyFrom(helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, shape))
