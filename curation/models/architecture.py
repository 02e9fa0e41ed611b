"""What defines an IResNet besides its weights, and how models want their pixels."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from curation.arrays import FACE_SIZE

ChannelOrder = Literal["rgb", "bgr"]
Scaling = Literal["signed", "unit", "raw"]

SCALINGS: dict[Scaling, tuple[float, float]] = {
    "signed": (127.5, 127.5),
    "unit": (0.0, 255.0),
    "raw": (0.0, 1.0),
}
"""Each scaling as (offset, divisor): a model is fed (pixel - offset) / divisor."""


class BlockShape(NamedTuple):
    inputs: int
    outputs: int
    stride: int
    projected: bool
    """The shortcut is a 1x1 convolution. Otherwise it only takes every stride-th pixel."""


@dataclass(frozen=True)
class Architecture:
    """An IResNet. Each stage halves the map, and the stem is as wide as the first stage."""

    blocks: tuple[int, ...] = (3, 13, 30, 3)
    widths: tuple[int, ...] = (64, 128, 256, 512)
    width: int = 512
    """The length of an embedding."""
    layout: Literal["I", "II", "III"] = "I"
    """I is InsightFace's. II is AdaFace's: no weights in the first shortcut or the last norm.
    III is face.evoLVe's: no weights in the first shortcut, and no norm in the middle of a block."""
    se_reduction: int = 0
    """How much squeeze-and-excitation narrows the channels. 0 leaves it out."""
    eps: float = 1e-5
    channel_order: ChannelOrder = "rgb"
    scaling: Scaling = "signed"
    stem_stride: int = 1
    """Published networks have 1. A thin network is ten times cheaper with 4."""

    @property
    def depth(self) -> int:
        """The number in the network's usual name."""
        count = sum(self.blocks)
        return {24: 50, 98: 200}.get(count, 2 * count + 2)

    @property
    def flat_size(self) -> int:
        """How many values the last stage hands to the linear layer."""
        side = -(-FACE_SIZE // (self.stem_stride * 2 ** len(self.blocks)))
        return self.widths[-1] * side * side

    @property
    def multiplications(self) -> int:
        """The cost of one image, in its 3x3 convolutions and its linear layer."""
        side, total = FACE_SIZE // self.stem_stride, self.flat_size * self.width
        for inputs, outputs, stride, _ in self.block_shapes():
            total += 9 * inputs * outputs * side**2
            side = -(-side // stride)
            total += 9 * outputs * outputs * side**2
        return total

    def block_shapes(self) -> list[BlockShape]:
        shapes, inputs = [], self.widths[0]
        for count, outputs in zip(self.blocks, self.widths, strict=True):
            shapes.append(BlockShape(inputs, outputs, 2, self.layout == "I" or inputs != outputs))
            shapes += [BlockShape(outputs, outputs, 1, False)] * (count - 1)
            inputs = outputs
        return shapes
