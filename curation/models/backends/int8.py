"""Make a graph's convolutions run in int8, accurately.

Plain int8 moves similarities by 0.03 to 0.07. Four things bring that down: every input channel
has its own step, which the weights absorb; ranges are asymmetric; the bias that rounded weights
bring is cancelled; and the stem, the residual sums and the head are never rounded to 8 bits.
"""

from collections.abc import Iterator

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from curation.arrays import Floats
from curation.models.runtime import Int8Calibration, Int8Grid

FEWEST_CHANNELS = 16
LARGEST_WEIGHT = 127


def convolutions(graph: ov.Model) -> Iterator[tuple[ov.Node, Floats]]:
    """The convolutions that int8 speeds up, with their weights (outputs, inputs, height, width)."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "Convolution":
            continue
        weights, shape = node.input_value(1).get_node(), node.get_input_partial_shape(0)
        if weights.get_type_name() != "Constant" or not shape.is_static or len(shape) != 4:
            continue
        _, channels, height, _ = shape.to_shape()
        if channels >= FEWEST_CHANNELS and height > 1 and node.get_element_type() == ov.Type.f32:
            yield node, weights.data


def quantise(graph: ov.Model, calibration: Int8Calibration) -> ov.Model:
    """A copy of the graph with the calibrated convolutions in the form that compiles to int8."""
    names = [node.get_friendly_name() for node, _ in convolutions(graph)]
    graph = graph.clone()
    found = dict(zip(names, convolutions(graph), strict=True))
    for name, grid in calibration.grids.items():
        node, weights = found[name]
        _rewrite(node, weights, grid)
    graph.validate_nodes_and_infer_types()
    return graph


def _rewrite(node: ov.Node, weights: Floats, grid: Int8Grid) -> None:
    steps = np.frombuffer(grid.steps, np.float32).reshape(1, -1, 1, 1)
    means = np.frombuffer(grid.means, np.float32).reshape(1, -1, 1, 1)
    low, high = (np.array(end - grid.zero_point, np.float32) for end in (0, 255))
    counts = ops.fake_quantize(node.input_value(0), low * steps, high * steps, low, high, 256)

    scaled = weights * steps
    weight_steps = np.abs(scaled).max((1, 2, 3), keepdims=True) / np.float32(LARGEST_WEIGHT)
    weight_steps = np.maximum(weight_steps, np.float32(1e-30))
    scaled /= weight_steps
    rounded = np.rint(scaled)
    lost = np.einsum("oihw,i->o", scaled - rounded, (means / steps).ravel()) * weight_steps.ravel()
    restored = ops.multiply(ops.convert(ops.constant(rounded.astype(np.int8)), "f32"), weight_steps)

    node.input(0).replace_source_output(counts.output(0))
    node.input(1).replace_source_output(restored.output(0))
    readers = node.output(0).get_target_inputs()
    corrected = ops.add(node, lost.reshape(1, -1, 1, 1))
    for reader in readers:
        reader.replace_source_output(corrected.output(0))
