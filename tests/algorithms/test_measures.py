import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.algorithms import measures
from curation.algorithms.chance import threshold_for
from curation.pipeline.results import evidence
from tests.planted import People, unit


def by_definition(identities):
    centres = [unit(images.sum(axis=0)) for images in identities]
    kept = []
    for centre in centres:
        if all(centre @ other <= 0.3 for other in kept):
            kept.append(centre)
    pairs = [(each @ each.T)[np.triu_indices(len(each), 1)].mean() for each in identities]
    spectrum = np.linalg.eigvalsh(np.array(centres) @ np.array(centres).T / len(centres))
    return {
        "identities": len(identities),
        "uniqueness": len(kept) / len(centres),
        "consistency": np.mean(
            [(each @ centre > 0.3).mean() for each, centre in zip(identities, centres, strict=True)]
        ),
        "variety": 1 - np.mean(pairs),
        "diversity": pytest.approx(1 / np.sum(spectrum**2), abs=0.06),
    }


def test_the_recorded_measures_follow_their_definitions(curate_sources):
    people = People(1, width=512)
    pool = people.crowd(20)
    pool["twin"] = people.near(unit(pool["p000"].sum(axis=0)), 0.85, 5)
    pool["p001"][:2] = [people.person(), people.person()]
    run = curate_sources("run", {"gan": pool}, budget=100)
    keys = run.manifest.group_by("identity").agg("key").collect()
    selected = [pool[name][[int(key[-3:]) for key in own]] for name, own in keys.iter_rows()]

    found = run.entry("gan")["measures"]
    assert found["before"] == pytest.approx(by_definition(list(pool.values())), abs=1e-4)
    assert found["after"] == pytest.approx(by_definition(selected), abs=1e-4)
    assert found["before"]["uniqueness"] < found["after"]["uniqueness"] == 1
    assert found["before"]["consistency"] < found["after"]["consistency"] == 1


def test_a_large_source_is_sampled_and_the_page_says_so(curate_sources, monkeypatch):
    monkeypatch.setattr(evidence, "MEASURED_IDENTITIES", 50)
    monkeypatch.setattr(evidence, "MULTIPLICATIONS", 1)
    run = curate_sources("run", {"gan": People().crowd(120, images=3)})
    page = (run.path / "report.html").read_text()
    assert run.entry("gan")["measures"]["before"]["identities"] == 50
    assert "a seeded sample" in page
    assert "from a sample of 100 separated identities" in page


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([1, 7, 2048]))
def test_nearest_other_equals_brute_force(seed, owners, tile):
    rng = np.random.default_rng(seed)
    gallery, queries = unit(rng.normal(size=(30, 8))), unit(rng.normal(size=(9, 8)))
    gallery_owner, owner = np.sort(rng.integers(owners, size=30)), rng.integers(owners, size=9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(measures, "_TILE", tile)
        index, score = measures.nearest_other(queries, owner, gallery, gallery_owner)
    product = np.where(owner[:, None] == gallery_owner, -np.inf, queries @ gallery.T)
    assert score == pytest.approx(product.max(axis=1), abs=1e-6)
    assert (index == np.where(np.isinf(score), -1, product.argmax(axis=1))).all()


@given(st.integers(0, 999), st.integers(1, 400), st.floats(0.001, 0.99))
def test_the_threshold_for_a_rate_is_the_lowest_that_holds_it(seed, count, rate):
    scores = np.random.default_rng(seed).random(count, np.float32)
    threshold = threshold_for(scores, rate)
    if rate * count < 1 - 1e-9:
        assert threshold is None
    else:
        over = [np.mean(scores.astype(float) > each) for each in (threshold, threshold - 0.001)]
        assert over[0] <= rate + 1e-9 < over[1]
