"""Make a graph's 3x3 convolutions run as Winograd's F(7x7, 3x3), in float32.

A tile of 7x7 outputs then takes 81 products for each pair of channels instead of 441, and every
map of an IResNet is a whole number of tiles. The weights grow ninefold.

From one convolution to the next a map stays tiled: (49 places in a tile, blocks of channels,
tiles of all images, BLOCK). In that order every step is a long matrix product with no transpose.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from curation.arrays import Floats

TILE = 7
PATCH = TILE + 2
BLOCK = 64
"""Weights cut into blocks this wide are read in place. Whole, OpenVINO would keep a second copy."""
POINTS = (0.2, -0.2, 0.6, -0.6, 1.1, -1.1, 2.4, -2.4)
"""Where the polynomials are evaluated, besides infinity. Spread so that rounding errs little."""
_ELEMENTWISE = {
    "Add": ops.add,
    "Subtract": ops.subtract,
    "Multiply": ops.multiply,
    "PRelu": ops.prelu,
    "Relu": ops.relu,
}

TiledForms = dict[ov.Output, ov.Node]


def _evaluation(coefficients: int) -> NDArray[np.float64]:
    return np.vstack([np.vander(POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])


_OF_KERNEL = np.kron(_evaluation(3), _evaluation(3)).astype(np.float32)
_OF_PATCH = np.linalg.inv(_evaluation(PATCH)).T.astype(np.float32, order="C")
_TO_TILE = _evaluation(TILE).T.astype(np.float32, order="C")


def suits(node: ov.Node) -> bool:
    """Whether this is a padded 3x3 convolution over whole tiles and whole blocks."""
    if node.get_type_name() != "Convolution" or node.get_element_type() != ov.Type.f32:
        return False
    kernels, shape = _constant(node.input_value(1)), node.get_input_partial_shape(0)
    steps = ("strides", "dilations", "pads_begin", "pads_end")
    return (
        kernels is not None
        and kernels.shape[2:] == (3, 3)
        and all(node.get_attributes()[name] == [1, 1] for name in steps)
        and not any(channels % BLOCK for channels in kernels.shape[:2])
        and shape.is_static
        and not any(side % TILE for side in list(shape.to_shape())[2:])
    )


def rewrite(graph: ov.Model) -> None:
    """Change a graph in place. A result's untiled form falls away if nothing reads it."""
    tiled: TiledForms = {}
    # The last bits of BLAS change with its number of threads.
    with threadpool_limits(1, "blas"):
        for node in graph.get_ordered_ops():
            if suits(node):
                result = _convolve(node, tiled)
            elif any(value in tiled for value in node.input_values()):
                result = _elementwise(node, tiled)
            else:
                continue
            if result is not None:
                plain = _untile(result, node.shape).output(0)
                tiled[plain] = result
                node.output(0).replace(plain)
    graph.validate_nodes_and_infer_types()


def _convolve(node: ov.Node, tiled: TiledForms) -> ov.Node:
    source, kernels = node.input_value(0), node.input_value(1).get_node().data
    outputs, inputs = kernels.shape[:2]
    taps = kernels.reshape(-1, BLOCK, inputs, 9).transpose(3, 0, 2, 1).reshape(9, -1)
    weights = (_OF_KERNEL @ taps).reshape(PATCH**2, -1, inputs, BLOCK)
    rows = ops.constant(_patch_rows(*source.shape), shared_memory=True)
    patches = ops.gather(_shaped(_tile(source, tiled), -1, BLOCK), rows, 0)
    x = _shaped(_transform(_OF_PATCH, patches), PATCH**2, 1, -1, inputs)
    x = ops.matmul(x, ops.constant(weights, shared_memory=True), False, False)
    return _shaped(_transform(_TO_TILE, x), TILE**2, outputs // BLOCK, -1, BLOCK)


def _transform(matrix: Floats, x: ov.Node) -> ov.Node:
    """Apply a matrix down and then across each patch of (PATCH, PATCH, ...)."""
    x = ops.matmul(matrix, _shaped(x, PATCH, -1), False, False)
    return ops.matmul(matrix, _shaped(x, len(matrix), PATCH, -1), False, False)


@cache
def _patch_rows(images: int, channels: int, height: int, width: int) -> NDArray[np.int32]:
    """Which blocks of a tiled map make its overlapping patches: (PATCH, PATCH, tiles, blocks)."""
    count = images * channels // BLOCK * height * width
    rows = np.arange(count, dtype=np.int32).reshape(
        TILE, TILE, -1, images, height // TILE, width // TILE
    )
    rows = rows.transpose(4, 0, 5, 1, 3, 2).reshape(height, width, images, -1)
    # Gather is specified to give zeros for an index out of range, which makes the padding.
    padded = np.pad(rows, [(1, 1), (1, 1), (0, 0), (0, 0)], constant_values=count)
    patches = sliding_window_view(padded, (PATCH, PATCH), (0, 1))[::TILE, ::TILE]
    return patches.transpose(4, 5, 2, 0, 1, 3).flatten()


def _elementwise(node: ov.Node, tiled: TiledForms) -> ov.Node | None:
    """A norm, an activation or a sum on tiled maps. None for a node that needs them plain."""
    kind, values = node.get_type_name(), node.input_values()
    constants = [_constant(value) for value in values]
    known = [constant for constant in constants if constant is not None]
    if kind == "BatchNormInference" and len(known) == 4:
        gain, bias, mean, variance = known
        gain = gain / np.sqrt(variance + np.float32(node.get_attributes()["epsilon"]))
        scaled = ops.multiply(tiled[values[0]], _per_channel(gain))
        return ops.add(scaled, _per_channel(bias - mean * gain))
    if kind not in _ELEMENTWISE:
        return None
    operands = []
    for value, constant in zip(values, constants, strict=True):
        if value.partial_shape == node.output(0).partial_shape:
            operands.append(_tile(value, tiled))
        elif constant is not None and constant.squeeze().shape == constant.shape[-3:-2] != ():
            operands.append(_per_channel(constant))
        else:
            return None
    return _ELEMENTWISE[kind](*operands)


def _tile(value: ov.Output, tiled: TiledForms) -> ov.Node:
    if value not in tiled:
        images, channels, height, width = value.shape
        x = ops.transpose(value, [0, 2, 3, 1])
        x = _shaped(x, images * height // TILE, TILE, width // TILE, TILE, -1, BLOCK)
        x = ops.transpose(x, [1, 3, 4, 0, 2, 5])
        return _shaped(x, TILE**2, channels // BLOCK, -1, BLOCK)
    return tiled[value]


def _untile(x: ov.Node, shape: Sequence[int]) -> ov.Node:
    images, channels, height, width = shape
    x = _shaped(x, TILE, TILE, channels // BLOCK, -1, width // TILE, BLOCK)
    x = _shaped(ops.transpose(x, [3, 0, 4, 1, 2, 5]), images, height, width, channels)
    return ops.transpose(x, [0, 3, 1, 2])


def _per_channel(values: Floats) -> ov.Node:
    return ops.constant(values.reshape(1, -1, 1, BLOCK))


def _shaped(x: ov.Node, *shape: int) -> ov.Node:
    return ops.reshape(x, list(shape), special_zero=False)


def _constant(value: ov.Output) -> Floats | None:
    node = value.get_node()
    return node.data if node.get_type_name() == "Constant" else None
