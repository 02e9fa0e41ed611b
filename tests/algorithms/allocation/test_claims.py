import numpy as np
import pytest

from curation.algorithms.allocation.allocate import Rules, allocate


def case(seed, balance):
    rng = np.random.default_rng(seed)
    available, group, source = (rng.integers(*span, 80) for span in ((0, 12), (-1, 2), (0, 2)))
    limits = {
        "budget": int(rng.integers(30, 400)),
        "repeats": int(rng.integers(2)),
        "max_identities": rng.choice([None, 15]),
        "source_caps": {0: 0.4} if rng.random() < 0.3 else {},
        "balance": balance,
        "shares": (0.3, 0.7),
    }

    def allocated(available, claims=(), **changes):
        rules = Rules(**limits | changes)
        quota = allocate(available, group, source, rules, lambda: np.arange(80)[::-1], claims)
        rows = quota + rules.repeats * (quota > 0)
        assert (quota <= available).all() and quota[quota > 0].min() >= rules.min_images
        assert rows.sum() <= rules.budget and (quota > 0).sum() <= (rules.max_identities or 80)
        assert rows[source == 0].sum() <= rules.source_caps.get(0, 1) * rows.sum() + 1e-6
        if balance != "images" and not rules.source_caps:
            assert rows.sum() == rules.budget or (quota == available)[quota > 0].all()
        return quota

    return rng, available, limits["budget"], allocated


@pytest.mark.parametrize("balance", ["none", "identities", "images"])
def test_claims_are_met_in_order_and_within_every_limit(balance):
    for seed in range(25):
        rng, available, budget, allocated = case(seed, balance)
        earlier = allocated(available * (np.arange(80) < 50))
        for more in (0, 50):
            assert (allocated(available, [earlier], budget=budget + more) >= earlier).all(), seed
        kept = available * (np.arange(80) == rng.choice(np.flatnonzero(available >= 3)))
        assert (allocated(available, [kept, earlier], source_caps={}) >= kept).all(), seed
        allocated(available, [kept, earlier], budget=budget // 2 + 10)


def test_newcomers_draw_level_before_the_claimed_grow():
    zeros, claim = np.zeros(3, int), np.array([6, 6, 0])
    quota = allocate(np.full(3, 20), zeros, zeros, Rules(18), lambda: np.arange(3), [claim])
    assert quota.tolist() == [6, 6, 6]
