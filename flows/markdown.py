"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def verbatim(lines: Iterable[str]) -> str:
    """A code block. Escaping would not do: the UI turns even an escaped address into a link."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """For our own words and numbers only."""
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
