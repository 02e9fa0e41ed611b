import numpy as np
import pytest

from benchmarks.simulate import Directions
from curation.algorithms.cleaning import density


def kept_of(*parts):
    vectors = np.concatenate(parts)
    return density.main_cluster(vectors @ vectors.T, 0.3, 3)


def images(space, count, similarity, person=None):
    person = space.people(1) if person is None else person
    return space.near(np.repeat(person, count, axis=0), np.sqrt(similarity))


@pytest.mark.parametrize("strangers", [0, 1, 5])
@pytest.mark.parametrize(("count", "similarity"), [(3, 0.6), (45, 0.6), (45, 0.27), (45, 1)])
def test_one_person_stays_whole_and_strangers_go(count, similarity, strangers):
    space = Directions(512, seed=count + strangers)
    kept = kept_of(images(space, count, similarity), space.people(strangers))
    assert kept.tolist() == [True] * count + [False] * strangers


def test_a_tight_core_and_loose_images_of_one_person_stay_together():
    space = Directions(512)
    person = space.people(1)
    assert kept_of(images(space, 30, 0.95, person), images(space, 15, 0.35, person)).all()


def test_the_smaller_of_two_people_goes_though_a_look_alike():
    space = Directions(512)
    person = space.people(1)
    kept = kept_of(images(space, 8, 0.9, space.near(person, 0.35)), images(space, 20, 0.9, person))
    assert kept.tolist() == [False] * 8 + [True] * 20


def test_strangers_alone_have_no_cluster():
    assert not kept_of(Directions(512).people(20)).any()


def test_a_large_identity_is_judged_whole_from_a_sample(monkeypatch):
    monkeypatch.setattr(density, "MOST_IN_HIERARCHY", 40)
    space = Directions(512)
    assert (
        kept_of(images(space, 300, 0.5), space.people(20)).tolist() == [True] * 300 + [False] * 20
    )
