import math

import numpy as np
import pytest
import torch
from scipy.special import logsumexp

from curation.arrays import unit
from curation.training.losses import MarginHead


def by_the_papers(loss, features, directions, labels, margin, scale):
    """One sample at a time, from the published formulas."""
    norms = np.linalg.norm(features, axis=1)
    mean, deviation = 0.99 * 20 + 0.01 * norms.mean(), 0.99 * 100 + 0.01 * norms.std(ddof=1)
    total = 0
    for cosines, label, norm in zip(
        unit(features) @ unit(directions).T, labels, norms, strict=True
    ):
        angle, quality = math.acos(cosines[label]), 0.333 * (norm - mean) / deviation
        cosines[label] = {
            "arcface": math.cos(angle + margin),
            "cosface": math.cos(angle) - margin,
            "adaface": math.cos(angle - margin * quality) - (margin * quality + margin),
        }[loss]
        total += logsumexp(scale * cosines) - scale * cosines[label]
    return total / len(labels)


@pytest.mark.parametrize("loss", ["arcface", "cosface", "adaface"])
@pytest.mark.parametrize("seed", range(3))
def test_each_loss_follows_its_formula(loss, seed):
    rng = np.random.default_rng(seed)
    features = (rng.normal(size=(12, 32)) * rng.uniform(0.5, 12, (12, 1))).astype(np.float32)
    directions, labels = rng.normal(size=(5, 32)).astype(np.float32), rng.integers(5, size=12)
    head = MarginHead(torch.tensor(directions), loss, 0.4, 30)
    expected = by_the_papers(loss, features, directions, labels, 0.4, 30)
    assert head(torch.tensor(features), torch.tensor(labels)).item() == pytest.approx(
        expected, 1e-4
    )


@pytest.mark.parametrize("loss", ["arcface", "cosface", "adaface"])
def test_the_loss_never_rewards_a_wider_angle_and_its_gradient_stays_finite(loss):
    losses = []
    for angle in np.linspace(0, math.pi, 30):
        head = MarginHead(torch.tensor([[1.0, 0, 0], [0, 0, 1]]), loss, 0.5, 8)
        features = torch.tensor([[20 * math.cos(angle), 20 * math.sin(angle), 0]] * 2)
        losses.append(head(features.requires_grad_(), torch.tensor([0, 0])))
        losses[-1].backward()
        assert features.grad.isfinite().all()
    assert (torch.stack(losses).diff() >= 0).all()
