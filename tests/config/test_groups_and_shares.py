import pytest

from curation.config.attributes import STANDARD, shares_of
from curation.errors import InputError

VALUES = {"gender": STANDARD["gender"], "pose": ["front", "left profile"]}


def test_a_values_share_is_spread_over_its_groups():
    assert shares_of(VALUES, {"Left_Profile": 0.6, "male_front": 0.4}) == {
        "female_left profile": 0.3,
        "male_front": 0.4,
        "male_left profile": 0.3,
    }


def test_other_is_a_group_only_where_it_is_named():
    assert len(shares_of(STANDARD, {})) == 8
    assert list(shares_of(STANDARD, {"male": 1}).values()) == [0.25] * 4
    assert shares_of(STANDARD, {"other": 1}) == {"other_female": 0.5, "other_male": 0.5}


def test_shares_that_overlap_or_are_ambiguous_are_refused():
    with pytest.raises(InputError, match="'male_front' twice"):
        shares_of(VALUES, {"male": 0.5, "front": 0.5})
    with pytest.raises(InputError, match="unknown group 'no'"):
        shares_of({"hat": ["no", "yes"], "beard": ["no", "yes"]}, {"no": 1})
