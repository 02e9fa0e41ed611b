"""The IResNet of InsightFace and AdaFace, as one trainable torch network."""

import torch
from torch import Tensor, nn

from curation.models.architecture import SCALINGS, Architecture, BlockShape

__all__ = ["Architecture", "IResNet"]


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        self.fc1 = _conv(channels, channels // reduction, 1)
        self.fc2 = _conv(channels // reduction, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(self.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid()


class ResidualBlock(nn.Module):
    def __init__(self, shape: BlockShape, architecture: Architecture) -> None:
        super().__init__()
        inputs, outputs, self.stride, projected = shape
        eps, reduction = architecture.eps, architecture.se_reduction
        self.bn1 = nn.BatchNorm2d(inputs, eps)
        self.conv1 = _conv(inputs, outputs, 3)
        self.bn2 = nn.Identity() if architecture.layout == "III" else nn.BatchNorm2d(outputs, eps)
        self.prelu = nn.PReLU(outputs)
        self.conv2 = _conv(outputs, outputs, 3, self.stride)
        self.bn3 = nn.BatchNorm2d(outputs, eps)
        self.se_block = SqueezeExcitation(outputs, reduction) if reduction else nn.Identity()
        self.downsample = (
            nn.Sequential(_conv(inputs, outputs, 1, self.stride), nn.BatchNorm2d(outputs, eps))
            if projected
            else None
        )

    def forward(self, x: Tensor) -> Tensor:
        branch = self.prelu(self.bn2(self.conv1(self.bn1(x))))
        branch = self.se_block(self.bn3(self.conv2(branch)))
        if self.downsample is not None:
            return branch + self.downsample(x)
        return branch + x[:, :, :: self.stride, :: self.stride]


class IResNet(nn.Module):
    """Use as `network(network.scale(pixels))`. The embeddings come out unnormalised."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        stem, eps = architecture.widths[0], architecture.eps
        stride = architecture.stem_stride
        self.conv1 = _conv(3, stem, max(3, stride | 1), stride)
        self.bn1 = nn.BatchNorm2d(stem, eps)
        self.prelu = nn.PReLU(stem)
        self.body = nn.Sequential(
            *(ResidualBlock(s, architecture) for s in architecture.block_shapes())
        )
        self.bn2 = nn.BatchNorm2d(architecture.widths[-1], eps)
        self.fc = nn.Linear(architecture.flat_size, architecture.width)
        self.features = nn.BatchNorm1d(architecture.width, eps, affine=architecture.layout != "II")

    def scale(self, pixels: Tensor) -> Tensor:
        """Turn RGB pixels (n, 112, 112, 3) of 0 to 255 into this network's input."""
        offset, divisor = SCALINGS[self.architecture.scaling]
        if self.architecture.channel_order == "bgr":
            pixels = pixels.flip(-1)
        return (pixels.permute(0, 3, 1, 2).float() - offset) / divisor

    def forward(self, x: Tensor) -> Tensor:
        x = self.prelu(self.bn1(self.conv1(x.to(self.conv1.weight.dtype))))
        x = self.bn2(self.body(x)).flatten(1)
        # The long sums of the head overflow in half precision.
        with torch.autocast(x.device.type, enabled=False):
            return self.features(self.fc(x.float()))
