import numpy as np
import pytest

from curation.tools import brute_force
from tests.planted import unit


@pytest.mark.parametrize("device", [None, "cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_blocks_give_what_one_product_gives(device, monkeypatch):
    monkeypatch.setattr(brute_force, "BLOCK", 7)
    monkeypatch.setattr(brute_force, "BLOCKS_HELD", 3)
    vectors = unit(np.random.default_rng(0).normal(size=(50, 64)))
    scores = vectors @ vectors.T - 9 * np.eye(50)
    best, nearest = brute_force.best_matches(vectors, vectors, "", device, skip_self=True)
    assert best == pytest.approx(scores.max(axis=1), abs=1e-6)
    assert nearest.tolist() == scores.argmax(axis=1).tolist()
