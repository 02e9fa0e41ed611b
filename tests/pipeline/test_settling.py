"""Sampling moves centres and the copy check removes images. The promises must survive both."""

import numpy as np
import pytest

import curation
from tests.planted import People, assert_promises, poor_photo, row, statuses, unit


def leaning(people, person, towards, leans):
    """Images of one person, each pulled some way towards a direction."""
    return np.array([people.near(unit(person + lean * towards), 0.97) for lean in leans])


@pytest.mark.parametrize("seed", range(30))
def test_promises_hold_in_a_crowd(curate, seed):
    people = People(seed, width=16)
    rng = people.rng
    pool = {
        f"p{n}": people.near(people.person(), 0.75, int(rng.integers(2, 14))) for n in range(90)
    }
    real = people.crowd(3, images=int(rng.integers(2, 12)), similarity=0.85, prefix="real")
    settings = {"budget": int(rng.integers(20, 120)), "min_images": int(rng.integers(1, 4))}
    run = curate(pool, real, stranger_cut=0.2, copy_threshold=0.6, **settings)
    assert_promises(run, pool, real)
    assert curation.verify(run).ok

    identities = run.identities.collect()
    standing = identities.filter(identities["status"].is_in(["selected", "over_budget"]))
    evicted = identities.filter(reason="centre_near_identity")
    assert set(evicted["matched_identity"]) <= set(standing["identity"])
    assert (evicted["score"] > 0.5).all()


def test_other_images_are_chosen_before_an_identity_is_dropped(curate):
    people = People(width=512)
    towards, first, second = people.person(), people.person(), people.person()
    # The most varied image of each is the one that leans towards the other's.
    pool = {
        name: leaning(people, person, towards, [0, 0, 0, 0, 0, 1.6])
        for name, person in (("a", first), ("b", second))
    }
    assert pool["a"][5] @ pool["b"][5] > 0.5
    run = curate(pool, budget=2, min_images=1, choose_images="farthest")
    assert set(statuses(run, "identities").values()) == {"selected"}
    assert_promises(run, pool)


@pytest.mark.parametrize("way_out", [False, True])
def test_an_identity_goes_only_if_every_choice_is_too_near_another(curate, way_out):
    people = People(width=512)
    person, *neighbours = (people.person() for _ in range(5))
    pool = {f"n{n}": people.near(each, 0.87, 6) for n, each in enumerate(neighbours)}
    # Each image leans towards another neighbour, so the centre of them all is near none.
    pool["torn"] = unit(person + np.array(neighbours))
    if way_out:
        pool["torn"] = np.vstack([pool["torn"], people.near(person, 0.8)])
    run = curate(pool, budget=5, min_images=1, neighbour_threshold=0.3)
    assert_promises(run, pool)
    torn = row(run, "identities", identity="torn")
    if way_out:
        assert set(statuses(run, "identities").values()) == {"selected"}
        assert statuses(run)["torn/004"] == "selected"
    else:
        assert (torn["status"], torn["reason"]) == ("duplicate_identity", "selection_near_identity")
        assert torn["score"] > 0.5 and torn["matched_identity"] in set(pool) - {"torn"}
        assert run.manifest.collect().height == 5


@pytest.mark.parametrize("way_out", [False, True])
def test_an_identity_goes_only_if_every_choice_is_too_near_a_real_person(curate, way_out):
    people = People(width=512)
    axes = np.eye(512, dtype=np.float32)
    person, faces, own = axes[0], axes[1:4], axes[4:8]
    # Any two of the three images share a real face, which neither is too near alone.
    images = unit(0.45 * person + 0.48 * (faces.sum(axis=0) - faces) + 0.58 * own[:3])
    if way_out:
        images = np.vstack([images, unit(person + 0.3 * own[3])])
    pool = {"torn": images, "other": people.near(people.person(), 0.85, 4)}
    real = {f"real{n}": face[None] for n, face in enumerate(faces)}
    run = curate(pool, real, min_images=2, max_images=2, neighbour_threshold=0.3)
    assert_promises(run, pool, real)
    torn = row(run, "identities", identity="torn")
    if way_out:
        assert torn["status"] == statuses(run)["torn/003"] == "selected"
    else:
        assert (torn["status"], torn["reason"]) == ("reference_overlap", "selection_near_reference")
        assert torn["score"] == pytest.approx(0.567, abs=0.002)


def test_each_rule_takes_its_own_images(curate):
    people = People(width=512)
    person = people.person()
    pool = {"a": np.array([people.near(person, each) for each in np.linspace(0.55, 0.9, 20)])}

    def chosen(**rule):
        keys = curate(pool, budget=3, neighbour_threshold=0.2, **rule).manifest.collect()["key"]
        return sorted(int(key[2:]) for key in keys)

    assert chosen(choose_images="farthest")[-1] <= 4
    assert chosen(choose_images="central")[0] >= 16
    assert all(3 <= number <= 9 for number in chosen())


def test_a_dropped_identity_lets_back_in_the_one_it_evicted(curate):
    people = People(width=512)
    person = people.person()
    pool = {"copied": people.near(person, 0.7, 6), "twin": people.near(person, 0.7, 5)}
    real = people.crowd(4, images=30, prefix="real")
    for images, copy in zip(real.values(), pool["copied"], strict=False):
        images[0] = poor_photo(images, copy)
    run = curate(pool, real)
    assert statuses(run, "identities") == {"copied": "too_few_images", "twin": "selected"}
    assert row(run, "identities", identity="twin")["matched_identity"] is None
    assert_promises(run, pool, real)


def test_remembered_searches_give_what_a_fresh_store_gives(tmp_path, curate):
    people = People(3, width=24)
    pool, real = people.crowd(60, similarity=0.8), people.crowd(4, 20, 0.75, prefix="real")
    for number, settings in enumerate(
        [
            {"budget": 100},
            {"budget": 200, "copy_threshold": 0.55},
            {"copy_threshold": 0.62, "overlap_threshold": 0.45},
            {"overlap_threshold": 0.28, "neighbour_threshold": 0.6},
        ]
    ):
        warm = curate(pool, real, **settings)
        [source], [reference] = warm.sources, warm.references
        cold = curation.clean(
            source.path,
            tmp_path / "cold",
            reference.path,
            cache=tmp_path / f"c{number}",
            **settings,
        )
        assert warm.images.collect().equals(cold.images.collect())
        assert_promises(warm, pool, real)
