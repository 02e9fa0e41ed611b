"""Fit each convolution's int8 grid to the values that real faces send through it."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import NDArray
from PIL import Image

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.models.backends.int8 import LARGEST_WEIGHT, convolutions
from curation.models.runtime import Int8Grid

Doubles = NDArray[np.float64]

HEADROOM = 1.1
"""Ranges are this much wider than seen, since clipping a value costs far more than rounding it."""
SMOOTHINGS = (0.0, 0.25, 0.5, 0.75, 1.0)
"""From steps that fit each channel's values (0) to steps that even out its weights (1)."""
_ROWS, _COLUMNS = np.indices((FACE_SIZE, FACE_SIZE))
_DARK_GLASSES = np.hypot(abs(_COLUMNS - 56) - 19, (_ROWS - 53) * 1.3) < 16


def observer(graph: ov.Model) -> ov.Model:
    """A graph that gives the least, greatest, mean and mean square of each convolved channel."""
    graph, columns = graph.clone(), []
    for node, _ in convolutions(graph):
        x = node.input_value(0)
        rows = [reduce(x, [2, 3]) for reduce in (ops.reduce_min, ops.reduce_max, ops.reduce_mean)]
        rows.append(ops.reduce_mean(ops.multiply(x, x), [2, 3]))
        columns.append(ops.concat([ops.unsqueeze(row, 1) for row in rows], 1))
    return ov.Model([ops.concat(columns, 2)], graph.get_parameters())


def distort(faces: Pixels) -> Pixels:
    """The faces turned, tinted, unevenly lit and covered, to stand for a large set's rare ones.

    Without them, ranges fitted to grey faces clip a coloured one, moving similarities by 0.1.
    """
    random = np.random.default_rng(0)
    distorted: list[Doubles] = []
    for face in faces:
        angle, right, down = random.uniform(-12, 12, 3)
        moved = np.asarray(Image.fromarray(face).rotate(angle, translate=(right, down)))
        patches = Image.fromarray(random.integers(0, 256, (6, 6, 3), dtype=np.uint8))
        light = np.asarray(patches.resize((FACE_SIZE, FACE_SIZE))) / 128 - 1
        stretched = (moved - moved.mean()) * random.uniform(0.7, 1.6) + moved.mean()
        lit = stretched * (1 + random.uniform(-0.35, 0.35, 3) + 0.4 * light)
        if len(distorted) % 3 == 0:
            lit[_DARK_GLASSES] *= 0.1
        distorted.append(lit)
    return np.clip(distorted, 0, 255).astype(np.uint8)


def fit_grids(graph: ov.Model, usual: Floats, unusual: Floats) -> dict[str, Int8Grid]:
    """Grids from what `observer` gave for the faces, and for the faces distorted."""
    seen = np.concatenate([usual, unusual]).reshape(2 * len(usual), 4, -1).astype(np.float64)
    below = np.maximum(-seen[:, 0].min(0), 0) * HEADROOM
    above = np.maximum(seen[:, 1].max(0), 0) * HEADROOM
    mean = seen[: len(usual), 2].mean(0)
    variance = np.maximum(seen[:, 3].mean(0) - seen[:, 2].mean(0) ** 2, 0)
    facts = np.stack([below, above, mean, variance])
    grids = {}
    for node, weights in convolutions(graph):
        own, facts = np.split(facts, [weights.shape[1]], axis=1)
        if np.isfinite(own).all() and own[3].any() and weights.any():
            grids[node.get_friendly_name()] = _fit(own, weights)
    return grids


def _fit(facts: Doubles, weights: Floats) -> Int8Grid:
    """Steps that fit each channel closely coarsen the weights, so minimise both noises' sum."""
    below, above, mean, variance = facts
    taps = np.ascontiguousarray(weights.reshape(*weights.shape[:2], -1).transpose(2, 0, 1))
    largest, energy = np.abs(taps).max(0), np.square(taps).sum(0)
    # A norm follows, so each output counts by its noise relative to its signal. These sums
    # avoid BLAS, whose last bits change with the number of cores.
    signal = (energy * variance).sum(1)
    worth = 1 / (signal + 1e-3 * signal.mean() + 1e-30)
    influence = (worth[:, None] * energy).sum(0)

    def tightest(zero_point: int) -> Doubles:
        return np.maximum(below / max(zero_point, 1e-9), above / (255 - zero_point))

    def noise(steps: Doubles) -> float:
        weight_steps = (largest * steps).max(1) / LARGEST_WEIGHT
        of_weights = (weight_steps**2 * worth).sum() * len(taps) * (variance / steps**2).sum()
        return float((steps**2 * influence).sum() + of_weights) / 12 / len(worth)

    zero_point = min(range(255), key=lambda z: (tightest(z) ** 2 * influence).sum())
    tight = tightest(zero_point)
    tight = np.maximum(tight, tight.max() * 1e-4)
    load = tight * np.sqrt(influence + 1e-8 * influence.max())
    steps = min((tight * (load.max() / load) ** degree for degree in SMOOTHINGS), key=noise)
    return Int8Grid(
        steps=steps.astype(np.float32).tobytes(),
        zero_point=zero_point,
        means=mean.astype(np.float32).tobytes(),
        noise=noise(steps),
    )
