"""A detection error trade-off plot, as an SVG file.

Matplotlib takes 16 times as long over it, writes four times the bytes, and adds 76 MB to install.
"""

from collections.abc import Mapping
from html import escape
from itertools import cycle
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from curation.evaluation.measures import Curve

TICKS = (0.0001, 0.001, 0.01, 0.05, 0.2, 0.5)
SIDE, LEFT, TOP, LEGEND = 420, 70, 20, 260
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#000000", "#e69f00", "#56b4e9", "#009e73", "#0072b2", "#d55e00", "#cc79a7")
DASHES = ("none", "6 3", "2 3")


def det_svg(curves: Mapping[str, Curve]) -> str:
    """Both axes are normal deviates, on which normally distributed scores draw straight lines."""
    bottom, right = TOP + SIDE, LEFT + SIDE
    parts = []
    for rate, along in zip(TICKS, _along(TICKS), strict=True):
        x, y, label = LEFT + along, bottom - along, f"{100 * rate:g}%"
        parts += [
            f'<path d="M{x} {TOP}V{bottom}M{LEFT} {y}H{right}" stroke="#ddd"/>',
            f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{label}</text>',
            f'<text x="{LEFT - 6}" y="{y + 4}" text-anchor="end">{label}</text>',
        ]
    styles = cycle((colour, dash) for dash in DASHES for colour in COLOURS)
    for row, (name, curve) in enumerate(curves.items()):
        colour, dash = next(styles)
        style = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dash}"'
        points = zip(LEFT + _along(curve.fmr), bottom - _along(curve.fnmr), strict=True)
        path = " ".join(dict.fromkeys(f"{x:.0f},{y:.0f}" for x, y in points))
        label, y = escape("".join(filter(str.isprintable, name))), TOP + 10 + 20 * row
        parts += [
            f'<polyline points="{path}" {style}/>',
            f'<path d="M{right + 20} {y}h24" {style}/>',
            f'<text x="{right + 50}" y="{y + 4}">{label} (EER {curve.eer:.2%})</text>',
        ]
    height = max(bottom + 50, TOP + 20 * len(curves) + 10)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {right + LEGEND} {height}" '
            'font-family="sans-serif" font-size="13">',
            "<title>Detection error trade-off</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            f'<text x="{LEFT + SIDE // 2}" y="{bottom + 40}" text-anchor="middle">'
            "False match rate</text>",
            f'<text transform="translate(16 {TOP + SIDE // 2}) rotate(-90)" text-anchor="middle">'
            "False non-match rate</text>",
            "</svg>\n",
        ]
    )


def _along(rates: ArrayLike) -> NDArray[np.float64]:
    """Pixels from the origin. Rates beyond the axes lie on their ends."""
    deviate = np.vectorize(NormalDist().inv_cdf)
    low, high = deviate([TICKS[0], TICKS[-1]])
    return np.round(SIDE * (deviate(np.clip(rates, TICKS[0], TICKS[-1])) - low) / (high - low), 1)
