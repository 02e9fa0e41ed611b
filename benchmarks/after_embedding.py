"""Time everything after embedding, through the CLI, beside the papers' script.

    python -m benchmarks.after_embedding 130k

It draws the tables, then times a first run on an empty store and runs with changed settings.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

import cyclopts
import polars as pl

from benchmarks.measure import Measured, run
from benchmarks.simulate import Recipe, simulate

SIZES = {
    "2k": Recipe(2_000, 40, 4_000, 86),
    "130k": Recipe(130_000, 2_600, 250_000, 5_400),
    "1m": Recipe(1_000_000, 20_000, 490_000, 10_500),
    "10m": Recipe(10_000_000, 200_000, 490_000, 10_500),
}


def main(
    size: Literal["2k", "130k", "1m", "10m"] = "130k",
    *,
    baseline: bool | None = None,
    reruns: bool = True,
    decay: float = Recipe.decay,
    scratch: Path | None = None,
) -> None:
    """Time `curate clean` on simulated embedding tables.

    Args:
        size: The pool's images. The reference has 4k, 250k, 490k and 490k.
        baseline: Also time the papers' script. Default: up to 130k, since it takes hours beyond.
        reruns: Also time runs with a new budget and with each new threshold.
        decay: How fast the embeddings' spectrum falls. 0 is flat, and the slowest to search.
        scratch: Where the tables and the store go: about 4.2 kB an image.
    """
    recipe = replace(SIZES[size], decay=decay)
    print(
        f"{recipe.images:,} images of {recipe.identities:,} identities against "
        f"{recipe.reference_images:,} reference images, {os.cpu_count()} cores",
        *(f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPENBLAS")),
    )
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        truth = simulate(folder, recipe)
        pool, reference = str(truth.pool), str(truth.reference)
        manifest = folder / "run" / "manifest.parquet"
        command = [str(Path(sys.executable).with_name("curate")), "clean", pool]
        command += ["--reference", reference, "--labeller", "none"]
        command += ["--out", str(manifest.parent), "--cache", str(folder / "store")]

        first = run(command)
        rows = report("curate clean", first, manifest)
        changes = [
            ["--budget", str(rows * 4 // 5)],
            ["--identity-threshold", "0.45"],
            ["--overlap-threshold", "0.45"],
            ["--copy-threshold", "0.65"],
        ]
        for change in changes if reruns else []:
            again = run(command + change)
            share = f"{again.seconds / first.seconds:.2f} of the first run"
            report(f"  {' '.join(change)}", again, manifest, share)
        if recipe.images <= 130_000 if baseline is None else baseline:
            script, manifest = Path(__file__).with_name("papers_script.py"), folder / "papers.pq"
            papers = run([sys.executable, "-P", str(script), pool, reference, str(manifest)])
            ratio = f"{papers.seconds / first.seconds:.1f}x the product's time"
            report("papers' script", papers, manifest, ratio)
            print(" ", ", ".join(papers.output.splitlines()))


def report(title: str, measured: Measured, manifest: Path, note: str = "") -> int:
    """Print a line, and return the manifest's rows."""
    identity = pl.read_parquet(manifest, columns=["identity"])["identity"]
    result = f"{len(identity):,} images of {identity.n_unique():,} identities"
    print(f"{title:28} {measured!s:>18}  {result:38} {note}", flush=True)
    return len(identity)


if __name__ == "__main__":
    cyclopts.run(main)
