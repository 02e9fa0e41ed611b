"""What sampling costs where many chosen images must be swapped: `python -m benchmarks.settling`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cyclopts
import numpy as np
import polars as pl

import curation
from benchmarks.simulate import Directions, write_table
from benchmarks.twins import TWINS, WIDTH
from curation.arrays import Floats, Ints, Mask, unit


class Case(NamedTuple):
    name: str
    sources: list[Path]
    settings: dict[str, Any]
    strangers: Mask | None = None
    """Which rows of the one source show a stranger."""


def profiles(folder: Path, identities: int) -> Case:
    """One image in six leans the same way as every other identity's, and is chosen first."""
    space, owner = Directions(WIDTH), np.arange(identities).repeat(6)
    lean = 1.6 * (np.arange(len(owner)) % 6 == 0)[:, None] * space.directions(1)
    vectors = space.near(unit(space.people(identities)[owner] + lean), 0.9)
    settings = {"budget": identities, "min_images": 1, "choose_images": "farthest"}
    name = f"{identities:,} identities with profiles, farthest first"
    return Case(name, [_write(folder / "profiles.parquet", owner, vectors)], settings)


def one_large(folder: Path, images: int) -> Case:
    """A quarter of the images, the most varied, lean towards a second identity."""
    space, owner = Directions(WIDTH), np.repeat([0, 1], [images, 5])
    people, leans = space.people(2), np.arange(len(owner)) < images // 4
    vectors = space.near(unit(people[owner] + leans[:, None] * people[1]), 0.88 - 0.08 * leans)
    source = _write(folder / "large.parquet", owner, vectors)
    settings = {"budget": images // 4, "choose_images": "farthest"}
    return Case(f"one identity of {images:,} images, farthest first", [source], settings)


def twins(folder: Path, scale: float) -> Iterator[Case]:
    small, large = round(40_000 * scale), round(4000 * scale)
    digiface, dcface = folder / "digiface.parquet", folder / "dcface.parquet"
    TWINS["digiface"].write(digiface, small, 5, strangers=0.03, seed=11)
    strangers = TWINS["dcface"].write(dcface, large, 50, strangers=0.03, seed=12)
    for rule in ("middling", "farthest", "central"):
        settings = {"budget": round(90_000 * scale), "choose_images": rule}
        name = f"twins of DigiFace ({small:,} of 5) and DCFace ({large:,} of 50), {rule}"
        yield Case(name, [digiface, dcface], settings)
    for rule in ("middling", "farthest", "random"):
        settings = {"budget": 5 * large, "choose_images": rule}
        yield Case(f"5 of 50 on the twin of DCFace, {rule}", [dcface], settings, strangers)


def cases(folder: Path, scale: float) -> Iterator[Case]:
    for identities in (1000, 3000, 9000):
        yield profiles(folder, round(identities * scale))
    for images in (5000, 20_000):
        yield one_large(folder, round(images * scale))
    yield from twins(folder, scale)


def _write(path: Path, owner: Ints, vectors: Floats) -> Path:
    write_table(path, owner, iter([(slice(0, len(owner)), vectors)]), WIDTH)
    return path


def main(*, scale: float = 1, only: str = "") -> None:
    """Curate each case whose name contains `only`. `scale` multiplies the sizes."""
    print("case | seconds to sample | identities kept | lost in settling | strangers in manifest")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case in (each for each in cases(folder, scale) if only in each.name):
            settings = {"labeller": "none", "cache": folder / "cache", **case.settings}
            run = curation.clean(case.sources, folder / "run", **settings)
            manifest, reasons = run.manifest.collect(), run.identities.collect()["reason"]
            cells = [f"{run.record['seconds']['sample']:.1f}", f"{manifest['label'].n_unique():,}"]
            cells.append(f"{reasons.str.starts_with('selection_near').sum():,}")
            if case.strangers is not None:
                rows = manifest["key"].str.extract(r"/(\d+)").cast(pl.Int64).to_numpy()
                cells.append(f"{case.strangers[rows].mean():.3%}")
            print(case.name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
