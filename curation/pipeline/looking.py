"""Which images a run looks at, under `candidates` and `preview`. The choice is repeatable."""

import numpy as np
import polars as pl

from curation.config.settings import Settings
from curation.datasets.loaded import LoadedDataset
from curation.errors import InputError
from curation.files.hashing import fingerprint
from curation.files.urls import Place
from curation.runs.run import Run


def narrowed(
    sources: list[LoadedDataset], settings: Settings, needed: pl.DataFrame
) -> list[LoadedDataset]:
    """`needed` has the `source` and `key` of images that are candidates in any case."""
    if not (settings.candidates or settings.preview):
        return sources
    previewed = _previewed(sources, settings.preview) if settings.preview else None
    found = []
    for source in sources:
        wanted = pl.lit(True)
        if settings.candidates:
            # The lowest hashes are a fair sample, which more images seldom change.
            place = pl.col("content_hash").rank("dense").over("identity")
            wanted &= (place <= settings.candidates).fill_null(True)
            wanted |= pl.col("key").is_in(needed.filter(source=source.name)["key"].implode())
        if previewed is not None:
            wanted &= pl.col("identity").is_in([n for s, n in previewed if s == source.name])
        found.append(source.passing_over(np.asarray(source.items.select(~wanted).to_series())))
    return found


def spare_full_run(out: Place) -> None:
    """Adding --preview to an earlier command must not cost that command's result."""
    try:
        earlier = Run.unchecked(out).record
    except InputError:
        return
    if not earlier["settings"].get("preview"):
        raise InputError(f"A preview would replace the full run in {out}. Choose another --out.")


def _previewed(sources: list[LoadedDataset], count: int) -> list[tuple[str, str]]:
    names = [(each.name, name) for each in sources for name in each.items["identity"].unique()]
    return sorted(names, key=fingerprint)[:count]
