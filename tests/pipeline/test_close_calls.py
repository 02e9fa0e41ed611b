"""Reduced precision gives float32's verdicts on overlap and separation."""

import numpy as np
import polars as pl
import pytest

import curation
from curation.drawn.inputs import MODEL
from curation.pipeline import close_calls
from curation.pipeline.pool import Pool
from curation.runs.summary import summarise
from curation.sources import write_table
from curation.store.embedding_cache import EmbeddingCache
from curation.store.shards import read_shard
from tests.decisions.oracle import write_decisions
from tests.planted import People, statuses, table, unit

REDUCED = {"precision": "int8", "error_p99": 0.015, "margin": 0.05}
JUDGED = pl.col("status").is_in(["reference_overlap", "duplicate_identity"])


@pytest.fixture(scope="module")
def clean(drawn_once, tmp_path_factory):
    folder = tmp_path_factory.mktemp("close")

    def run(cache, **settings):
        settings |= {"model": str(MODEL), "align": "never", "quality": "off"}
        source, reference = drawn_once / "synthetic", drawn_once / "reference"
        return curation.clean(
            source, folder / cache, reference, cache=folder / f"{cache} store", **settings
        )

    return run


def blur(exact, into, seed):
    """Copy a run's store with noise on every vector, as reduced precision leaves it."""
    rng = np.random.default_rng(seed)
    for shard in exact.settings.cache_folder.rglob("*.shard"):
        batch = read_shard(shard, slice(None))
        batch.vectors[:] = unit(batch.vectors + 0.1 * unit(rng.normal(size=batch.vectors.shape)))
        model, preparation = shard.parts[-4:-2]
        cache = EmbeddingCache(into, model, preparation, batch.vectors.shape[1])
        cache.write([batch], {"name": "thin"}, REDUCED)


@pytest.mark.parametrize("seed", range(3))
def test_close_calls_are_decided_in_float32(clean, seed):
    thresholds = {"identity_threshold": 0.34 + seed / 50, "overlap_threshold": 0.3 + seed / 50}
    exact = clean("exact", **thresholds)
    blur(exact, exact.path.with_name(f"reduced{seed} store"), seed)
    run = clean(f"reduced{seed}", **thresholds)
    for name, key in (("identities", "identity"), ("images", "key")):
        judged = [
            each.table(name).filter(JUDGED).select(key, "status", "threshold")
            for each in (exact, run)
        ]
        assert judged[0].collect().height > 7 and judged[0].collect().equals(judged[1].collect())
    [source] = run.record["sources"]
    assert source["newly_embedded"] == 0 < source["close_calls"] < source["images"]
    assert curation.verify(run, precision="fp32", cache=exact.settings.cache).ok
    if seed == 0:  # Nor does a store that lacks the close calls make it fail.
        blur(exact, other := exact.path.with_name("other store"), 9)
        assert curation.verify(run, cache=other).ok
    assert clean(f"reduced{seed}", **thresholds).record["sources"][0]["close_calls"] == 0


def test_a_reduced_table_keeps_the_safe_side_for_overlap_alone(tmp_path):
    people = People(width=512)
    real, pool = people.crowd(6, similarity=0.99), people.crowd(6, similarity=0.99)
    for name, of in (("near real", real), ("near p000", pool)):
        pool[name] = people.near(people.near(unit(of["p000"].sum(axis=0)), 0.48), 0.999, 4)
    for name, identities in (("pool", pool), ("real", real)):
        vectors = np.concatenate(list(identities.values()))
        rows = table(identities).drop("embedding")
        write_table(tmp_path / f"{name}.parquet", rows, vectors, {"runtimes": [REDUCED]})
    run = curation.clean(tmp_path / "pool.parquet", tmp_path / "run", tmp_path / "real.parquet")
    dropped = {k: v for k, v in statuses(run, "identities").items() if v != "selected"}
    assert dropped == {"near real": "reference_overlap"}
    assert "That cost 1 identity and 4 images" in summarise(run)


@pytest.mark.parametrize("whole", [True, False])
def test_the_second_real_person_of_a_waiver_is_a_close_call(curate, tmp_path, monkeypatch, whole):
    people, marked = People(width=512), set()
    first, second, own = np.linalg.qr(people.rng.normal(size=(512, 3)))[0].T
    real = people.crowd(3, prefix="real")
    real |= {"first": people.near(first, 0.999, 4), "second": people.near(second, 0.999, 4)}
    face, pool = unit(0.62 * first + 0.48 * second + 0.62 * own), people.crowd(3)
    pool["waived"] = people.near(face if whole else own, 0.99, 5)
    pool["waived"][0] = face
    cells = {"note": "A look-alike"} | ({} if whole else {"key": "waived/000"})

    def note_down(pool, images):
        marked.update(pool.names(np.flatnonzero(images))["identity"])
        return []

    # A table cannot be embedded again, so only see what would be.
    monkeypatch.setattr(Pool, "closeness", 0.04)
    monkeypatch.setattr(close_calls, "reduced_items", note_down)
    decisions = write_decisions(tmp_path / "decisions.csv", [("waived", "keep", cells)])
    run = curate(pool, real, decisions=decisions, near_copy_threshold=1)
    assert statuses(run)["waived/000"] == "selected"
    assert marked == {"waived", "first", "second"}
