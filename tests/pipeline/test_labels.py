"""Labels and balance, through the whole pipeline."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

import curation
from curation import InputError
from tests.labels.race_weights import install_race_weights, race_matrix
from tests.planted import People, row, unit


def labelled(people, **counts):
    pool = {}
    for group, count in counts.items():
        pool |= people.crowd(count, prefix=group)
    return pool, {name: name[:-3] for name in pool if not name.startswith("unknown")}


def by_group(run, column):
    kept = run.manifest.group_by("ethnicity").agg(pl.col(column).n_unique())
    return dict(kept.collect().iter_rows())


def test_folder_labels_need_no_model(drawn, thin, tmp_path):
    run = curation.clean(drawn / "synthetic", tmp_path / "run", **thin)
    for identity in run.identities.collect().iter_rows(named=True):
        assert [identity["ethnicity"], identity["gender"]] == identity["identity"].lower().split(
            "/"
        )[:2]
        assert identity["ethnicity_origin"] == "supplied"
    assert run.record["labeller"] is None


def test_deepface_labels_the_average_of_the_central_images(drawn, thin, tmp_path, monkeypatch):
    install_race_weights(tmp_path / "home", monkeypatch)
    source = drawn / "reference"
    shutil.copytree(source / "000", tmp_path / "real" / "someone")
    (source / "000" / "0.jpg").unlink()
    run = curation.clean(source, tmp_path / "run", tmp_path / "real", **thin, quality="off")
    assert row(run, "identities", identity="000")["ethnicity"] is None

    identity = row(run, "identities", identity="007")
    keys = run.images.filter(identity="007").top_k(3, by="identity_similarity").collect()["key"]
    means = [
        np.asarray(Image.open(source / key))[..., ::-1].mean(axis=(0, 1)) / 255 for key in keys
    ]
    each = np.exp(np.array(means) @ race_matrix())
    expected = (each / each.sum(axis=1, keepdims=True)).mean(axis=0)
    assert list(json.loads(identity["ethnicity_probabilities"]).values()) == pytest.approx(
        expected, abs=0.01
    )
    groups = {
        "asian": expected[0],
        "indian": expected[1],
        "black": expected[2],
        "white": expected[3:].sum(),
    }
    assert identity["ethnicity"] == max(groups, key=groups.get)
    assert identity["ethnicity_origin"].startswith("model:deepface")

    unsure = curation.clean(source, tmp_path / "run", **thin, label_confidence=1)
    assert unsure.manifest.collect()["ethnicity"].is_null().all()


def test_a_missing_labeller_stops_the_run_before_any_embedding(drawn, thin, tmp_path, monkeypatch):
    install_race_weights(tmp_path / "home", monkeypatch).write_bytes(b"cut off")
    with pytest.raises(InputError, match="--labeller none"):
        curation.clean(drawn / "reference", tmp_path / "run", **thin)
    assert not list(thin["cache"].rglob("*.shard"))


def test_finer_labels_fold_and_a_labels_file_overrides(curate, tmp_path):
    pool = People().crowd(3)
    own = {"p000": "East Asian", "p001": "Latino_Hispanic", "p002": "Black"}
    (tmp_path / "labels.csv").write_text("Identity;Race\np002;Indian\n")
    run = curate(
        pool, ethnicity=own, labels=tmp_path / "labels.csv", fold={"latino hispanic": "other"}
    )
    assert run.identities.collect()["ethnicity"].to_list() == ["asian", "other", "indian"]


def test_labels_whose_leading_zeros_a_spreadsheet_dropped_are_refused(curate, tmp_path):
    pool = People().crowd(2, prefix="") | People(1).crowd(1, prefix="1")
    (tmp_path / "labels.csv").write_text("identity,ethnicity\n0,asian\n1,black\n1000,white\n")
    with pytest.raises(InputError, match="leading zeros"):
        curate(pool, labels=tmp_path / "labels.csv")


def test_balancing_identities_evens_them_and_says_what_to_generate(curate):
    pool, labels = labelled(People(), white=12, asian=6, black=5, indian=3, other=2, unknown=2)
    pool["indian003"], labels["indian003"] = pool["indian000"][:2], "indian"
    run = curate(pool, ethnicity=labels, balance="identities", budget=192)
    assert by_group(run, "identity") == dict.fromkeys(["asian", "black", "indian", "white"], 3)
    short = row(run, "shortfall", group="indian")
    assert (
        short["identities_short"],
        short["identity_yield"],
        short["identities_to_generate"],
    ) == (3, 0.75, 4)
    assert "4 clean identities are unlabelled or in no balanced group" in " ".join(
        run.record["notes"]
    )
    assert curation.verify(run).ok


def test_balancing_images_keeps_identities_and_evens_images(curate):
    pool, labels = labelled(People(), white=10, asian=6, black=5, indian=4)
    run = curate(pool, ethnicity=labels, balance="images", budget=128)
    assert set(by_group(run, "key").values()) == {32}
    assert by_group(run, "identity") == {"white": 10, "asian": 6, "black": 5, "indian": 4}
    assert curation.verify(run).ok


def test_a_conflict_goes_to_the_scarce_group(curate):
    people = People()
    pool, labels = labelled(people, white=6, asian=2)
    pool["asian002"] = people.near(unit(pool["white000"].sum(axis=0)), 0.9, 3)
    labels["asian002"] = "asian"
    assert by_group(curate(pool, ethnicity=labels), "identity") == {"white": 6, "asian": 2}
    run = curate(pool, ethnicity=labels, balance="identities", shares={"white": 0.5, "asian": 0.5})
    assert by_group(run, "identity") == {"white": 3, "asian": 3}
