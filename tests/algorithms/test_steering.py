"""Steering, against float64 brute force."""

import numpy as np
import pytest

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.image_choice import image_ranks
from curation.algorithms.steering import steer as module
from curation.algorithms.steering.steer import Obstacles, steer
from tests.planted import People, unit

THRESHOLD = 0.5


class Counted:
    """Vectors that count the rows read from them."""

    def __init__(self, vectors):
        self.vectors, self.shape, self.read = vectors, vectors.shape, 0

    def __getitem__(self, rows):
        self.read += np.size(rows)
        return self.vectors[rows]


class Steered:
    """Identities that start from their farthest-first images, after steering."""

    def __init__(self, pool, quotas, references=(), changed=None):
        self.index = IdentityIndex.of_sizes(np.array([len(images) for images in pool]))
        self.vectors, self.quotas = np.concatenate(pool), np.broadcast_to(quotas, len(pool))
        ranks = np.concatenate([image_ranks(images[None], "farthest")[0] for images in pool])
        self.first = ranks < self.quotas[self.index.owner]
        self.chosen, rows = self.first.copy(), Counted(self.vectors)
        self.centres = self.index.centres(self.vectors, self.chosen)
        obstacles = [Obstacles(rows, self.centres, THRESHOLD), *references]
        changed = np.arange(len(pool)) if changed is None else np.array(changed)
        clean = np.ones(len(ranks), bool)
        self.lost = steer(self.index, clean, ranks, self.chosen, obstacles, changed)
        self.read = rows.read

    def centres_by(self, vectors):
        sums = np.add.reduceat(vectors * self.chosen[:, None].astype(float), self.index.starts[:-1])
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)

    def assert_clear(self):
        centres, wanted = self.centres_by(self.vectors), self.quotas.copy()
        wanted[[each.identity for each in self.lost]] = 0
        assert (self.index.count(self.chosen) == wanted).all()
        assert np.triu(centres @ centres.T, 1).max() <= THRESHOLD + 1e-6
        assert np.allclose(centres, self.centres, atol=1e-5)


def plain(images, quota):
    """The centre of the most central images."""
    return unit(images[np.argsort(-images @ images.sum(axis=0))[:quota]].sum(axis=0))


def crowd(seed, count=120):
    people = People(seed, width=16)
    # Three or more, since neither of two images is the more central.
    pool = [people.near(people.person(), 0.75, people.rng.integers(3, 9)) for _ in range(count)]
    return people, pool, people.rng.integers(1, 4, count)


@pytest.mark.parametrize("seed", range(10))
def test_an_identity_is_lost_only_where_central_images_conflict_too(seed):
    people, pool, quotas = crowd(seed)
    real = np.array([people.person() for _ in range(4)])
    reference = Obstacles(np.concatenate(pool), real, 0.45)
    steered = Steered(pool, quotas, [reference])
    steered.assert_clear()
    assert (steered.centres_by(steered.vectors) @ real.T).max() <= 0.45 + 1e-6
    assert steered.lost
    for identity, place, match, score in steered.lost:
        other, limit = (real[match], 0.45) if place else (plain(pool[match], quotas[match]), 0.5)
        assert score > limit and plain(pool[identity], quotas[identity]) @ other > limit
        assert place or len(pool[identity]) <= len(pool[match])


@pytest.mark.parametrize("tries", [0, 1, module.TRIES])
@pytest.mark.parametrize("seed", range(5))
def test_nobody_is_lost_from_a_crowd_that_central_images_keep_apart(seed, tries, monkeypatch):
    monkeypatch.setattr(module, "TRIES", tries)
    _, pool, quotas = crowd(seed, 1000)
    centres, kept = np.array(list(map(plain, pool, quotas))), [0]
    for n, centre in enumerate(centres):
        kept += [n] * bool((centres[kept] @ centre).max() < THRESHOLD - 1e-4)
    steered = Steered([pool[n] for n in kept], quotas[kept])
    steered.assert_clear()
    assert not steered.lost and (steered.chosen != steered.first).sum() > len(kept) / 2


def test_a_reference_is_cleared_as_its_own_model_sees_the_images():
    people, other_model = People(), People(1, width=64)
    real, person = other_model.person(), other_model.person()
    pool = [people.near(people.person(), 0.8, 8)]
    first = Steered(pool, 2).first
    seen = unit(other_model.near(person, 0.9, 8) + 2 * first[:, None] * real)
    steered = Steered(pool, 2, [Obstacles(seen, real[None], 0.3)])
    assert not steered.lost and steered.centres_by(seen)[0] @ real <= 0.3


def profiles(count):
    people = People(width=256)
    lean = 2 * people.person() * (np.arange(6) == 0)[:, None]
    return [unit(people.near(people.person(), 0.9, 6) + lean) for _ in range(count)]


def test_identities_that_all_lean_one_way_are_each_read_about_once():
    steered = Steered(profiles(1500), 1)
    steered.assert_clear()
    assert not steered.lost and steered.read <= 1.1 * len(steered.vectors)


def test_identities_without_a_conflict_keep_their_images():
    people = People(5, width=256)
    pool = profiles(2) + [people.near(people.person(), 0.8, 6) for _ in range(30)]
    steered = Steered(pool, 1, changed=[1])
    steered.assert_clear()
    assert steered.index.owner[steered.chosen != steered.first].tolist() == [1, 1]


def test_a_large_identity_swaps_thousands_of_images_in_one_try_and_few_more_than_it_must():
    people = People()
    person, neighbour = people.person(), people.person()
    leaning = people.near(unit(person + 1.5 * neighbour), 0.6, 5000)
    pool = [np.vstack([leaning, people.near(person, 0.9, 15_000)]), neighbour[None]]
    steered = Steered(pool, [4000, 1])
    steered.assert_clear()
    assert not steered.lost and steered.read == 20_000
    assert (steered.first & ~steered.chosen).sum() > 1000
    assert steered.centres[0] @ neighbour > THRESHOLD - 0.05
