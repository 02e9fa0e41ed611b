import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp

from benchmarks.simulate import Directions
from curation.algorithms.independent_set import crowd as separate_crowd
from curation.algorithms.independent_set import separate as module
from curation.algorithms.independent_set import solve as separate_solve
from curation.algorithms.independent_set.separate import separate
from curation.arrays import unit


def random_graph(random, size, density):
    upper = np.triu(random.random((size, size)) < density, 1)
    return upper | upper.T


def centres_of(conflict):
    """Unit vectors, and a threshold, whose conflicts are exactly the given ones."""
    overlap = 0.9 / max(conflict.sum(axis=1).max(), 1)
    return np.linalg.cholesky(np.eye(len(conflict)) + overlap * conflict).astype("f"), overlap / 2


def conflicts_of(centres, threshold):
    conflict = np.array([(centre * centres).sum(axis=1) for centre in centres]) > threshold
    return conflict & ~np.eye(len(centres), dtype=bool)


def independent_sets(conflict):
    sets = (np.arange(2 ** len(conflict))[:, None] >> np.arange(len(conflict))) & 1
    return sets[((sets @ conflict) * sets).sum(axis=1) == 0]


def greedy(conflict, order):
    kept = []
    for vertex in order:
        if not conflict[vertex, kept].any():
            kept.append(vertex)
    return len(kept)


def least_conflicted_first(conflict):
    """The better of its two readings: by conflicts at the start, and by conflicts left."""
    left, count = np.ones(len(conflict), bool), 0
    degree = conflict.sum(axis=1)
    while left.any():
        vertex = np.where(left, degree, len(left)).argmin()
        gone = left & (conflict[vertex] | (np.arange(len(left)) == vertex))
        degree, left, count = degree - conflict[gone].sum(axis=0), left & ~gone, count + 1
    return max(count, greedy(conflict, np.argsort(conflict.sum(axis=1), kind="stable")))


def assert_maximal(conflict, kept):
    np.testing.assert_array_equal(conflict[:, kept].any(axis=1), ~kept)


def by_highs(conflict, group=None):
    """The largest count or, given groups, the largest equal number from each of three."""
    size, edges = len(conflict), np.argwhere(np.triu(conflict))
    rows = np.zeros((len(edges), size + 1))
    rows[np.arange(len(edges))[:, None], edges] = 1
    limits, aim = [LinearConstraint(rows, ub=1)], np.append(np.ones(size), 0)
    if group is not None:
        members = np.column_stack([group == np.arange(3)[:, None], -np.ones(3)])
        limits, aim = [*limits, LinearConstraint(members, lb=0)], 1 - aim
    upper = np.append(np.ones(size), size)
    return round(-milp(-aim, constraints=limits, integrality=1, bounds=(0, upper)).fun)


small_cases = {
    "seed": st.integers(0, 2**32),
    "size": st.integers(1, 14),
    "density": st.sampled_from([0.1, 0.25, 0.4, 0.7]),
}


@settings(max_examples=120)
@given(**small_cases)
def test_the_count_and_then_the_images_equal_brute_force(seed, size, density):
    random = np.random.default_rng(seed)
    conflict, sizes = random_graph(random, size, density), random.integers(1, 9, size)
    centres, threshold = centres_of(conflict)
    listed = random.permutation(size)
    result = separate(centres, sizes, threshold, listed=listed)

    assert_maximal(conflict, result.kept)
    best = max((each.sum(), each @ sizes) for each in independent_sets(conflict))
    assert (result.kept.sum(), sizes @ result.kept) == best
    assert (result.upper_bound, result.exact) == (best[0], True)
    assert result.keep_first == greedy(conflict, listed)


@settings(max_examples=120)
@given(**small_cases, shares=st.sampled_from([(0.5, 0.5), (0.2, 0.8), (0.25, 0.25, 0.5)]))
def test_the_balanced_total_comes_first_as_in_brute_force(seed, size, density, shares):
    random = np.random.default_rng(seed)
    conflict, sizes = random_graph(random, size, density), random.integers(1, 9, size)
    group = random.integers(-1, len(shares), size)
    centres, threshold = centres_of(conflict)
    result = separate(centres, sizes, threshold, group=group, shares=shares)

    def merit(kept):
        total = min(kept[group == number].sum() / share for number, share in enumerate(shares))
        return round(total, 6), kept.sum(), kept @ sizes

    assert_maximal(conflict, result.kept)
    assert merit(result.kept) == max(map(merit, independent_sets(conflict)))
    assert result.exact
    assert result.upper_bound == independent_sets(conflict).sum(axis=1).max()


def test_a_chain_keeps_its_ends_and_equals_keep_the_lower_index():
    angles = np.radians([50, 0, 100, 200, 200, 200])
    centres = np.column_stack([np.cos(angles), np.sin(angles)]).astype("f")
    result = separate(centres, np.array([99, 3, 3, 4, 5, 5]), 0.5)
    assert np.flatnonzero(result.kept).tolist() == [1, 2, 4]
    assert result.keep_first == 2


def test_no_identities_and_a_threshold_of_one():
    assert separate(np.empty((0, 8), "f"), np.empty(0, int), 0.5).kept.size == 0
    same = np.repeat(Directions(512).people(50), 2, axis=0)
    assert separate(same, np.ones(100, int), 1).kept.all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("solver", [True, False])
def test_mid_sized_graphs_match_another_solver(monkeypatch, seed, solver):
    if not solver:
        monkeypatch.setattr(separate_solve, "MOST_EDGES", 0)
    random = np.random.default_rng(seed)
    conflict = random_graph(random, 60, 0.08)
    centres, threshold = centres_of(conflict)
    sizes, group = random.integers(3, 50, 60), random.integers(0, 3, 60)

    result = separate(centres, sizes, threshold)
    assert result.kept.sum() == by_highs(conflict) <= result.upper_bound
    assert result.exact == (result.upper_bound == result.kept.sum()) and result.exact >= solver

    result = separate(centres, sizes, threshold, group=group, shares=[1 / 3] * 3)
    assert_maximal(conflict, result.kept)
    assert np.bincount(group[result.kept]).min() >= by_highs(conflict, group) - (not solver)


def test_a_crowd_beats_the_greedy_rules_and_is_repeatable():
    centres = unit(np.random.default_rng(0).standard_normal((800, 20)))
    sizes = np.random.default_rng(1).integers(3, 50, 800)
    conflict, result = conflicts_of(centres, 0.5), separate(centres, sizes, 0.5)

    assert_maximal(conflict, result.kept)
    assert result.upper_bound > result.kept.sum() > least_conflicted_first(conflict)
    assert not result.exact
    assert sizes[result.kept].mean() > sizes.mean()
    np.testing.assert_array_equal(separate(centres, sizes, 0.5).kept, result.kept)


@pytest.mark.parametrize(("pull", "dense"), [(0.6, 1), (0.75, 0), (0.99, 0)])
def test_a_collapsed_generator_is_separated_without_storing_its_pairs(monkeypatch, pull, dense):
    monkeypatch.setattr(separate_crowd, "DENSE", dense)
    monkeypatch.setattr(separate_crowd, "STRETCH", 1500)
    monkeypatch.setattr(module, "MOST_CONFLICTS", 50_000)
    space = Directions(64)
    face = np.repeat(space.people(1), 2400, axis=0)
    centres = space.random.permutation(np.concatenate([space.near(face, pull), space.people(100)]))
    conflict = conflicts_of(centres, 0.5)
    assert conflict.sum() / 2 > 4 * module.MOST_CONFLICTS

    tracemalloc.start()
    result = separate(centres, np.ones(2500, int), 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert_maximal(conflict, result.kept)
    assert result.upper_bound >= result.kept.sum() >= least_conflicted_first(conflict)
    assert result.keep_first == greedy(conflict, range(2500))
    assert peak < 60e6
