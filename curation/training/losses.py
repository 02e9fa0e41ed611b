"""The class head, with the margin losses of ArcFace, CosFace and AdaFace."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from curation.config.training import Loss

ADAFACE_CONCENTRATION = 0.333
ADAFACE_MOMENTUM = 0.01


class MarginHead(nn.Module):
    """Softmax over the cosines to each class's direction, with the true class handicapped."""

    norm_statistics: Tensor

    def __init__(self, directions: Tensor, loss: Loss, margin: float, scale: float) -> None:
        super().__init__()
        self.directions = nn.Parameter(directions)
        self.loss, self.margin, self.scale = loss, margin, scale
        # AdaFace's running mean and deviation of the norms, from its published starting point.
        self.register_buffer("norm_statistics", torch.tensor([20.0, 100.0]))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        cosines = functional.normalize(features) @ functional.normalize(self.directions).T
        # A float32 copy: half precision is too coarse for the angle, and for the softmax.
        cosines = cosines.float()
        own = cosines.gather(1, labels[:, None])
        logits = cosines.scatter(1, labels[:, None], self._handicap(own, features))
        return functional.cross_entropy(self.scale * logits, labels)

    def _handicap(self, cosine: Tensor, features: Tensor) -> Tensor:
        if self.loss == "cosface":
            return cosine - self.margin
        angle = cosine.clamp(-1 + 1e-6, 1 - 1e-6).acos()
        if self.loss == "arcface":
            # Past pi the cosine rises again, which would reward the worst mistakes.
            straight = cosine - self.margin * math.sin(self.margin)
            return torch.where(angle + self.margin < math.pi, (angle + self.margin).cos(), straight)
        quality = self._quality(features)
        return (angle - self.margin * quality).clamp(0, math.pi).cos() - self.margin * (1 + quality)

    @torch.no_grad()
    def _quality(self, features: Tensor) -> Tensor:
        """AdaFace's stand-in for image quality, from -1 to 1: the standardised norm."""
        norms = features.float().norm(dim=1, keepdim=True).clamp(1e-3, 100)
        self.norm_statistics.lerp_(torch.stack([norms.mean(), norms.std()]), ADAFACE_MOMENTUM)
        mean, deviation = self.norm_statistics
        return (ADAFACE_CONCENTRATION * (norms - mean) / (deviation + 1e-3)).clamp(-1, 1)
