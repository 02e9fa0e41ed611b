import numpy as np
import pytest

from curation.algorithms.cleaning.clean import Fate
from tests.cleaning import cleaned, fates
from tests.planted import People

EDITS = (0.965, 0.956, 0.969, 0.991, 0.975)
"""What SFace gives a photo flipped, cropped, resized, brightened and re-encoded."""


def six_ways(people, photo):
    return np.vstack([*(people.near(photo, similarity) for similarity in EDITS), photo])


@pytest.mark.parametrize("others", [0, 30])
@pytest.mark.parametrize("cleaner", ["dbscan", "hdbscan"])
def test_one_photo_saved_six_ways_is_the_photo(others, cleaner):
    people = People()
    folders = [six_ways(people, people.person()), *people.crowd(others).values()]
    found = cleaned(folders, cleaner=cleaner)
    assert found.fate[:6].tolist() == [Fate.NEAR_COPY] * 5 + [Fate.KEPT]
    assert found.original[:6].tolist() == [5] * 6
    assert found.similarity[:5] == pytest.approx(EDITS, abs=1e-4)
    assert not cleaned(folders, near_copy_threshold=1).fate.any()


@pytest.mark.parametrize("alike", [0, 10])
def test_copies_of_a_stranger_do_not_outvote_five_photos(alike):
    people = People()
    folder = np.vstack([six_ways(people, people.person()), people.near(people.person(), 0.8, 5)])
    others = [*people.crowd(20).values(), *people.crowd(alike, similarity=0.97).values()]
    found, *rest = fates([folder, *others])
    assert found == [Fate.NEAR_COPY] * 5 + [Fate.OUTSIDE_CLUSTER] + [Fate.KEPT] * 5
    assert not any(map(any, rest))


@pytest.mark.parametrize(("tight", "loose"), [(30, 0), (5, 50)])
@pytest.mark.parametrize("images", [3, 6, 12, 50])
@pytest.mark.parametrize("span", [(0.995, 0.996), (0.97, 0.97), (0.95, 0.99), (0.85, 0.97)])
def test_a_generator_that_varies_little_keeps_its_images(tight, loose, images, span):
    people = People(images)
    folders = [
        np.vstack([people.near(person, near) for near in people.rng.uniform(*span, images)])
        for person in [people.person() for _ in range(tight)]
    ]
    assert not cleaned([*folders, *people.crowd(loose).values()]).fate.any()


def test_a_stranger_does_not_make_alike_images_look_like_copies():
    people = People()
    folder = np.vstack([people.near(people.person(), 0.98, 4), people.person(), people.person()])
    assert fates([folder])[0] == [Fate.KEPT] * 4 + [Fate.OUTSIDE_CLUSTER] * 2


@pytest.mark.parametrize(("similarity", "copies"), [(0.94, 0), (0.99, 1)])
def test_two_images_are_copies_only_if_nearly_the_same(similarity, copies):
    people = People()
    photos = people.near(people.person(), 0.8, 6)
    folder = np.vstack([photos, people.near(photos[0], similarity)])
    assert fates([folder])[0].count(Fate.NEAR_COPY) == copies


def test_a_generator_keeps_identities_that_alone_would_look_like_copies():
    people = People()
    folders = [*people.crowd(20, similarity=0.97).values()]
    for own in folders[:12]:
        own[1] = people.near(own[0], 0.98)
    assert cleaned(folders[:1]).fate.any()
    assert not cleaned(folders).fate.any()


def test_heavy_edits_of_one_photo_are_one_image_where_other_identities_vary():
    people = People()
    photo = people.person()
    edits = [people.near(photo, similarity) for similarity in (0.96, 0.95, 0.94, 0.97, 0.97, 0.98)]
    found, *rest = fates([np.vstack(edits), *people.crowd(20, similarity=0.75).values()])
    assert sorted(found) == [Fate.KEPT] + [Fate.NEAR_COPY] * 5
    assert not any(Fate.NEAR_COPY in each for each in rest)
