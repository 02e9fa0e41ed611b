"""The whole pipeline with a real-trained model, on photographs with planted faults."""

import shutil

import numpy as np
import polars as pl
import pytest

import curation
from tests.planted import statuses


@pytest.fixture(scope="module")
def real(sface, yunet, tmp_path_factory):
    cache = tmp_path_factory.mktemp("real")
    return {"model": str(sface), "detector": str(yunet), "cache": cache}


def place(root, identity, photos):
    (root / identity).mkdir(parents=True, exist_ok=True)
    for photo in photos:
        shutil.copy(photo, root / identity / f"{photo.parent.name}-{photo.name}")


def test_unaligned_photos_with_planted_faults(orl, real, tmp_path):
    photos = {n: sorted((orl / f"s{n}").glob("*.pgm")) for n in range(1, 21)}
    pool, reference = tmp_path / "pool", tmp_path / "reference"
    for n in range(1, 14):
        place(pool, f"s{n}", photos[n])
    place(pool, "s1", photos[20][:1])
    place(pool, "half", photos[14][:4])
    place(pool, "other half", photos[14][4:])
    place(pool, "leaked", photos[15][:5])
    place(reference, "real-15", photos[15][5:])
    place(reference, "real-16", photos[16])
    (pool / "s2" / "blank.pgm").write_bytes(b"P5 92 112 255\n" + bytes([128]) * 92 * 112)
    (pool / "s2" / "cut.pgm").write_bytes(photos[2][0].read_bytes()[:5000])

    run = curation.clean(pool, tmp_path / "run", reference, labeller="none", budget=70, **real)
    dropped = {k: v for k, v in statuses(run, "identities").items() if v != "selected"}
    assert dropped == {"half": "duplicate_identity", "leaked": "reference_overlap"}
    images = statuses(run)
    assert [key for key, status in images.items() if status == "outlier"] == ["s1/s20-1.pgm"]
    assert (images["s2/blank.pgm"], images["s2/cut.pgm"]) == ("no_face", "unreadable")
    assert (
        run.identities.filter(status="selected").collect()["selected_images"].to_list() == [5] * 14
    )
    assert curation.verify(run).ok
    assert (
        b"real-1"
        not in (run.path / "report.html").read_bytes() + (run.path / "run.json").read_bytes()
    )


def test_the_synthetic_sample_against_lfw(shared, real, tmp_path):
    faces = shared / "faces"
    run = curation.clean(
        faces / "synthetic", tmp_path / "run", faces / "lfw_aligned", labeller="none", **real
    )
    assert run.record["counts"]["identities"]["selected"] >= 20
    assert curation.verify(run).ok


@pytest.fixture(scope="module")
def lfw(shared, real, tmp_path_factory):
    path = tmp_path_factory.mktemp("lfw") / "lfw.parquet"
    curation.embed(shared / "faces" / "lfw_aligned", path, **real)
    return pl.read_parquet(path).with_columns(size=pl.len().over("identity")).sort("key")


def curate_table(pool, folder, reference=None, **settings):
    pool.write_parquet(folder / "pool.parquet")
    if reference is not None:
        reference.write_parquet(folder / "real.parquet")
    references = [] if reference is None else [folder / "real.parquet"]
    return curation.clean(folder / "pool.parquet", folder / "run", references, **settings)


@pytest.mark.parametrize("cleaner", ["dbscan", "hdbscan"])
def test_lfw_intruders_go_and_true_images_stay(lfw, tmp_path, cleaner):
    people = lfw.filter(pl.col("size") >= 5)
    names = people["identity"].unique().sort()
    caught = planted = lost = 0
    for seed in range(5):
        intruders = lfw.filter(size=1).sample(len(names), seed=seed).with_columns(identity=names)
        run = curate_table(pl.concat([people, intruders]), tmp_path, cleaner=cleaner)
        gone = run.images.filter(pl.col("status").is_in(["outlier", "low_quality"])).collect()[
            "key"
        ]
        planted += intruders.height
        caught += len(set(gone) & set(intruders["key"]))
        lost += len(set(gone) & set(people["key"]))
    assert caught >= 0.99 * planted
    assert lost <= 0.005 * 5 * people.height


def test_lfw_people_split_in_two_end_as_one(lfw, tmp_path):
    people = lfw.filter(pl.col("size") >= 6)
    half = pl.int_range(pl.len()).over("identity") % 2
    run = curate_table(people.with_columns(identity=pl.format("{}-{}", "identity", half)), tmp_path)
    kept = run.identities.filter(status="selected").collect()["identity"].str.head(-2)
    assert not kept.is_duplicated().any()
    # LFW has a few people under two numbers, who rightly end as one too.
    assert len(kept) >= people["identity"].n_unique() - 2


def test_no_lfw_person_who_is_in_the_reference_is_selected(lfw, tmp_path):
    people = lfw.filter(pl.col("size") >= 5)
    leaked = np.random.default_rng(0).choice(people["identity"].unique().sort(), 100, replace=False)
    real = pl.col("identity").is_in(leaked) & (pl.int_range(pl.len()).over("identity") % 3 == 0)
    run = curate_table(people.filter(~real), tmp_path, people.filter(real))
    kept = set(run.manifest.collect()["identity"])
    assert kept.isdisjoint(leaked)
    assert len(kept) >= people["identity"].n_unique() - 100 - 5
