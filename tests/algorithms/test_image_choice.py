from typing import get_args

import numpy as np
import pytest

from benchmarks.twins import TWINS
from curation.algorithms.image_choice import MOST_COMPARED, ImageRule, image_ranks
from tests.planted import People, unit

RULES = get_args(ImageRule)


def identities(count, size, seed=0):
    """Images that differ in how hard they are."""
    return TWINS["dcface"].draw(count, size, seed=seed)[0].reshape(count, size, -1)


def centrality(images):
    similarity = images.astype(np.float64) @ images.T
    return similarity.sum(axis=1) - similarity.diagonal()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [1, 2, 7, MOST_COMPARED + 1])
def test_each_image_has_one_rank_whatever_else_is_in_the_batch(rule, size):
    batch = identities(2, size)
    ranks = image_ranks(batch, rule)
    assert (np.sort(ranks) == np.arange(size)).all()
    assert (ranks[1] == image_ranks(batch[1:], rule)[0]).all()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [9, MOST_COMPARED + 1])
def test_any_rule_can_start_from_the_most_central(rule, size):
    batch = identities(2, size)
    first = image_ranks(batch, rule, central_first=True).argmin(axis=1)
    assert first.tolist() == [centrality(images).argmax() for images in batch]


def test_farthest_and_central_follow_their_definitions():
    for images in identities(10, 12):
        order = [centrality(images).argmin()]
        while rest := [n for n in range(12) if n not in order]:
            order.append(min(rest, key=lambda n: (images[order] @ images[n]).max()))
        assert image_ranks(images[None], "farthest")[0].argsort().tolist() == order
        by_centrality = image_ranks(images[None], "central")[0].argsort()
        assert (np.diff(centrality(images)[by_centrality]) < 0).all()


def test_middling_images_are_more_varied_than_random_ones_and_easier_than_the_farthest():
    batch = identities(100, 50)
    alike = {}
    for rule in RULES:
        chosen = batch[image_ranks(batch, rule) < 5].reshape(100, 5, -1)
        alike[rule] = np.triu(chosen @ chosen.mT, 1).sum() / 1000
    assert sorted(alike, key=alike.get) == ["farthest", "middling", "random", "central"]


def test_middling_leaves_out_the_strangers_that_farthest_takes_first():
    vectors, stranger = TWINS["dcface"].draw(400, 50, strangers=0.03)
    batch = vectors.reshape(400, 50, -1)
    share = {rule: stranger[image_ranks(batch, rule).ravel() < 5].mean() for rule in RULES}
    assert share["middling"] <= 0.003 and share["farthest"] > 0.2


@pytest.mark.parametrize("rule", ["middling", "farthest"])
def test_near_identical_images_come_last(rule):
    people = People()
    shots = people.near(people.person(), 0.75, 12)
    twins = unit(shots + 0.01 * people.rng.normal(size=shots.shape))
    first_half = image_ranks(np.vstack([shots, twins])[None], rule)[0] < 12
    assert (first_half[:12] != first_half[12:]).all()
