import csv

import numpy as np
import pytest

from curation.errors import InputError
from curation.images.survey import skin_tint
from tests.images.material import crops_in, faces_in, plan, saved, tinted


@pytest.fixture(scope="module")
def grey(orl, yunet):
    return crops_in(orl, yunet, 10)[:12]


@pytest.mark.parametrize("align", ["auto", "always", "never"])
def test_blue_faces_stop_a_curation(grey, yunet, align):
    with pytest.raises(InputError, match=r"the set are blue.*--colours swapped.*--colours natural"):
        plan([saved(tinted(crop)[..., ::-1]) for crop in grey], yunet, align)


def test_the_setting_fixes_or_overrides_and_embedding_is_exempt(grey):
    blue = [saved(tinted(crop)[..., ::-1]) for crop in grey]
    fixed = plan(blue, "", "never", "swapped").prepare(blue[0])
    assert np.array_equal(fixed.pixels, tinted(grey[0]))
    assert plan(blue, "", "never", "natural").prepare(blue[0]).unchanged
    assert plan(blue, "", "never", check_colours=False).prepare(blue[0]).unchanged


def test_swapped_spares_a_dataset_whose_colours_are_right(grey, caplog):
    assert not plan([saved(tinted(crop)) for crop in grey], "", "never", "swapped").swap_colours
    assert "already has natural colours" in caplog.text


def test_grey_faces_and_a_few_in_blue_light_never_trip_it(grey):
    on_blue = [crop.copy() for crop in grey]
    for crop in on_blue:
        crop[:30] = crop[:, :25] = crop[:, -25:] = (0, 0, 255)
    lit = [tinted(crop)[..., ::-1] for crop in grey[:3]]
    assert skin_tint([]) is skin_tint(grey) is skin_tint(on_blue) is None
    assert skin_tint(grey + lit) is None
    assert skin_tint([tinted(crop) for crop in grey] + lit) == "red"


def test_every_group_and_generator_is_red_and_is_blue_when_swapped(shared, yunet):
    with (shared / "faces/fairface_labels.csv").open() as file:
        race = {row["file"]: row["race"] for row in csv.DictReader(file)}
    sets = {}
    for path, face in faces_in(shared / "faces/fairface", yunet).items():
        sets.setdefault(race[path.name], []).append(face.pixels)
    for path, face in faces_in(shared / "faces/synthetic", yunet).items():
        sets.setdefault(path.parent.name.partition("_")[0], []).append(face.pixels)
    assert len(sets) == 12
    for name, crops in sets.items():
        assert skin_tint(crops) == "red", name
        assert skin_tint([crop[..., ::-1] for crop in crops]) == "blue", name
