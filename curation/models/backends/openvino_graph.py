"""An embedder as an OpenVINO graph that takes RGB bytes, whatever file it came from."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from openvino.passes import ConstantFolding, Manager

from curation.arrays import FACE_SIZE
from curation.models.architecture import SCALINGS, Architecture
from curation.models.model import Model

STEP = 4
"""Images in one call, which share the cost of fetching the weights from memory."""


def read_graph(model: Model) -> ov.Model:
    if model.format == "onnx":
        from curation.models.loading.onnx_file import load_graph

        return convert(load_graph(model).SerializeToString(), model.batch or STEP)
    from curation.models.loading.checkpoint import load_network

    network = load_network(model.file(), model.channel_order, model.scaling)
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    return _IResNetGraph(network.architecture, weights).build()


def convert(onnx: bytes, batch: int) -> ov.Model:
    graph = ov.Core().read_model(onnx)
    # Weights may be stored packed or in another shape, and the rewrites need them as constants.
    # Folded before the batch is set, so that it can be set again.
    passes = Manager()
    passes.register_pass(ConstantFolding())
    passes.run_passes(graph)
    graph.reshape([batch, FACE_SIZE, FACE_SIZE, 3])
    return graph


def pack(graph: ov.Model) -> bytes:
    """OpenVINO's XML, a zero byte, and the weights. It writes them only to files."""
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "graph.xml"), Path(scratch, "graph.bin")
        ov.serialize(graph, *files)
        return b"\0".join(file.read_bytes() for file in files)


def unpack(packed: bytes) -> ov.Model:
    xml, _, weights = packed.partition(b"\0")
    return ov.Core().read_model(xml, weights)


class _IResNetGraph:
    """Writes `IResNet.forward` node by node, which is many times quicker than tracing it."""

    def __init__(self, architecture: Architecture, weights: dict[str, Any]) -> None:
        self.architecture, self.weights = architecture, weights

    def build(self) -> ov.Model:
        pixels = ops.parameter([STEP, FACE_SIZE, FACE_SIZE, 3], np.uint8)
        offset, divisor = (np.array([v], np.float32) for v in SCALINGS[self.architecture.scaling])
        x = ops.divide(ops.subtract(ops.convert(pixels, np.float32), offset), divisor)
        if self.architecture.channel_order == "bgr":
            x = ops.gather(x, [2, 1, 0], 3)
        x = ops.transpose(x, [0, 3, 1, 2])
        x = self.conv(x, "conv1", self.architecture.stem_stride)
        x = self.prelu(self.norm(x, "bn1"), "prelu")
        for i, shape in enumerate(self.architecture.block_shapes()):
            x = self.block(x, f"body.{i}", shape.stride, shape.projected)
        x = ops.reshape(self.norm(x, "bn2"), [0, -1], special_zero=True)
        x = ops.matmul(x, self.constant("fc.weight"), False, True)
        x = ops.add(x, self.weights["fc.bias"][None])
        return ov.Model([self.norm(x, "features")], [pixels])

    def block(self, x: ov.Node, name: str, stride: int, projected: bool) -> ov.Node:
        branch = self.conv(self.norm(x, f"{name}.bn1"), f"{name}.conv1")
        if self.architecture.layout != "III":
            branch = self.norm(branch, f"{name}.bn2")
        branch = self.prelu(branch, f"{name}.prelu")
        branch = self.norm(self.conv(branch, f"{name}.conv2", stride), f"{name}.bn3")
        if self.architecture.se_reduction:
            gate = ops.reduce_mean(branch, [2, 3], keep_dims=True)
            gate = ops.relu(self.conv(gate, f"{name}.se_block.fc1"))
            branch = ops.multiply(branch, ops.sigmoid(self.conv(gate, f"{name}.se_block.fc2")))
        if projected:
            x = self.norm(self.conv(x, f"{name}.downsample.0", stride), f"{name}.downsample.1")
        elif stride > 1:
            x = ops.max_pool(x, [stride] * 2, [1, 1], [0, 0], [0, 0], [1, 1]).output(0)
        return ops.add(branch, x)

    def constant(self, name: str) -> ov.Node:
        return ops.constant(self.weights[name], shared_memory=True)

    def conv(self, x: ov.Node, name: str, stride: int = 1) -> ov.Node:
        pads = [self.weights[f"{name}.weight"].shape[-1] // 2] * 2
        weights = self.constant(f"{name}.weight")
        return ops.convolution(x, weights, [stride] * 2, pads, pads, [1, 1], name=name)

    def norm(self, x: ov.Node, name: str) -> ov.Node:
        mean, variance = self.weights[f"{name}.running_mean"], self.weights[f"{name}.running_var"]
        gain = self.weights.get(f"{name}.weight", np.ones_like(mean))
        bias = self.weights.get(f"{name}.bias", np.zeros_like(mean))
        return ops.batch_norm_inference(x, gain, bias, mean, variance, self.architecture.eps)

    def prelu(self, x: ov.Node, name: str) -> ov.Node:
        return ops.prelu(x, self.weights[f"{name}.weight"].reshape(1, -1, 1, 1))
