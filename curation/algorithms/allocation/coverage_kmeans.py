"""The process in which faiss runs: shuffled float32 rows in, each row's int64 cluster out."""

import sys

import numpy as np


def far_apart(centres: np.ndarray, count: int) -> np.ndarray:
    """Seeds, each the least like those before it.

    Seeds drawn at random give a crowd as many clusters as it has members, in proportion, and then
    an even choice over the clusters is hardly better than a random one.
    """
    seeds, nearest = [], np.full(len(centres), -1, np.float32)
    for _ in range(count):
        seeds.append(centres[nearest.argmin()])
        np.maximum(nearest, centres @ seeds[-1], out=nearest)
    return np.array(seeds)


def main(width: int, count: int) -> None:
    import faiss

    centres = np.frombuffer(sys.stdin.buffer.read(), np.float32).reshape(-1, width)
    means = faiss.Kmeans(
        width, count, niter=4, spherical=True, min_points_per_centroid=1, max_points_per_centroid=32
    )
    means.train(centres, init_centroids=far_apart(centres[: 8 * count], count))
    sys.stdout.buffer.write(means.assign(centres)[1].astype(np.int64).tobytes())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
