import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.errors import InputError
from curation.labels.groups import decide, fold

CLASSES = ("asian", "indian", "black", "white", "middle eastern", "latino hispanic")


@pytest.mark.parametrize(
    ("group", "labels"),
    [
        ("asian", ["Asian", "East Asian", "southeast_asian", "South-East Asian", "eastasian"]),
        ("black", ["BLACK", "African", " african  american "]),
        ("indian", ["Indian", "South Asian"]),
        ("white", ["Caucasian", "Middle Eastern", "Latino_Hispanic", "Hispanic/Latino"]),
        ("other", ["Other"]),
    ],
)
def test_usual_spellings_fold(group, labels):
    assert {fold(label, {}) for label in labels} == {group}


def test_the_fold_setting_moves_a_label_or_admits_a_new_one():
    assert fold("Latino_Hispanic", {"latino hispanic": "other"}) == "other"
    assert fold("pacific islander", {"Pacific_Islander": "asian"}) == "asian"
    with pytest.raises(InputError, match=r"'Pacific_Islander'.*fold: \{pacific islander: other\}"):
        fold("Pacific_Islander", {})


def test_a_groups_finer_labels_vote_together():
    probabilities = np.array([[0, 0.4, 0, 0.25, 0.35, 0]], np.float32)
    assert decide(probabilities, CLASSES, {}, 0).row(0) == (
        "white",
        "middle eastern",
        pytest.approx(0.6),
    )
    assert decide(probabilities, CLASSES, {"middle eastern": "other"}, 0)["value"][0] == "indian"
    assert decide(probabilities, CLASSES, {}, 0.7).row(0) == (None, None, pytest.approx(0.6))
    assert decide(probabilities[:0], CLASSES, {}, 0).is_empty()


@given(st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_decisions_equal_a_plain_count(seed, least):
    rows = np.random.default_rng(seed).dirichlet(np.ones(6), 20).astype(np.float32)
    for row, (group, _, confidence) in zip(
        rows, decide(rows, CLASSES, {}, least).rows(), strict=True
    ):
        totals = {"asian": row[0], "indian": row[1], "black": row[2], "white": row[3:].sum()}
        assert confidence == pytest.approx(max(totals.values()), abs=1e-6)
        assert group == (max(totals, key=totals.get) if confidence >= least else None)
