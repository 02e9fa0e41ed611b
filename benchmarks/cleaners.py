"""What DBSCAN and HDBSCAN catch and lose, with intruders planted among real people.

    curate embed ../shared/faces/lfw_aligned --model MODEL --out lfw.parquet
    python -m benchmarks.cleaners lfw.parquet

Each person with five or more images gets a tenth as many intruders, at least one, drawn from the
people with a single image.
"""

from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

from curation.algorithms.clustering import main_clusters, stranger_cut
from curation.algorithms.identity_index import IdentityIndex
from curation.arrays import unit


def main(table: Path, draws: int = 5) -> None:
    images = pl.read_parquet(table).sort("identity", "key")
    vectors = unit(np.array(images["embedding"].to_list(), np.float32))
    people = images.with_row_index().group_by("identity", maintain_order=True).agg("index")["index"]
    strangers = [rows[0] for rows in people if len(rows) == 1]
    random, mixed, planted = np.random.default_rng(0), [], []
    for own in [rows.to_numpy() for rows in people if len(rows) >= 5] * draws:
        mixed.append(
            np.append(own, random.choice(strangers, max(len(own) // 10, 1), replace=False))
        )
        planted.append(np.arange(len(mixed[-1])) >= len(own))
    groups = IdentityIndex.of_sizes(np.array([len(rows) for rows in mixed]))
    vectors, intruder = vectors[np.concatenate(mixed)], np.concatenate(planted)
    print(f"{intruder.sum():,} intruders among {(~intruder).sum():,} true images")

    for cleaner in ("dbscan", "hdbscan"):
        everything = np.ones(len(vectors), bool)
        found = main_clusters(
            vectors, groups, everything, cleaner=cleaner, threshold=0.3, min_samples=3
        )
        cut = stranger_cut(vectors, groups, found.inside, np.arange(len(groups) // draws))
        after = found.inside & (found.similarity > cut)
        for stage, kept in (("alone", found.inside), ("with the stranger cut", after)):
            caught, lost = 1 - kept[intruder].mean(), 1 - kept[~intruder].mean()
            print(f"{cleaner} {stage}: caught {caught:.1%}, lost {lost:.2%}")


if __name__ == "__main__":
    cyclopts.run(main)
