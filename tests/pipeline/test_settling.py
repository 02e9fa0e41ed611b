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
    run = curate(pool, budget=2, min_images=1)
    assert set(statuses(run, "identities").values()) == {"selected"}
    assert_promises(run, pool)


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
