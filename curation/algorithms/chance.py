"""What strangers score by chance, and whether a count is beyond that."""

import math
from statistics import NormalDist

import numpy as np
from scipy.special import pdtrc

from curation.arrays import Floats

SEEN = 10
"""A rate is counted where so many scores are over the threshold. Rarer ones are extrapolated."""
SURPRISE = 0.001
FACTOR = 2
"""Generated faces are not the real ones that chance is measured on, so a count must be so many
times what is expected, however large the set."""


def normal_fit(scores: Floats) -> NormalDist:
    """By the median and its deviation, which a few true matches do not move."""
    median = float(np.median(scores))
    return NormalDist(median, max(1.4826 * float(np.median(np.abs(scores - median))), 1e-6))


def nearest_quantile(pairs: NormalDist, people: int, rate: float) -> float:
    """What a stranger's nearest of so many people is over at this rate. Real tails are longer."""
    return pairs.inv_cdf((1 - rate) ** (1 / people))


def nearest_rate(nearest: Floats, threshold: float) -> float:
    """How often a stranger's nearest match is over a threshold, given a sample of such scores."""
    over = int((nearest > np.float32(threshold)).sum())
    if over >= SEEN:
        return over / len(nearest)
    mode, scale = _gumbel(nearest)
    extrapolated = -math.expm1(-math.exp(min((mode - threshold) / scale, 50)))
    return min(max(over / len(nearest), extrapolated), SEEN / len(nearest))


def nearest_threshold(nearest: Floats, rate: float) -> float:
    """As `threshold_for`, and extrapolated where that has too few scores."""
    mode, scale = _gumbel(nearest)
    extrapolated = max(mode - scale * math.log(-math.log1p(-rate)), float(nearest.max()))
    return threshold_for(nearest, rate) or min(math.ceil(extrapolated * 1000) / 1000, 1)


def threshold_for(scores: Floats, rate: float) -> float | None:
    """The lowest threshold, in thousandths, that at most `rate` of the scores are over.

    None if there are too few scores to see so low a rate.
    """
    allowed = int(rate * len(scores) + 1e-9)
    if not allowed:
        return None
    return float(np.ceil(float(np.sort(scores)[-allowed - 1]) * 1000) / 1000)


def unique_share(count: int, pair_rate: float) -> float:
    """The share of so many strangers that is kept if each in turn must match none kept before."""
    matches = count * pair_rate
    return math.log1p(matches) / matches if matches else 1.0


def is_beyond_chance(observed: int, expected: float) -> bool:
    return observed > FACTOR * expected and bool(pdtrc(observed - 1, expected) < SURPRISE)


def _gumbel(nearest: Floats) -> tuple[float, float]:
    """The mode and scale of the distribution that the largest of many scores follows."""
    scale = max(float(nearest.std()), 1e-6) * math.sqrt(6) / math.pi
    return float(nearest.mean()) - np.euler_gamma * scale, scale
