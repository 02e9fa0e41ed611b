import numpy as np
import pytest

from curation.algorithms.cleaning.calibration import Threshold
from curation.algorithms.cleaning.clean import Fate
from tests.cleaning import cleaned, fates
from tests.planted import People, unit


def test_thresholds_follow_the_strangers_and_duplicate_identities_do_not_move_them():
    people = People(width=256)  # Strangers deviate by 1 / 16.
    distinct = [people.person() for _ in range(100)]
    for persons in (distinct, distinct[:50] * 2):
        found = cleaned([people.near(person, 0.8, 6) for person in persons])
        assert found.neighbour_threshold.value == pytest.approx(2.3 / 16, abs=0.01)
        assert found.stranger_cut.value == pytest.approx(3 / 16, abs=0.01)


def test_a_loose_source_gets_the_lenient_cut_unless_its_threshold_is_set():
    folders = [*People(width=256).crowd(200, similarity=0.3, images=20).values()]
    assert cleaned(folders).stranger_cut.value == pytest.approx(2.3 / 16, abs=0.01)
    found = cleaned(folders, neighbour_threshold=0.15)
    assert found.neighbour_threshold == Threshold(0.15, "set")
    assert found.stranger_cut.value == pytest.approx(3 / 16, abs=0.01)


@pytest.mark.parametrize("count", [1, 9])
def test_a_small_source_gets_the_papers_threshold(count):
    found = cleaned([*People().crowd(count).values()])
    unmeasured = Threshold(0.3, "too few identities to measure")
    assert (found.neighbour_threshold, found.stranger_cut) == (unmeasured, unmeasured)
    assert (found.fate == Fate.KEPT).all()


def test_a_model_whose_strangers_are_alike_is_cleaned_as_well_as_any():
    people = People()
    folders = [*people.crowd(40).values()]
    folders[0][0] = people.person()
    folders[1][:3] = people.near(people.person(), 0.85, 3)
    shifted = [unit(np.insert(own, 0, 1.3, axis=1)) for own in folders]
    assert shifted[2][0] @ shifted[3][0] > 0.55
    assert fates(shifted) == fates(folders)
    assert np.count_nonzero(cleaned(shifted).fate) == 4


def test_a_collapsed_generator_is_left_for_separation_to_report():
    people = People()
    found = cleaned(np.split(people.near(people.person(), 0.8, 240), 30))
    assert found.neighbour_threshold == Threshold(0.3, "identities too alike to measure")
    assert (found.fate == Fate.KEPT).all()
