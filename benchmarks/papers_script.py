"""The baseline: the same checks as the papers make them, with scikit-learn, NumPy and faiss.

    python -m benchmarks.papers_script POOL.parquet REFERENCE.parquet MANIFEST.parquet

It shares no code with the product. Like the product it checks only selected images for copies,
and it is spared the stranger cut, the choice of varied images, the audit tables and the report.
"""

import argparse
import time

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.cluster import DBSCAN

NEIGHBOUR, IDENTITY, OVERLAP, COPY = 0.3, 0.5, 0.5, 0.7
MIN_IMAGES = 3


def load(path: str) -> tuple[pa.Table, np.ndarray, list[np.ndarray]]:
    """The names, the unit vectors and each identity's rows."""
    table = pq.read_table(path)
    blocks = [chunk.flatten().to_numpy() for chunk in table["embedding"].chunks]
    vectors = np.concatenate(blocks).reshape(len(table), -1)
    faiss.normalize_L2(vectors)
    owner = table["identity"].combine_chunks().dictionary_encode().indices.to_numpy()
    members = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner))[:-1])
    return table.select(["identity", "key"]), vectors, members


def centres(vectors: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    means = np.stack([vectors[rows].mean(axis=0) for rows in members])
    faiss.normalize_L2(means)
    return means


def index_of(vectors: np.ndarray) -> faiss.IndexFlatIP:
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return index


def nearest(index: faiss.IndexFlatIP, queries: np.ndarray) -> np.ndarray:
    return index.search(queries, 1)[0][:, 0]


def clean(vectors: np.ndarray, members: list[np.ndarray]) -> list[np.ndarray]:
    cleaned = []
    for rows in members:
        labels = DBSCAN(eps=1 - NEIGHBOUR, min_samples=3, metric="cosine").fit_predict(
            vectors[rows]
        )
        if labels.max() >= 0:
            cleaned.append(rows[labels == np.bincount(labels[labels >= 0]).argmax()])
    return cleaned


def keep_first(means: np.ndarray) -> np.ndarray:
    bounds, _, others = index_of(means).range_search(means, IDENTITY)
    kept = np.zeros(len(means), bool)
    for identity in range(len(means)):
        kept[identity] = not kept[others[bounds[identity] : bounds[identity + 1]]].any()
    return kept


def sample(
    vectors: np.ndarray, members: list[np.ndarray], real: faiss.IndexFlatIP, budget: int
) -> np.ndarray:
    """Take an image of each identity in turn, replacing copies, until the budget is full."""
    members = members[: budget // MIN_IMAGES]
    turn = np.concatenate([np.arange(len(rows)) for rows in members])
    queue = np.concatenate(members)[np.argsort(turn, kind="stable")]
    selected = queue[:0]
    while len(queue) and len(selected) < budget:
        batch, queue = np.split(queue, [budget - len(selected)])
        selected = np.append(selected, batch[nearest(real, vectors[batch]) <= COPY])
    return np.sort(selected)


def curate(pool: str, reference: str, out: str, budget: int) -> None:
    last = time.perf_counter()

    def done(step: str) -> None:
        nonlocal last
        print(f"{step} {time.perf_counter() - last:.1f} s")
        last = time.perf_counter()

    names, vectors, members = load(pool)
    _, real_vectors, real_members = load(reference)
    done("read")
    members = clean(vectors, members)
    done("clean")
    people = index_of(centres(real_vectors, real_members))
    clear, apart = nearest(people, vectors) <= OVERLAP, nearest(people, centres(vectors, members))
    members = [
        rows[clear[rows]] for rows, score in zip(members, apart, strict=True) if score <= OVERLAP
    ]
    members = [rows for rows in members if len(rows) >= MIN_IMAGES]
    done("de-overlap")
    members = [
        members[identity] for identity in np.flatnonzero(keep_first(centres(vectors, members)))
    ]
    done("separate")
    pq.write_table(names.take(sample(vectors, members, index_of(real_vectors), budget)), out)
    done("sample")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pool", "reference", "out"):
        parser.add_argument(name)
    parser.add_argument("--budget", type=int, default=500_000)
    curate(**vars(parser.parse_args()))
