"""Give each part of a network the batch that Winograd convolutions are quickest with.

Small maps have few tiles and large weights, so many images must share each fetch of the weights.
Large maps leave the CPU's cache unless only a few images go through them at a time.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import openvino as ov
import openvino.opset13 as ops

from curation.models.backends import winograd

BATCH = 12
LARGE_MAP_BATCH = 3
LARGE_SIDE = 28


def with_winograd(graph: ov.Model) -> ov.Model | None:
    """A quicker graph that takes BATCH images. None if this one cannot be sped up."""
    batch, ordered = graph.input().shape[0], graph.get_ordered_ops()
    sides = {
        index: shape[2]
        for index, shape in _bottlenecks(graph)
        if len(shape) == 4 and shape[0] == batch and shape[2] >= winograd.TILE
    }
    large = [index for index, side in sides.items() if side >= LARGE_SIDE]
    if BATCH % batch or not large or not any(map(winograd.suits, ordered[: max(sides) + 1])):
        return None
    # The head keeps its batch, since exporters often write that into the flattening.
    cuts = ordered.index(graph.get_parameters()[0]), max(large), max(sides), len(ordered) - 1
    pixels = ops.parameter([BATCH, *list(graph.input().shape)[1:]], graph.input().element_type)
    x = pixels.output(0)
    spans = zip(pairwise(cuts), (LARGE_MAP_BATCH, BATCH, batch), strict=True)
    try:
        parts = [_between(graph, start, end, size) for (start, end), size in spans if start < end]
    except RuntimeError:  # A batch is written into the graph before its head.
        return None
    if any(part.input().shape[0] not in (batch, part.output().shape[0]) for part in parts):
        return None  # Likewise, with a -1 that took up the other images.
    for part in parts:
        winograd.rewrite(part)
        x = _in_batches(part, x)
    return ov.Model([x], [pixels])


def _bottlenecks(graph: ov.Model) -> Iterator[tuple[int, list[int]]]:
    """The place and the shape of each node that all of an image's data flows through."""
    unread = Counter({graph.input(): len(graph.input().get_target_inputs())})
    for index, node in enumerate(graph.get_ordered_ops()):
        if not (read := Counter(value for value in node.input_values() if value in unread)):
            continue
        unread -= read
        if not unread and node.get_output_size() == 1 and node.output(0).partial_shape.is_static:
            yield index, list(node.shape)
        unread += Counter({value: len(value.get_target_inputs()) for value in node.outputs()})


def _between(graph: ov.Model, start: int, end: int, batch: int) -> ov.Model:
    """A copy of what lies between two bottlenecks, for another batch."""
    copy = graph.clone()
    nodes = copy.get_ordered_ops()
    first, last = nodes[start].output(0), nodes[end]
    given = ops.parameter([batch, *list(first.shape)[1:]], first.element_type)
    for reader in first.get_target_inputs():
        reader.replace_source_output(given.output(0))
    part = ov.Model([last.output(0)], [given])
    part.validate_nodes_and_infer_types()
    return part


def _in_batches(part: ov.Model, x: ov.Output) -> ov.Output:
    size, rows = part.input().shape[0], part.output().shape[0]
    loop = ops.tensor_iterator()
    loop.set_body(part)
    loop.set_sliced_input(part.get_parameters()[0], x, 0, size, size, -1, 0)
    return loop.get_concatenated_slices(part.output(), 0, rows, rows, -1, 0)
