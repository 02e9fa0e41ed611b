import numpy as np
import pytest

from benchmarks.twins import TWINS
from curation.algorithms.cleaning.clean import Fate
from tests.cleaning import fates
from tests.planted import People, unit


@pytest.mark.parametrize("cleaner", ["dbscan", "hdbscan"])
@pytest.mark.parametrize("sizes", [(19, 20), (5, 6), (2, 30), (8, 8, 12)])
def test_only_the_person_with_most_images_stays(sizes, cleaner):
    people = People(sum(sizes), width=512)
    common = people.person()  # They look alike enough for DBSCAN to join them.
    folder = np.vstack([people.near(people.near(common, 0.55), 0.9, size) for size in sizes])
    folders = [folder, *people.crowd(20).values()]
    others = sum(sizes[:-1])
    found = fates(folders, cleaner=cleaner)[0]
    assert Fate.KEPT not in found[:others] and found[others:] == [Fate.KEPT] * sizes[-1]
    if cleaner == "dbscan":
        assert found[:others] == [Fate.SECOND_PERSON] * others
        assert set(fates(folders, second_person_threshold=0)[0]) == {Fate.KEPT}


def test_a_second_person_whom_dbscan_keeps_apart_has_the_same_reason():
    people = People()
    person = people.person()
    folder = np.vstack([people.near(person, 0.9, 7), people.near(-person, 0.9, 4)])
    assert fates([folder])[0] == [Fate.KEPT] * 7 + [Fate.SECOND_PERSON] * 4


def test_profiles_are_no_second_person_even_where_a_high_threshold_drops_them():
    people = People()
    person, side = people.person(), people.person()
    folder = np.vstack([people.near(person, 0.85, 10), people.near(unit(person + side), 0.85, 4)])
    assert set(fates([folder])[0]) == {Fate.KEPT}
    assert fates([folder], neighbour_threshold=0.65)[0][10:] == [Fate.OUTSIDE_CLUSTER] * 4


def test_loose_people_are_parted_from_each_other_and_not_from_themselves():
    own = np.split(TWINS["dcface"].draw(400, 12, seed=3)[0], 400)
    threes = [np.vstack([own[n], own[n + 1][:8], own[n + 2][:8]]) for n in range(0, 150, 3)]
    found = fates(threes + own[150:])
    kept = np.array(found[:50]) == Fate.KEPT
    assert kept[:, :12].mean() > 0.95 and kept[:, 12:].mean() < 0.02
    assert np.mean(np.array(found[50:]) == Fate.SECOND_PERSON) < 0.003
