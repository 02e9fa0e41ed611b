import json

import numpy as np
import polars as pl
import pytest

from curation import probe
from curation.arrays import unit
from curation.cli import main
from curation.errors import InputError
from curation.labels import open_labellers
from curation.labels.fitting import fit_probe
from curation.labels.groups import decide
from curation.sources import write_table

LABELS = np.array(["east asian", "black", "indian", "white", "latino hispanic"])
GROUPS = np.array(["asian", "black", "indian", "white", "white"])


def open_labeller(name, **settings):
    return open_labellers(name, ["ethnicity"], **settings)["ethnicity"]


def people(count, seed=0, signal=5.0, classes=5):
    """Vectors in which the class is a step along one axis."""
    kind = np.arange(count) % classes
    noise = np.random.default_rng(seed).normal(size=(count, 32))
    return unit(noise + signal * np.eye(32)[kind] + 1), kind


def table(path, vectors, labels, model="abc"):
    names = [f"{row:03}" for row in range(len(vectors))]
    items = pl.DataFrame(
        {"identity": names, "key": [f"{n}.jpg" for n in names], "ethnicity": labels}
    )
    write_table(path, items, vectors, {"model": "planted", "model_fingerprint": model})
    return path


@pytest.fixture
def labelled(tmp_path):
    vectors, kind = people(100)
    return table(tmp_path / "set.parquet", vectors, LABELS[kind])


@pytest.mark.parametrize("classes", [2, 5])
def test_a_probe_recovers_planted_groups_in_new_people(classes):
    vectors, kind = people(150, classes=classes)
    fitted = fit_probe(vectors, LABELS[kind], np.arange(150), {})
    assert fitted.balanced_accuracy > 0.95 and fitted.confusion.sum() == 150
    fresh, kind = people(200, seed=1, classes=classes)
    probabilities = fitted.probe.probabilities(fresh)
    assert np.allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    answers = decide(probabilities, fitted.probe.classes, {}, 0)["value"].to_numpy()
    assert (answers == GROUPS[kind]).mean() > 0.95


def test_a_person_is_never_on_both_sides_of_a_fold():
    vectors, kind = people(40, signal=0, classes=4)
    person = np.repeat(np.arange(40), 5)
    assert fit_probe(vectors[person], LABELS[kind][person], person, {}).balanced_accuracy < 0.5


def test_too_few_people_or_groups_are_refused():
    vectors, kind = people(22)
    with pytest.raises(InputError, match="Only 4 people are labelled 'indian'"):
        fit_probe(vectors, LABELS[kind], np.arange(22), {})
    with pytest.raises(InputError, match="two groups"):
        fit_probe(vectors, LABELS[3 + kind % 2], np.arange(22), {})


def test_the_command_saves_a_probe_tied_to_its_embedder(labelled, tmp_path, capsys, caplog):
    out = tmp_path / "probe.json"
    fold = ["--fold.latino_hispanic", "other"]
    assert main(["probe", str(labelled), "--out", str(out), "--json", *fold]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["groups"] == ["asian", "black", "indian", "white", "other"]
    assert np.sum(result["confusion"]) == result["images"] == 100
    assert json.loads(out.read_text())["embedder_fingerprint"] == "abc"

    labeller = open_labeller(str(out), device="cpu", model_fingerprint="abc")
    assert labeller.reads == "embeddings" and sorted(labeller.classes) == sorted(LABELS)
    with pytest.raises(InputError, match="fitted on planted"):
        open_labeller(str(out), device="cpu", model_fingerprint="another")
    unnamed = open_labeller(str(out), device="cpu", model_fingerprint=None)
    assert "name no model" in caplog.text
    with pytest.raises(InputError, match="32 values"):
        unnamed.probabilities(np.ones((1, 8), np.float32))


@pytest.mark.parametrize("line", ["train\\{:03}.jpg", "{:03}"])
def test_a_labels_file_overrides_the_sources_own(labelled, tmp_path, line):
    header = "file" if "jpg" in line else "identity"
    rows = [f"{line.format(row)},{'Caucasian' if row % 5 else 'African'}" for row in range(60)]
    (tmp_path / "labels.csv").write_text("\n".join([f"{header},race", *rows]))
    result = probe(labelled, tmp_path / "probe.json", tmp_path / "labels.csv")
    assert (result["classes"], result["images"]) == (["african", "caucasian"], 60)
    assert result["balanced_accuracy"] > 0.9


def test_wrong_inputs_are_named_and_nothing_is_overwritten(labelled, tmp_path):
    labels, out = tmp_path / "labels.csv", tmp_path / "probe.json"
    for row, message in (("0.jpg,white", "'0.jpg'.*'000.jpg'"), ("000.jpg,elf", "'elf'.*fold")):
        labels.write_text(f"file,race\n{row}\n")
        with pytest.raises(InputError, match=message):
            probe(labelled, out, labels)
    with pytest.raises(InputError, match="is not a probe"):
        probe(labelled, labels)
    bare = table(tmp_path / "bare.parquet", people(9)[0], pl.Series([None] * 9, dtype=pl.String))
    with pytest.raises(InputError, match="--labels FILE"):
        probe(bare, out)
    assert not out.exists()


@pytest.mark.parametrize(
    "text", ["", "\x80\x04K\x01.", '{"classes": ["a", "b"], "bias": [0], "weights": [[1], [2]]}']
)
def test_a_file_that_is_no_probe_is_refused(tmp_path, text):
    (tmp_path / "probe.json").write_text(text)
    with pytest.raises(InputError, match="curate probe"):
        open_labeller(str(tmp_path / "probe.json"), device="cpu", model_fingerprint="abc")


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'deepface'"):
        open_labeller("DeepFace", device="cpu", model_fingerprint=None)


def test_fairface_as_it_is(shared, sface, yunet, tmp_path):
    faces = shared / "faces"
    settings = {"model": str(sface), "detector": str(yunet), "precision": "fp32", "cache": tmp_path}
    result = probe(
        faces / "fairface",
        tmp_path / "p.json",
        faces / "fairface_labels.csv",
        column=["race", "gender", "age"],
        **settings,
    )
    assert len(result["classes"]) == 7 and result["images"] > 910
    scores = [each["balanced_accuracy"] for each in result["columns"].values()]
    assert (np.array(scores) > [0.62, 0.75, 0.34]).all()
