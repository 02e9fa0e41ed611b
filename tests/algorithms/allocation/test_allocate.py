from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp

from curation.algorithms.allocation.allocate import Rules, allocate
from curation.algorithms.allocation.shortfall import shortfall
from curation.errors import InputError

SHARES = st.sampled_from([(0.5, 0.5), (0.25, 0.75), (0.2, 0.3, 0.5), (0.33, 0.33, 0.33)])
CAPS = st.sampled_from([{0: 0.3}, {0: 0.5, 1: 0.4}, {1: 0.9}, {0: 0.5, 1: 0.5, 2: 0.5}])


def run(available, rules, group=None, source=None, priority=None):
    available = np.array(available)
    group = np.full(len(available), -1) if group is None else np.array(group)
    source = np.zeros(len(available), int) if source is None else np.array(source)
    return allocate(available, group, source, rules, priority or (lambda: np.arange(len(group))))


@st.composite
def pools(draw, balance="none", caps=False):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, shares = random.integers(12, 40), () if balance == "none" else draw(SHARES)
    rules = Rules(
        budget=int(random.choice([random.integers(40, 150), random.integers(150, 700)])),
        min_images=int(random.integers(1, 4)),
        max_images=random.choice([None, None, 3, 8]),
        repeats=int(random.choice([0, 0, 2])),
        balance=balance,
        shares=shares,
        source_caps=draw(CAPS) if caps else {},
    )
    available, group = random.integers(0, 25, count), random.integers(-1, len(shares), count)
    source = random.integers(0, 3, count)
    # Every group can be had from every source.
    available[:9], source[:9], group[:9] = 6, np.arange(9) % 3, np.arange(9) // 3
    return available, np.where(group < len(shares), group, -1), source, rules


def checked(available, group, source, rules):
    """The quotas, their rows and each identity's most, after checking what always holds."""
    quota = run(available, rules, group, source)
    rows, most = quota + rules.repeats * (quota > 0), np.minimum(available, rules.max_images or 99)
    assert 0 < rows.sum() <= rules.budget
    assert ((quota == 0) | ((quota >= rules.min_images) & (quota <= most))).all()
    for number, cap in rules.source_caps.items():
        assert rows[source == number].sum() <= cap * rows.sum() + 1e-9
    return quota, rows, np.where(available >= rules.min_images, most, 0)


def assert_even(quota, most):
    if (hungry := (quota > 0) & (quota < most)).any():
        assert quota.max() <= quota[hungry].min() + 1


@settings(max_examples=100)
@given(pools())
def test_most_identities_then_a_full_and_even_budget(pool):
    quota, rows, most = checked(*pool)
    rules = pool[3]
    assert np.count_nonzero(quota) == min(np.count_nonzero(most), rules.budget // rules.cost)
    assert rows.sum() == rules.budget or (quota == most)[quota > 0].all()
    assert_even(quota, most)


@settings(max_examples=100)
@given(pools("identities"))
def test_balanced_identities_are_as_many_as_the_shares_allow(pool):
    quota, rows, most = checked(*pool)
    _, group, _, rules = pool
    shares = np.array(rules.shares) / sum(rules.shares)
    have, kept = (np.bincount(group[x > 0] + 1, minlength=len(shares) + 1) for x in (most, quota))
    total = min((have[1:] / shares).min(), rules.budget // rules.cost)
    assert kept[0] == 0
    assert (np.abs(kept[1:] - shares * total) < 1).all()
    assert len(set(rules.shares)) > 1 or len(set(kept[1:])) == 1
    assert rows.sum() == rules.budget or (quota == most)[quota > 0].all()
    assert_even(quota, most)


@settings(max_examples=100)
@given(pools("images"))
def test_balanced_images_are_level_unless_a_group_is_dry_or_at_its_minimum(pool):
    quota, rows, most = checked(*pool)
    _, group, _, rules = pool
    shares = np.array(rules.shares) / sum(rules.shares)
    members = group == np.arange(len(shares))[:, None]
    room = np.floor(shares * (rules.budget // rules.cost) + 1e-9)
    assert (members @ (quota > 0).astype(int) >= np.minimum(members @ (most > 0) * 1, room)).all()
    hungry = (members & (quota > 0) & (quota < most)).any(axis=1)
    fed = (members & (quota > rules.min_images)).any(axis=1)
    if hungry.any() and fed.any():
        assert ((members @ rows - 1) / shares)[fed].max() <= ((members @ rows + 1) / shares)[
            hungry
        ].min()
    assert rows.sum() == rules.budget or not hungry.all()
    assert (quota[group < 0] <= rules.min_images).all()
    for each in members:
        assert_even(quota[each], most[each])


@settings(max_examples=100)
@given(st.one_of(*(pools(balance, caps=True) for balance in ("none", "identities", "images"))))
def test_caps_hold_on_the_final_manifest_under_any_balance(pool):
    quota, rows, most = checked(*pool)
    _, group, source, rules = pool
    if rules.balance == "identities" and len(set(rules.shares)) == 1:
        assert len(set(np.bincount(group[quota > 0]))) == 1
    if rules.balance != "images" and rows.sum() < rules.budget:
        for number in np.unique(source[(quota > 0) & (quota < most)]):
            assert rows[source == number].sum() + 1 > rules.source_caps[number] * rows.sum()


@given(pools("identities", caps=True))
def test_balanced_identities_under_caps_equal_an_exact_solver(pool):
    available, group, source, rules = pool
    assume(len(set(rules.shares)) == 1)
    rules = replace(rules, max_images=rules.min_images)
    quota, _, most = checked(available, group, source, rules)
    limits = [LinearConstraint(np.ones(len(most)), ub=rules.budget // rules.cost)]
    for number in range(1, len(rules.shares)):
        limits.append(LinearConstraint((group == 0) * 1 - (group == number), 0, 0))
    for number, cap in rules.source_caps.items():
        limits.append(LinearConstraint((source == number) - cap, ub=1e-9))
    bounds = (0, (most > 0) & (group >= 0))
    best = milp(-np.ones(len(most)), constraints=limits, integrality=1, bounds=bounds)
    assert np.count_nonzero(quota) == round(-best.fun)


def test_priority_is_asked_for_only_when_identities_are_left_out():
    def never():
        raise AssertionError

    assert run([5, 9, 0, 2], Rules(11), priority=never).sum() == 11
    assert run([5, 9, 7], Rules(7), priority=lambda: np.array([2, 0, 1])).tolist()[0] == 0
    assert run([], Rules(7), priority=never).size == 0


@pytest.mark.parametrize("balance", ["none", "identities", "images"])
def test_losing_one_identity_moves_few_quotas(balance):
    random = np.random.default_rng(0)
    available, group = random.integers(3, 60, 2000), random.integers(0, 2, 2000)
    rules = Rules(40_000, balance=balance, shares=(0.5, 0.5))
    before = run(available, rules, group)
    available[7] = 0
    assert np.count_nonzero(run(available, rules, group) != before) <= 45


def test_a_cap_is_spent_on_the_group_that_only_its_source_has():
    rules = Rules(999, 3, 3, balance="identities", shares=(0.5, 0.5), source_caps={0: 0.5})
    quota = run([3] * 12, rules, group=[0] * 4 + [1] * 4 + [0] * 4, source=[0] * 8 + [1] * 4)
    assert quota.tolist() == [0] * 4 + [3] * 8


def test_balanced_images_keep_the_unlabelled_at_the_minimum():
    rules = Rules(999, balance="images", shares=(0.5, 0.5))
    assert run([20, 20, 20, 12, 20], rules, [0, 0, 0, 1, -1]).tolist() == [4, 4, 4, 12, 3]


@pytest.mark.parametrize("balance", ["identities", "images"])
def test_an_empty_group_is_named_with_the_fix(balance):
    rules = Rules(99, balance=balance, shares=(0.5, 0.5), group_names=("asian", "indian"))
    with pytest.raises(InputError, match=r"labelled indian\. Set shares"):
        run([5, 5, 2], rules, [0, 0, 1])


def test_rules_that_nothing_can_meet_are_refused():
    with pytest.raises(InputError, match="source-caps"):
        run([50, 50], Rules(99, source_caps={0: 0.9}))
    for balance in ("identities", "images"):
        with pytest.raises(InputError, match="Raise budget"):
            run([5, 5, 5], Rules(5, balance=balance, shares=(0.5, 0.5)), [0, 1, -1])


@pytest.mark.parametrize("balance", ["identities", "images"])
def test_generating_what_the_shortfall_asks_for_fills_the_budget(balance):
    rules = Rules(2000, balance=balance, shares=(0.5, 0.5), group_names=("black", "white"))
    available, group = np.array([10, 0] * 20 + [10] * 300), np.array([0] * 40 + [1] * 300)
    table = shortfall(available, run(available, rules, group), group, rules)
    black, white = table.iter_rows(named=True)
    assert (black["group"], black["identity_yield"], black["images_short"]) == ("black", 0.5, 800)
    assert (black["identities_to_generate"], white["identities_to_generate"]) == (160, 0)

    available, group = np.append(available, [10, 0] * 80), np.append(group, [0] * 160)
    quota = run(available, rules, group)
    assert np.bincount(group, quota).tolist() == [1000, 1000]
    assert shortfall(available, quota, group, rules)["identities_to_generate"].to_list() == [0, 0]


def test_identities_dropped_before_labelling_lower_the_yield():
    rules = Rules(80, balance="images", shares=(0.5, 0.5))
    available, group = np.array([10, 10, 0, 0]), np.array([0, 1, -1, -1])
    table = shortfall(available, available, group, rules, unseen=available == 0)
    assert table["identities_to_generate"].to_list() == [6, 6]
