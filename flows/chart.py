"""The yield of a recipe's runs, as an SVG picture."""

import math

from curation.runs.record import Json

LEFT, RIGHT, TOP, BOTTOM = 70, 690, 40, 190
PUBLISHED, REJECTED = "#1f63b5", "#c62828"


def yield_chart(rows: list[Json]) -> str:
    """A line through the published runs, and a cross for each rejected one."""
    tenth = min(math.floor(min(row["yield"] for row in rows) * 10), 9)

    def y(share: float) -> float:
        return round(BOTTOM - (share * 10 - tenth) / (10 - tenth) * (BOTTOM - TOP), 1)

    def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#444") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    parts = [
        '<rect width="720" height="230" fill="white"/>',
        text(12, 18, "Yield: the share of input images that are clean", "start"),
        text(RIGHT - 80, 18, "● published", "end", PUBLISHED),
        text(RIGHT, 18, "✕ rejected", "end", REJECTED),
    ]
    for tick in range(10, tenth - 1, -1 if tenth > 3 else -2):
        parts.append(f'<path d="M{LEFT - 20} {y(tick / 10)}H{RIGHT + 20}" stroke="#ddd"/>')
        parts.append(text(LEFT - 26, y(tick / 10) + 4, f"{tick * 10}%", "end"))
    line, every = [], math.ceil(len(rows) / 7)
    for place, row in enumerate(rows):
        x = round(LEFT + (place + 0.5) / len(rows) * (RIGHT - LEFT), 1)
        height = y(row["yield"])
        if row["outcome"] == "rejected":
            cross = f"M{x - 5} {height - 5}l10 10m0 -10l-10 10"
            parts.append(f'<path d="{cross}" stroke="{REJECTED}" stroke-width="2.5"/>')
        else:
            parts.append(f'<circle cx="{x}" cy="{height}" r="4" fill="{PUBLISHED}"/>')
            line.append(f"{x},{height}")
        if (len(rows) - 1 - place) % every == 0:
            parts.append(text(x, height - 9, f"{row['yield']:.1%}"))
            parts.append(text(x, BOTTOM + 24, row["created"][5:16].replace("T", " ")))
    parts.append(f'<polyline points="{" ".join(line)}" fill="none" stroke="{PUBLISHED}"/>')
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="720" height="230" viewBox="0 0 720 230" '
        f'font-family="sans-serif" font-size="12">{"".join(parts)}</svg>'
    )
