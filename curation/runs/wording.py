"""Names and counts as people read them."""

from collections.abc import Sequence


def about(sources: Sequence[str], one: str, several: str) -> str:
    """The wording that fits so many sources, with their names in place of {}."""
    *first, last = sources
    if len(first) > 3:
        first, last = first[:3], f"{len(first) - 2} more sources"
    return several.format(f"{', '.join(first)} and {last}") if first else one.format(last)


def words(name: str) -> str:
    return name.replace("_", " ")


def plural(count: int, noun: str) -> str:
    many = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else many}"


def percent(count: float, total: float) -> str:
    """Never rounds a few down to none."""
    share = count / total
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def printable(text: str) -> str:
    """A file's name must not be able to drive the terminal, or to forge a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
