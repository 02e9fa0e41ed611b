"""The clean step's verdicts and thresholds, as a published run has them."""

import numpy as np
import pytest

import curation
from benchmarks.twins import TWINS
from tests.planted import People, row, statuses

OLD = {"neighbour_threshold": 0.3, "near_copy_threshold": 1, "second_person_threshold": 0}


def test_near_copies_and_second_people_have_reasons_of_their_own(curate):
    people = People()
    photo, person = people.person(), people.person()
    copies = np.vstack([photo, people.near(photo, 0.985, 5)])
    look_alike = people.near(people.near(person, 0.35), 0.9, 5)
    pool = people.crowd(15) | {
        "copies": copies,
        "two": np.vstack([people.near(person, 0.9, 7), look_alike]),
    }
    run = curate(pool)
    copy = row(run, "images", key="copies/003")
    assert (copy["status"], copy["reason"]) == ("duplicate_image", "near_copy")
    assert (copy["matched_key"], copy["score"]) == ("copies/000", pytest.approx(0.985))
    assert row(run, "identities", identity="copies")["status"] == "too_few_images"
    reasons = run.images.filter(identity="two").sort("key").collect()["reason"].to_list()
    assert reasons == ["selected"] * 7 + ["second_person"] * 5
    assert curation.verify(run).ok

    before = statuses(curate(pool, **OLD))
    assert before["copies/003"] == "selected" and list(before.values()).count("outlier") < 3


def test_a_near_copy_of_a_real_person_is_reported_as_overlap(curate):
    people = People()
    real = people.crowd(5, prefix="real")
    photo = real["real000"][0]
    pool = people.crowd(12)
    pool["p000"] = np.vstack([pool["p000"], people.near(photo, 0.99, 4)])
    found = statuses(curate(pool, real))
    assert [found[f"p000/{n:03}"] for n in range(7, 12)] == ["selected"] + ["reference_overlap"] * 4


@pytest.fixture
def sources():
    def twin(name, count):
        vectors = TWINS[name].draw(count, 8, seed=count)[0]
        return {f"{name}{n}": own for n, own in enumerate(np.split(vectors, count))}

    return {"dc": twin("dcface", 80), "digi": twin("digiface", 60), "few": twin("vec2face", 3)}


def test_each_source_has_its_own_neighbour_threshold(curate_sources, sources):
    run = curate_sources("run", sources)
    recorded = {each["name"]: each["neighbour_threshold"] for each in run.record["sources"]}
    for name, twin in (("dc", TWINS["dcface"]), ("digi", TWINS["digiface"])):
        spread = twin.noise * (1 - twin.common)
        expected = pytest.approx(twin.common + 2.3 * spread, abs=0.015)
        assert recorded[name] == {"value": expected, "origin": "measured"}
    assert recorded["few"] == {"value": 0.3, "origin": "too few identities to measure"}
    outside = run.images.filter(source="dc", reason="outside_cluster").collect()
    assert outside["threshold"].unique().to_list() == [pytest.approx(recorded["dc"]["value"])]

    again = curate_sources("again", sources)
    assert again.images.collect().equals(run.images.collect())
    assert again.neighbour_thresholds == run.neighbour_thresholds
    given = curate_sources("given", sources, neighbour_threshold=0.25).record["sources"]
    assert [each["neighbour_threshold"] for each in given] == [{"value": 0.25, "origin": "set"}] * 3


def test_a_sweep_shows_the_measured_thresholds_as_this_run(curate_sources, sources, cli):
    run = curate_sources("run", sources)
    own, other = curation.sweep(run, ["neighbour"], [0.3])["kept"]["neighbour"]
    assert (own["threshold"], own["measured"]) == (None, run.neighbour_thresholds)
    assert own["clean"]["images"] > other["clean"]["images"]
    values = ", ".join(f"{value:g}" for value in run.neighbour_thresholds.values())
    assert f"{values} (this run)" in cli("sweep", run.path, "--vary", "neighbour", "--at", 0.3)[1]
