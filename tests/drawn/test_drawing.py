import json

import numpy as np
import polars as pl
import pytest
import torch

from curation.arrays import unit
from curation.drawn import inputs, score
from curation.drawn.drawing import draw
from curation.drawn.people import Person, Scene
from curation.images.survey import skin_tint
from curation.images.template import TEMPLATE
from curation.models.loading.checkpoint import load_network


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "inputs"
    inputs.draw_inputs(folder)
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_inputs_are_the_same_every_time(drawn, tmp_path):
    inputs.draw_inputs(tmp_path)
    assert len(contents(drawn)) > 500
    assert contents(tmp_path) == contents(drawn)


def test_faces_sit_on_the_template_and_have_natural_skin():
    plain = Scene.of(np.random.default_rng(0), variety=0)
    faces = [draw(Person.of(7, number), plain) for number in range(30)]
    for x, y in TEMPLATE[:2].round().astype(int):
        assert np.median([face[y, x].max() for face in faces]) < 60, "a pupil is on each eye point"
    assert skin_tint(faces) == "red"


def test_the_model_is_small_and_tells_a_hundred_unseen_people_apart():
    assert inputs.MODEL.stat().st_size <= 3_000_000
    rng, network = np.random.default_rng(0), load_network(inputs.MODEL)
    people = [Person.of(8, number) for number in range(100)]
    pixels = np.array([draw(person, Scene.of(rng)) for person in people * 2])
    with torch.no_grad():
        first, second = unit(network(network.scale(torch.tensor(pixels))).numpy()).reshape(
            2, 100, -1
        )
    similarity = first @ second.T
    assert similarity.diagonal().min() > 0.5
    assert (similarity[~np.eye(100, dtype=bool)] > 0.5).mean() < 0.001


def test_the_score_counts_misses_and_false_alarms(drawn):
    planted = json.loads((drawn / "planted.json").read_text())
    outliers = [*planted["intruders"][:5], "innocent/0.jpg"]
    both_twins = planted["duplicate_identities"][0]
    run = drawn.parent
    pl.DataFrame({"key": outliers, "status": "outlier"}).write_parquet(run / "images.parquet")
    identities = pl.DataFrame({"identity": both_twins, "status": "duplicate_identity"})
    identities.write_parquet(run / "identities.parquet")
    result = score.compare(run)
    assert result["intruders"] == {"planted": 12, "found": 5, "false_alarms": 1}
    assert result["duplicate_identities"] == {"planted": 4, "found": 1, "false_alarms": 1}
    assert result["overlapping_identities"] == {"planted": 3, "found": 0, "false_alarms": 0}
    assert "demonstration" in score.lines(result)[-1]
