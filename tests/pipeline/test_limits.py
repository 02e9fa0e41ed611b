"""What is left out says which limit did it."""

import polars as pl
import pytest

import curation
from curation.runs.summary import summarise
from tests.planted import People, row, write

HALVES = {"shares": {"black": 0.5, "white": 0.5}}


@pytest.mark.parametrize(
    ("settings", "reasons"),
    [
        ({"budget": 50}, {"no_room"}),
        ({"budget": 20}, {"no_room"}),
        ({"max_images": 4}, {"max_images"}),
        ({"max_identities": 5}, {"max_identities"}),
        ({"max_identities": 5, "budget": 20}, {"max_identities", "no_room"}),
        ({"balance": "identities", **HALVES}, {"balance", "no_group"}),
        (
            {"balance": "identities", "max_images": 4, **HALVES},
            {"balance", "no_group", "max_images"},
        ),
        ({"balance": "identities", "budget": 13, **HALVES}, {"no_room", "no_group"}),
        ({"balance": "images", **HALVES}, {"balance", "no_group"}),
        ({"source_caps": {"a": 0.5}}, {"source_cap"}),
    ],
)
def test_each_limit_has_its_reason(tmp_path, settings, reasons):
    people = People()
    large, small = people.crowd(10), people.crowd(4)
    groups = dict.fromkeys(large, "white") | {"p000": None}
    sources = [
        write(tmp_path / "a.parquet", large, groups),
        write(tmp_path / "b.parquet", small, dict.fromkeys(small, "black")),
    ]
    run = curation.clean(sources, tmp_path / "run", **settings)
    assert set(run.images.filter(status="over_budget").collect()["reason"]) == reasons


def test_the_shortfall_draws_the_groups_level_before_it_fills_the_budget(curate):
    pool = People().crowd(17, 4)
    groups = dict(zip(pool, ["black"] * 5 + ["white"] * 12, strict=True))
    run = curate(pool, ethnicity=groups, balance="identities", budget=8000, **HALVES)
    text = summarise(run)
    assert "scarcity of black caps" in text
    assert text.index("identities: 7 black.") < text.index("995 black, 988 white")


def test_each_identity_has_its_consistency_and_variety(curate):
    people = People(width=512)
    pool = people.crowd(4, 20, 0.8)
    pool["p000"][:5] = [people.person() for _ in range(5)]
    run = curate(pool)
    assert row(run, "identities", identity="p000")["consistency"] == 0.75
    rest = run.identities.filter(pl.col("identity") != "p000").collect()
    assert rest["variety"].to_list() == pytest.approx([1 - 0.8**2] * 3, abs=0.01)
