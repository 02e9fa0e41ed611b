"""Random decisions in a crowd, where nearly every check trips."""

import pytest

import curation
from tests.decisions.oracle import assert_promises_but_for_waivers, by_identity, random_decisions
from tests.planted import People

SETTINGS = {"stranger_cut": 0.2, "neighbour_threshold": 0.3, "copy_threshold": 0.6}


def crowd(people, names):
    return {
        f"p{n}": people.near(people.person(), 0.75, int(people.rng.integers(2, 12))) for n in names
    }


@pytest.mark.parametrize("seed", range(4))
def test_promises_hold_but_for_waivers_also_when_extended(curate, decided, seed):
    people = People(seed, width=16)
    pool, real = crowd(people, range(60)), people.crowd(3, similarity=0.85, prefix="real")
    rows = random_decisions(people.rng, pool, 25)
    settings = SETTINGS | {"budget": int(people.rng.integers(70, 130))}
    first = curate(pool, real, decisions=decided(*rows), **settings)
    assert_promises_but_for_waivers(first, pool, real, rows)
    assert curation.verify(first).ok

    pool |= crowd(people, range(60, 90))
    settings["budget"] += 40 * (seed % 2)
    second = curate(pool, real, extend=first.path, **settings)
    assert_promises_but_for_waivers(second, pool, real, rows)
    assert curation.verify(second).ok
    then, now = (run.manifest.collect() for run in (first, second))
    assert set(then.select("key", "label").rows()) <= set(now.select("key", "label").rows())
    assert len(by_identity(now)) >= len(by_identity(then))
