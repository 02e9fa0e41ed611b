import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.images.measures import measure
from curation.images.prepare import MEASURES, Preparation
from curation.images.quality import REASONS, judge
from curation.occlusion import occlude
from tests.images.material import FAULTS, crops_in, exposed, faces_in, plan, saved, shrunk, tinted


def reasons(crops, level="default"):
    faces = [Preparation().prepare(saved(crop, "JPEG", quality=90)) for crop in crops]
    return verdicts(faces, level)


def verdicts(faces, level="default"):
    return np.array([*REASONS, "fine"])[judge(np.array([f.measures for f in faces]), level)[0]]


@pytest.fixture(scope="module")
def crops(orl, yunet):
    return crops_in(orl, yunet, 5)


@pytest.fixture(scope="module")
def portraits(crops):
    colour = [tinted(crop) for crop in crops]
    kept = [
        crop for crop, why in zip(colour, reasons(colour, "strict"), strict=True) if why == "fine"
    ]
    assert len(kept) > len(crops) / 2
    return kept


@pytest.mark.parametrize("name", FAULTS)
def test_planted_faults_are_named(crops, name):
    spoil, reason = FAULTS[name]
    assert (reasons(map(spoil, crops)) == reason).mean() >= 0.95


@pytest.mark.parametrize("gain", [1, 0.4])
def test_sound_faces_stay_whatever_their_tone(crops, gain):
    assert set(reasons(tinted(exposed(gain)(crop)) for crop in crops)) == {"fine"}


def test_a_small_face_in_a_larger_photo_is_too_small(crops, yunet):
    photo = np.pad(shrunk(30)(crops[0]), ((100, 100), (100, 100), (0, 0)))
    face = plan([], yunet, "always").prepare(saved(photo))
    reason, value = judge(face.measures[None], "default")
    assert REASONS[reason[0]] == "too_small" and value[0] == pytest.approx(30, abs=5)


def test_strict_drops_side_light_dark_glasses_and_masks(portraits):
    def dark_glasses(crop):
        crop = crop.copy()
        crop[44:63, 25:52] = crop[44:63, 60:87] = 25
        return crop

    rng = np.random.default_rng(0)
    ramp = np.linspace(-0.3, 1.3, 112).clip(0.1, 1)[None, :, None]
    spoilt = {
        "uneven_light": [(crop * ramp).astype(np.uint8) for crop in portraits],
        "eyes_covered": [dark_glasses(crop) for crop in portraits],
        "face_covered": [occlude(crop, rng, ["mask"]).pixels for crop in portraits],
    }
    for reason, faces in spoilt.items():
        given_reasons = reasons(faces, "strict")
        assert (given_reasons != "fine").mean() >= 0.9
        assert (given_reasons == reason).mean() >= 0.5
        assert (reasons(faces) == "fine").mean() >= 0.95


@given(st.integers(0, 2**32 - 1), st.integers(0, 255), st.integers(0, 255))
def test_measures_are_finite_and_strict_includes_default(seed, low, spread):
    noise = np.random.default_rng(seed).integers(low, low + spread + 1, (112, 112, 3))
    measures = measure(noise.clip(0, 255).astype(np.uint8), 112)[None]
    assert measures.shape == (1, len(MEASURES)) and np.isfinite(measures).all()
    default, strict, off = (judge(measures, level)[0][0] for level in ("default", "strict", "off"))
    assert off == -1 and default in (-1, strict)


def test_missing_measures_pass():
    reason, value = judge(np.full((2, len(MEASURES)), np.nan, np.float32), "strict")
    assert reason.tolist() == [-1, -1] and np.isnan(value).all()


def test_lfw_and_the_synthetic_profiles_stay(shared, yunet):
    lfw = faces_in(shared / "faces/lfw_aligned", yunet, 3)
    assert (verdicts(lfw.values()) != "fine").mean() <= 0.01
    synthetic = faces_in(shared / "faces/synthetic", yunet)
    assert len(synthetic) == 330 and set(verdicts(synthetic.values())) == {"fine"}


def test_strict_drops_most_of_a_set_of_profiles(shared, yunet):
    faces = faces_in(shared / "faces/synthetic", yunet)
    turned = np.array(["vigface" in str(path) for path in faces])
    frontal = np.array(["disco_exp" in str(path) or "idiff_two" in str(path) for path in faces])
    dropped = verdicts(faces.values(), "strict") == "not_frontal"
    assert dropped[turned].mean() > 0.6 and dropped[frontal].mean() < 0.25


def test_removal_is_even_over_fairface_groups(shared, yunet):
    faces = faces_in(shared / "faces/fairface", yunet)
    kept = {
        path.name
        for path, why in zip(faces, verdicts(faces.values()), strict=True)
        if why == "fine"
    }
    groups = {}
    with (shared / "faces/fairface_labels.csv").open() as file:
        for row in csv.DictReader(file):
            groups.setdefault(row["race"], []).append(row["file"] not in kept)
    rates = [np.mean(removed) for removed in groups.values()]
    assert len(rates) == 7 and max(rates) - min(rates) <= 0.02
