"""Embedding tables with known people in them, and a brute-force reading of the promises."""

import json

import numpy as np
import polars as pl

WIDTH = 128
REAL_NAME = "Real_Name"


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


class People:
    """Seeded people, and images that lie at a chosen similarity to them."""

    def __init__(self, seed=0, width=WIDTH):
        self.rng, self.width = np.random.default_rng(seed), width

    def person(self):
        return unit(self.rng.normal(size=self.width))

    def near(self, person, similarity, count=None):
        noise = self.rng.normal(size=(count or 1, self.width))
        noise = unit(noise - np.outer(noise @ person, person))
        vectors = unit(similarity * person + np.sqrt(1 - similarity**2) * noise)
        return vectors if count else vectors[0]

    def crowd(self, count, images=8, similarity=0.85, prefix="p"):
        return {
            f"{prefix}{n:03}": self.near(self.person(), similarity, images) for n in range(count)
        }


def poor_photo(photos, like):
    """One more of a person's photos, which is far more like something else."""
    return unit(0.5 * unit(np.sum(photos, axis=0)) + 0.87 * like)


def table(identities, ethnicity=None):
    rows = [
        {"identity": name, "key": f"{name}/{n:03}", "embedding": vector.tolist()}
        | ({"ethnicity": ethnicity.get(name)} if ethnicity else {})
        for name, vectors in identities.items()
        for n, vector in enumerate(vectors)
    ]
    types = {"embedding": pl.List(pl.Float32)} | ({"ethnicity": pl.String} if ethnicity else {})
    return pl.DataFrame(rows, schema_overrides=types)


def write(path, identities, ethnicity=None):
    table(identities, ethnicity).write_parquet(path)
    return path


def statuses(run, of="images"):
    name = "key" if of == "images" else "identity"
    return dict(run.table(of).select(name, "status").collect().iter_rows())


def row(run, of, **where):
    return run.named(of).filter(**where).collect().row(0, named=True)


def assert_promises(run, pool, reference=None):
    """Promises 1 to 4 from the run's files, in float64, with none of the product's code."""
    settings = json.loads((run.path / "run.json").read_text())["settings"]
    manifest = pl.read_parquet(run.path / "manifest.parquet")
    images = pl.read_parquet(run.path / "images.parquet")
    vector = {
        f"{name}/{n:03}": each.astype(np.float64)
        for name, vectors in pool.items()
        for n, each in enumerate(vectors)
    }
    assert sorted(images["key"]) == sorted(vector)
    assert set(images.filter(status="selected")["key"]) == set(manifest["key"])
    assert manifest.height <= settings["budget"]
    assert manifest.group_by("identity").len()["len"].min() >= settings["min_images"]
    assert sorted(set(manifest["label"])) == list(range(manifest["identity"].n_unique()))
    kept = images.filter(pl.col("identity").is_in(manifest["identity"].implode()))
    if settings["balance"] == "none" and not settings["max_images"]:
        assert manifest.height == settings["budget"] or "over_budget" not in kept["status"]

    def centre(vectors):
        return np.sum(vectors, axis=0) / np.linalg.norm(np.sum(vectors, axis=0))

    assert not any(each["strays"] for each in run.record["references"]), "plant tighter people"
    real = np.array([centre(vectors) for vectors in (reference or {}).values()])
    for wanted in (["selected"], ["selected", "over_budget"]):
        keys = kept.filter(pl.col("status").is_in(wanted)).group_by("identity").agg("key")["key"]
        centres = np.array([centre([vector[key] for key in each]) for each in keys])
        assert np.triu(centres @ centres.T, 1).max() <= settings["identity_threshold"] + 1e-6
        if reference:
            assert (centres @ real.T).max() <= settings["overlap_threshold"] + 1e-6
    if reference:
        selected = np.array([vector[key] for key in manifest["key"]])
        assert (selected @ real.T).max() <= settings["overlap_threshold"] + 1e-6
        photos = np.concatenate(list(reference.values()))
        assert (selected @ photos.T).max() <= settings["copy_threshold"] + 1e-6
