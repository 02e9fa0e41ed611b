import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

import curation
from curation import api, validation_sets
from curation.arrays import unit
from curation.cli import main
from curation.config.catalog import DEMO_SETTINGS
from curation.config.settings import EmbedSettings
from curation.drawn import inputs
from curation.errors import InputError
from curation.evaluation.evaluate import accuracy, evaluate
from curation.models.loading.checkpoint import load_network

DRAWN = EmbedSettings(model=str(inputs.MODEL), align="never", precision="fp32")
FLAGS = ["--model", DRAWN.model, "--align", "never"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return api.demo(tmp_path_factory.mktemp("evaluate") / "run", holdout=12)


@pytest.fixture(scope="module")
def sets(run):
    return Path(validation_sets(run, run.path.parent / "sets", pairs=100)["path"])


@pytest.fixture
def people(run):
    """20 people of 5 images."""
    return Path(run.references[0].path)


def listed(tmp_path, people=range(19)):
    rows = [(f"{n:03}/0.jpg", f"{n + step:03}/1.jpg", 1 - step) for step in (0, 1) for n in people]
    pl.DataFrame(rows, ["first", "second", "same"], orient="row").write_csv(tmp_path / "pairs.csv")
    return tmp_path / "pairs.csv"


def test_a_comparison_list_gets_the_scores_of_mirrored_embeddings(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("list.txt").write_text("000/0.jpg;000/1.jpg\n000/0.jpg;001/1.jpg\n")
    assert main(["evaluate", "--pairs", "list.txt", "--images", str(people), *FLAGS]) == 0
    network = load_network(inputs.MODEL)
    pixels = torch.tensor(
        np.array([Image.open(people / f"{n}.jpg") for n in ("000/0", "000/1", "001/1")])
    )
    with torch.no_grad():
        vectors = unit(
            sum(unit(network(network.scale(p)).numpy()) for p in (pixels, pixels.flip(2)))
        )
    scores, decisions = np.loadtxt("list.scores.txt", delimiter=",").T
    assert scores == pytest.approx((1 + vectors[1:] @ vectors[0]) / 2, abs=1e-4)
    assert decisions.tolist() == [1, 0]


def test_planted_errors_show_in_their_own_group(people, tmp_path, capsys):
    table = pl.read_csv(listed(tmp_path, range(10)))
    wrong = table.with_columns(same=pl.Series([0, *table["same"][1:-1], 1]))
    groups = pl.concat(
        [table.with_columns(group=pl.lit("A")), wrong.with_columns(group=pl.lit("B"))]
    )
    groups.write_csv(tmp_path / "pairs.csv")
    flags = ["--pairs", tmp_path / "pairs.csv", "--images", people, "--det", tmp_path / "det.svg"]
    assert (
        main(
            [
                "evaluate",
                *map(str, flags),
                "--baseline",
                "99",
                "--threshold",
                "0.5",
                "--json",
                *FLAGS,
            ]
        )
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    a, b = result["groups"]["A"], result["groups"]["B"]
    assert (a["accuracy_at_threshold"], b["accuracy_at_threshold"]) == (1, 0.9)
    assert a["eer"] == 0 < b["eer"]
    assert result["avg"] == pytest.approx((a["accuracy"] + b["accuracy"]) / 2)
    assert result["sd"] == pytest.approx((a["accuracy"] - b["accuracy"]) / 2)
    assert result["gap"] == pytest.approx(0.99 / result["avg"] - 1)
    assert (tmp_path / "det.svg").read_text().count("<polyline") == 3


def test_an_lfw_list_finds_its_images_in_an_archive(people, tmp_path):
    for name, number in (("Al", "000"), ("Bo_B", "001")):
        (tmp_path / "lfw" / name).mkdir(parents=True)
        for n in (1, 2):
            Image.open(people / f"{number}/{n}.jpg").save(
                tmp_path / f"lfw/{name}/{name}_000{n}.png"
            )
    (tmp_path / "pairs.txt").write_text(
        "1\t2\nAl\t1\t2\nBo_B\t1\t2\nAl\t1\tBo_B\t2\nBo_B\t1\tAl\t2\n"
    )
    archive = shutil.make_archive(tmp_path / "lfw", "zip", tmp_path / "lfw")
    result = evaluate(tmp_path / "pairs.txt", archive, DRAWN)
    assert (result["mated"], result["images"], result["eer"]) == (2, 4, 0)


def test_missing_images_are_reported_by_line_before_a_model_is_loaded(people, tmp_path, capsys):
    pairs = listed(tmp_path, range(20))
    assert main(["evaluate", "--pairs", str(pairs), "--images", str(people)]) == 2
    assert "line 41: 020/1.jpg" in capsys.readouterr().err


def test_an_unreadable_image_fails_to_enrol_and_keeps_the_other_scores(people, tmp_path):
    pairs, copy = listed(tmp_path), shutil.copytree(people, tmp_path / "people")
    evaluate(pairs, copy, DRAWN, scores=tmp_path / "before", threshold=0.5)
    (copy / "000/1.jpg").write_bytes(b"")
    result = evaluate(pairs, copy, DRAWN, scores=tmp_path / "after", threshold=0.5)
    assert result["failure_to_enrol"] == 1 / 39
    assert result["accuracy_at_threshold"] == 37 / 38
    before, after = ((tmp_path / name).read_text().split() for name in ("before", "after"))
    assert after == ["0.000000,0", *before[1:]]


def test_a_baseline_file_must_be_of_the_same_pairs(people, tmp_path):
    (tmp_path / "real.json").write_text(json.dumps(evaluate(listed(tmp_path), people, DRAWN)))
    assert evaluate(listed(tmp_path), people, DRAWN, baseline=tmp_path / "real.json")["gap"] == 0
    with pytest.raises(InputError, match="other pairs"):
        evaluate(listed(tmp_path, range(5)), people, DRAWN, baseline=tmp_path / "real.json")


def test_pairs_of_one_kind_cannot_choose_between_models(people, tmp_path):
    pl.read_csv(listed(tmp_path)).filter(same=1).write_csv(tmp_path / "mated.csv")
    with pytest.raises(InputError, match="gives no accuracy"):
        accuracy(tmp_path / "mated.csv", people, DRAWN)


def test_validation_pairs_are_distinct_true_and_held_out(run, sets):
    held = run.images.filter(status="held_out").collect()
    identity = dict(held.select("content_hash", "identity").iter_rows())
    assert not set(identity.values()) & set(run.manifest.collect()["identity"])
    for name in ("plain", "barred", "masked"):
        table = pl.read_csv(sets / f"{name}.csv")
        pairs = [(Path(a).stem, Path(b).stem) for a, b in table.select("first", "second").rows()]
        assert len({frozenset(pair) for pair in pairs if len(set(pair)) == 2}) == 200
        assert [identity[a] == identity[b] for a, b in pairs] == [True, False] * 100
        assert all(identity[a].split("/")[0] == identity[b].split("/")[0] for a, b in pairs)
        images, same = pickle.loads((sets / f"{name}.bin").read_bytes())
        assert same == table["same"].to_list() == [True, False] * 100
        files = table.select("first", "second").to_numpy().ravel()
        assert images == [(sets / file).read_bytes() for file in files]


def test_occlusion_makes_the_same_pairs_harder_by_either_route(sets):
    plain = evaluate(sets / "plain.csv", None, DRAWN, occlude=["mask_sunglasses"])
    masked = evaluate(sets / "masked.csv", None, DRAWN)
    packed = evaluate(sets / "masked.bin", None, EmbedSettings(model=DRAWN.model, precision="fp32"))
    assert plain["eer"] == plain["occlusions"]["none"]["eer"] < masked["eer"] == packed["eer"]
    assert plain["occlusions"]["mask_sunglasses"]["eer"] == masked["eer"]
    assert sum(band["pairs"] for band in masked["coverages"].values()) == 200


def test_the_sets_are_repeatable_and_replace_only_their_own_kind(run, sets, tmp_path):
    for _ in range(2):
        assert (
            main(["validation", str(run.path), "--out", str(tmp_path / "v"), "--pairs", "100"]) == 0
        )
    assert (tmp_path / "v/barred.bin").read_bytes() == (sets / "barred.bin").read_bytes()
    with pytest.raises(InputError, match="left alone"):
        validation_sets(run, run.path, pairs=10)


def test_too_few_held_out_images_get_the_number_that_would_do(run, tmp_path):
    sizes = run.images.filter(status="held_out").group_by("identity").len().collect()["len"]
    with pytest.raises(
        InputError, match=f"--holdout, or pass --pairs {(sizes * (sizes - 1)).sum() // 2}"
    ):
        validation_sets(run, tmp_path / "sets")
    none = curation.clean(
        run.sources[0].path, tmp_path / "run", **DEMO_SETTINGS | {"model": DRAWN.model}
    )
    with pytest.raises(InputError, match="has no held-out identities"):
        validation_sets(none, tmp_path / "sets")


def test_real_photos_are_aligned_and_a_faceless_one_fails_to_enrol(orl, sface, yunet, tmp_path):
    Image.new("L", (92, 112), 128).save(tmp_path / "blank.png")
    lines = [f"s{n}/1.pgm s{n + step}/2.pgm {1 - step}" for n in range(1, 11) for step in (0, 1)]
    (tmp_path / "pairs.txt").write_text("\n".join([*lines, f"s1/1.pgm {tmp_path}/blank.png 0"]))
    settings = EmbedSettings(model=str(sface), detector=str(yunet))
    result = evaluate(tmp_path / "pairs.txt", orl, settings, occlude=["mask_sunglasses"])
    assert result["occlusions"]["mask_sunglasses"]["failed_images"] > 1
    assert (result["failed_images"], result["eer"], result["align"]) == (1, 0, "always")


def test_the_test_model_on_lfw(shared, sface, tmp_path):
    pl.read_csv(shared / "faces/lfw_pairs.csv").gather_every(20).write_csv(tmp_path / "pairs.csv")
    settings = EmbedSettings(model=str(sface), align="never")
    assert accuracy(tmp_path / "pairs.csv", shared / "faces/lfw_aligned", settings) > 0.97
    packed = evaluate(shared / "formats/small_lfw.bin", None, EmbedSettings(model=str(sface)))
    assert (packed["accuracy"], packed["folds"], packed["eer"]) == (1, 0, None)
