"""The pages of a run on tables, against its Parquet files and the planted vectors."""

import re

import numpy as np
import polars as pl
import pytest

from curation.review import neighbours
from curation.review.queues import neighbours as neighbours_in
from tests.planted import REAL_NAME, unit
from tests.review.visitor import Visitor, words


@pytest.fixture(scope="module")
def visitor(planted):
    return Visitor(planted.run, show_reference=True)


@pytest.mark.parametrize(
    ("address", "where"),
    [
        ("images", True),
        ("identities", True),
        ("images?status=reference_overlap", pl.col("status") == "reference_overlap"),
        ("images?reason=same_image&source=pool", pl.col("reason") == "same_image"),
        (
            "identities?group=black&q=TWIN",
            (pl.col("ethnicity") == "black") & (pl.col("identity") > "t"),
        ),
        ("images?q=.*", False),
        ("images?status=none&page=%C2%B2&sort=x", False),
    ],
)
def test_pages_hold_each_row_once(planted, visitor, address, where):
    level = address.split("?")[0]
    rows = planted.run.table(level).filter(where).collect()
    names = [card.name for card in visitor.cards(address)]
    assert names == rows["key" if level == "images" else "identity"].to_list()


def test_sorting_by_score(planted, visitor):
    rows = planted.run.identities.filter(status="duplicate_identity").sort("score").collect()
    for sort, step in (("low", 1), ("high", -1)):
        cards = visitor.cards(f"identities?status=duplicate_identity&sort={sort}")
        assert [card.name for card in cards] == rows["identity"].to_list()[::step]


def test_an_identity_shows_its_images_and_its_nearest(planted, visitor):
    own = visitor.card("identities?q=p010", "p010")
    head, outlier, *rest = visitor.cards(f"identity?id={own['id']}")
    assert (head.name, outlier.name) == ("p010", "p010/007")
    assert "--neighbour-threshold" in outlier.markup
    assert sorted(card.name for card in rest[:7]) == [f"p010/00{n}" for n in range(7)]
    centres = {name: unit(images.sum(axis=0)) for name, images in planted.pool.items()}
    centre = unit(planted.pool["p010"][:7].sum(axis=0))
    nearest = sorted(set(centres) - {"p010"}, key=lambda name: -centres[name] @ centre)
    assert rest[7].name == nearest[0]
    assert f"{centres[nearest[0]] @ centre:.3f}" in rest[7].markup


def test_a_queue_takes_both_sides_from_the_threshold_outwards(visitor):
    cards = visitor.cards("queue?check=duplicates")
    pairs = [set(re.findall(r"twin\d|p0\d\d", card.markup)) for card in cards[:4]]
    assert pairs == [{f"twin{n}", f"p00{n}"} for n in (2, 1, 3, 0)]
    _, near_miss, *_ = visitor.cards("queue?check=real-identities")
    assert near_miss.name == "leak1" and f"{REAL_NAME}_1<" in near_miss.markup


def test_a_large_run_finds_its_closest_pairs_exactly(visitor, monkeypatch):
    found = neighbours_in(visitor.review.snapshot).result()
    every = found.closest_pairs(5).top_k(4, by="score").sort("identity")
    monkeypatch.setattr(neighbours, "SAMPLE", 20)
    sampled = found.closest_pairs(5).top_k(4, by="score").sort("identity")
    assert every.drop("score").equals(sampled.drop("score"))
    assert np.allclose(every["score"], sampled["score"], atol=1e-5)


def test_wrong_requests_get_a_message(visitor):
    response = visitor.client.get("identity?id=99999999999999999999")
    assert response.status_code == 400 and "no such image or identity" in words(response.text)
    for form in ({}, {"id": "x"}, {"id": -1}, []):
        assert visitor.client.post("decide", json=form).status_code == 400
    assert visitor.client.post("apply", data={"start": "1"}).status_code == 403
    elsewhere = {"sec-fetch-site": "cross-site"}
    assert visitor.client.post("apply", json={"start": 1}, headers=elsewhere).status_code == 403
    assert not visitor.file.exists()
