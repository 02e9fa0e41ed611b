"""Each source of two runs side by side: what it yields, what it loses, and its measures."""

import polars as pl

from curation.runs.reasons import CLEAN, DROPPED, NOT_LOOKED_AT
from curation.runs.record import Json
from curation.runs.run import Run
from curation.runs.wording import percent, printable, words

MEASURES = ("uniqueness", "consistency", "variety", "diversity")
SIZES_ALIKE = 1.25
"""Beyond this ratio of identities, the measures that depend on size say little."""


def generators(run: Run) -> Json:
    """By source. A yield is the share that is clean, so that a full budget does not lower it."""
    images, identities = (
        table.filter(pl.col("status") != NOT_LOOKED_AT).group_by("source", "status").len().collect()
        for table in (run.images, run.identities)
    )

    def shares(counts: pl.DataFrame, source: str) -> dict[str, float]:
        own = counts.filter(source=source)
        return dict(own.select("status", pl.col("len") / pl.col("len").sum()).iter_rows())

    found = {}
    for each in run.record["sources"]:
        of_images, of_identities = (shares(counts, each["name"]) for counts in (images, identities))
        found[each["name"]] = {
            "images": each["images"],
            "identities": each["identities"],
            "yield": sum(of_images.get(status, 0) for status in CLEAN),
            "identity_yield": sum(of_identities.get(status, 0) for status in CLEAN),
            "dropped": {status: of_images[status] for status in DROPPED if status in of_images},
            "measures": each["measures"],
        }
    return found


def side_by_side(result: Json) -> list[str]:
    """`result` is what `diff` returns."""
    sides = result["generators"]
    names = [printable(f"{side}: {name}") for side in sides for name in sides[side]]
    columns = [each for side in sides.values() for each in side.values()]
    table = [["", *names]]
    table += [[name, *(f"{c[name]:,}" for c in columns)] for name in ("images", "identities")]
    table += [
        [words(name), *(percent(c[name], 1) for c in columns)]
        for name in ("identity_yield", "yield")
    ]
    table += [
        [f"  lost as {status}", *(percent(c["dropped"].get(status, 0), 1) for c in columns)]
        for status in DROPPED
        if any(status in c["dropped"] for c in columns)
    ]
    for name in MEASURES:
        table.append([f"{name}, all / selected", *(_measure(c["measures"], name) for c in columns)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    ]
    sizes = [c["measures"]["before"]["identities"] for c in columns]
    if "embedder" in result["models"]:
        lines.append("Note: the embedders differ, so these figures do not compare.")
    elif result["references"] or any("threshold" in name for name in result["settings"]):
        lines.append("Note: references or thresholds differ, and they move the yields too.")
    if max(sizes) > SIZES_ALIKE * min(sizes):
        lines.append(
            "Note: sizes differ. A larger set loses more to duplicates, and is less unique."
        )
    return lines


def _measure(measures: Json, name: str) -> str:
    values = (measures[when][name] for when in ("before", "after"))
    digits = 1 if name == "diversity" else 3
    return " / ".join("-" if value is None else f"{value:.{digits}f}" for value in values)
