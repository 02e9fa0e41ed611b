"""What `--candidates` saves and costs: `python -m benchmarks.candidates [--scale 0.02]`.

The pool is twins shaped like FRCSyn's three sets, with 3% strangers. It and the budget are scaled.
"""

import tempfile
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

import curation
from benchmarks.twins import TWINS

# Each part's twin, identities and images of each. No scores of GANDiffFace are published.
SETS = {
    "dcface": ("dcface", 20_000, 50),
    "dcface-few": ("dcface", 40_000, 5),
    "gandiffface": ("vec2face", 10_080, 54),
    "digiface": ("digiface", 10_000, 72),
    "digiface-few": ("digiface", 100_000, 5),
}


def main(*, scale: float = 0.02, budget: int = 500_000, seed: int = 7) -> None:
    with tempfile.TemporaryDirectory() as name:
        paths, strangers = [Path(name, f"{each}.parquet") for each in SETS], {}
        for number, (path, (twin, people, each)) in enumerate(
            zip(paths, SETS.values(), strict=True)
        ):
            strangers[path.stem] = TWINS[twin].write(
                path, round(people * scale), each, 0.03, seed + number
            )
        print("candidates  embedded  identities  variety  strangers")
        for candidates in (None, 12, 8, 6, 4):
            settings = {
                "budget": round(budget * scale),
                "candidates": candidates,
                "cache": Path(name, "store"),
            }
            run = curation.clean(paths, Path(name, "run"), **settings)
            counts = run.record["counts"]["images"]
            embedded = 1 - counts["not_looked_at"] / sum(counts.values())
            after = [each["measures"]["after"] for each in run.record["sources"]]
            variety = np.average(
                [each["variety"] for each in after], weights=[each["identities"] for each in after]
            )
            rows = run.manifest.select(
                "source", pl.col("key").str.extract(r"(\d+)\.png").cast(int)
            ).collect()
            wrong = np.mean([strangers[source][row] for source, row in rows.iter_rows()])
            kept = run.record["counts"]["identities"]["selected"]
            figures = f"{embedded:>10.1%}{kept:>12,}{variety:>9.3f}{wrong:>11.2%}"
            print(f"{candidates or 'all':>10}{figures}")


if __name__ == "__main__":
    cyclopts.run(main)
