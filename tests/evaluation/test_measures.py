from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from curation.evaluation import measures
from curation.evaluation.det import det_svg
from curation.evaluation.sampling import count_pairs, draw_pairs

seeds = st.integers(0, 10**6)


def scores_for(same, seed):
    return np.random.default_rng(seed).normal(0.1 + 0.3 * same, 0.12).astype(np.float32)


def test_the_published_group_figures():
    avg, sd, to = measures.fairness([0.961, 0.944, 0.968, 0.972])
    assert (round(avg, 5), round(sd, 4)) == (0.96125, 0.0107)
    assert to == avg - sd


def test_gap_is_relative_to_the_synthetic_result():
    assert measures.gap(0.99, 0.9) == pytest.approx(0.1)


@pytest.mark.parametrize("seed", range(3))
def test_an_official_list_scores_as_the_protocol_says(seed):
    same = np.tile(np.repeat([True, False], 30), 10)
    scores = scores_for(same, seed)
    distance, fold = 2 - 2 * scores.astype(float), np.arange(600) // 60
    right = (distance < np.arange(0, 4, 0.01)[:, None]) == same
    expected = [right[right[:, fold != k].mean(1).argmax(), fold == k].mean() for k in range(10)]
    assert measures.cross_validate(scores, same).accuracies.tolist() == expected


@given(st.integers(2, 60), st.integers(2, 60), seeds, st.booleans())
def test_every_fold_holds_both_kinds(mated, others, seed, shuffled):
    same = np.repeat([True, False], [mated, others])
    same = np.random.default_rng(seed).permutation(same) if shuffled else same
    folds = measures.folds_of(same)
    assert set(folds[same]) == set(folds[~same]) == set(range(min(10, mated, others)))


@given(seeds, st.sampled_from([1, 2, 6]))
def test_error_rates_equal_scikit_learns_even_with_ties(seed, decimals):
    same = np.arange(1500) % 5 == 0
    scores = scores_for(same, seed).round(decimals)
    fmr, tmr, _ = roc_curve(same, scores, drop_intermediate=False)
    curve = measures.error_curve(scores, same)
    eer = brentq(lambda x: 1 - x - np.interp(x, fmr, tmr), 0, 1)
    assert curve.eer == pytest.approx(eer, abs=1e-6)
    for rate in (0.01, 0.001):
        assert curve.fnmr_at(rate) == pytest.approx(1 - tmr[fmr <= rate].max())


def test_a_failure_is_a_rejection_for_accuracy_and_absent_from_the_curve():
    same = np.arange(40) < 20
    scores = np.where(same, 0.8, 0).astype(np.float32)
    scores[[0, 39]] = np.nan
    assert measures.cross_validate(scores, same).accuracies.mean() == pytest.approx(39 / 40)
    assert measures.error_curve(scores, same).eer == 0


def test_one_kind_of_pair_gives_no_threshold_and_no_curve():
    same = np.ones(30, bool)
    assert measures.cross_validate(scores_for(same, 0), same) is None
    assert measures.error_curve(scores_for(same, 0), same) is None


def test_a_groups_name_stays_text_in_the_plot():
    same, name = np.arange(400) < 200, "<script>a & b</script>"
    curve = measures.error_curve(scores_for(same, 0), same)
    plot = ElementTree.fromstring(det_svg({name + "\0": curve}))
    assert not plot.findall(".//{*}script")
    assert f"{name} (EER {curve.eer:.2%})" in [text.text for text in plot.findall("{*}text")]


@given(st.lists(st.lists(st.integers(1, 6), min_size=1, max_size=5), min_size=1, max_size=3), seeds)
def test_drawn_pairs_are_distinct_and_of_the_right_kind(groups, seed):
    sizes = [size for group in groups for size in group]
    identity = np.repeat(np.arange(len(sizes)), sizes)
    group = np.repeat(np.arange(len(groups)), list(map(sum, groups)))
    everyone = list(combinations(range(len(identity)), 2))
    mated = {(a, b) for a, b in everyone if identity[a] == identity[b]}
    others = {(a, b) for a, b in everyone if group[a] == group[b]} - mated
    assert count_pairs(identity, group) == (len(mated), len(others))
    count = min(len(mated), len(others))
    pairs = np.sort(draw_pairs(identity, group, count, np.random.default_rng(seed)))
    for kind, allowed in enumerate((mated, others)):
        assert len(set(map(tuple, pairs[:, kind])) & allowed) == count


def test_a_large_identity_does_not_crowd_out_the_mated_pairs():
    identity = np.repeat(np.arange(4), [100, 10, 10, 3])
    pairs = draw_pairs(identity, identity * 0, 63, np.random.default_rng(0))
    assert np.bincount(identity[pairs[:, 0, 0]]).tolist() == [20, 20, 20, 3]
