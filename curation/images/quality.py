"""Which crops are too poor to keep, from their stored measures."""

from typing import Literal, NamedTuple

import numpy as np

from curation.arrays import Floats, Ints
from curation.images.measures import MEASURES


class Limit(NamedTuple):
    reason: str
    measure: str
    least: float = -np.inf
    most: float = np.inf


# An image gets the first reason that applies, so causes come before their effects.
DEFAULT = (
    Limit("too_small", "size", least=40),
    Limit("too_dark", "highlights", least=52),
    Limit("too_dark", "brightness", least=20),
    Limit("blown_out", "clipped", most=0.3),
    Limit("blown_out", "brightness", most=250),
    Limit("blown_out", "shadows", most=165),
    Limit("blurred", "sharpness", least=0.11),
)
STRICT = (
    *DEFAULT,
    Limit("too_small", "size", least=80),
    Limit("not_frontal", "symmetry", least=0.6),
    Limit("uneven_light", "side_light", most=0.35),
    Limit("eyes_covered", "eye_light", least=-0.45),
    Limit("face_covered", "lower_face", most=0.25),
    Limit("blurred", "sharpness", least=0.135),
)
LIMITS = {"default": DEFAULT, "strict": STRICT, "off": ()}
REASONS = tuple(dict.fromkeys(limit.reason for limit in STRICT))


def judge(measures: Floats, level: Literal["default", "strict", "off"]) -> tuple[Ints, Floats]:
    """Each row's index into `REASONS` (-1 if it is fine), and the value that failed (else NaN).

    A measure that is NaN, as in an embedding table, passes.
    """
    reason = np.full(len(measures), -1, np.int64)
    value = np.full(len(measures), np.nan, np.float32)
    for limit in reversed(LIMITS[level]):
        column = measures[:, MEASURES.index(limit.measure)]
        failed = (column < limit.least) | (column > limit.most)
        reason[failed], value[failed] = REASONS.index(limit.reason), column[failed]
    return reason, value
