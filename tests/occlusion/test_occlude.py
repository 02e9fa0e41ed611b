import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.config.settings import OCCLUSIONS
from curation.errors import InputError
from curation.images.template import TEMPLATE
from curation.occlusion import find_landmarks, occlude
from curation.occlusion.head import Head
from curation.occlusion.textures import patterns
from tests.images.material import crops_in, embed_with, faces_in

SKIN = np.full((112, 112, 3), (197, 141, 113), np.uint8)
# A face in profile, looking to the image's right.
PROFILE = np.array([[58, 50], [72, 51], [86, 70], [62, 92], [73, 92]], np.float32)
seeds = st.integers(0, 2**32 - 1)


def changed(kind, seed, landmarks=None):
    return (occlude(SKIN, np.random.default_rng(seed), [kind], landmarks).pixels != SKIN).any(
        axis=2
    )


def at(picture, points):
    x, y = np.rint(points).astype(int).T
    return picture[y, x]


@given(seeds, st.sampled_from(OCCLUSIONS), st.floats(0, 8))
def test_an_occlusion_is_seeded_and_leaves_its_input_alone(seed, kind, jitter):
    landmarks = TEMPLATE + np.random.default_rng(seed).normal(0, jitter, (5, 2))
    before = SKIN.copy()
    first, again = (occlude(SKIN, np.random.default_rng(seed), [kind], landmarks) for _ in "12")
    assert np.array_equal(SKIN, before) and np.array_equal(first.pixels, again.pixels)
    assert (first.pixels.shape, first.pixels.dtype, first.kind) == (SKIN.shape, np.uint8, kind)
    assert 0 < first.coverage == again.coverage < 0.6


@given(
    seeds, st.sampled_from([TEMPLATE, TEMPLATE * 0.8 + 5, PROFILE, [112, 0] + PROFILE * [-1, 1]])
)
def test_worn_things_follow_the_landmarks(seed, landmarks):
    if landmarks[0, 0] > landmarks[1, 0]:
        landmarks = landmarks[[1, 0, 2, 4, 3]]
    mask, sunglasses = changed("mask", seed, landmarks), changed("sunglasses", seed, landmarks)
    assert at(mask, landmarks[2:]).all() and not at(mask, landmarks[:2]).any()
    assert not at(sunglasses, landmarks[3:]).any()
    near_eye = landmarks[:2][np.abs(landmarks[:2, 0] - landmarks[2, 0]).argmax()]
    assert at(sunglasses, near_eye)
    assert at(changed("mask_sunglasses", seed, landmarks), [near_eye, *landmarks[2:]]).all()


def test_the_pose_is_read_from_the_landmarks():
    assert Head(TEMPLATE).yaw == 0 and Head(TEMPLATE * 2).scale == pytest.approx(2)
    assert np.degrees(Head(PROFILE).yaw) > 55


@given(seeds)
def test_bars_are_vertical_and_leave_most_of_the_face(seed):
    bars = changed("bars", seed)
    assert (bars == bars[0]).all() and 0 < bars[0, 18:94].mean() < 0.45


@given(seeds)
def test_coverage_is_the_mean_change_inside_the_face(seed):
    result = occlude(SKIN, np.random.default_rng(seed), ["mask", "sunglasses"])
    y, x = np.mgrid[:112, :112]
    face = (
        (y >= 39)
        & (((x - 56) / 38) ** 4 + ((y - 72) / 43) ** 4 < 1)
        & (y < 118 - (x - 56) ** 2 / 50)
    )
    change = np.abs(result.pixels.astype(int) - SKIN)[face].mean() / 255
    assert result.coverage == pytest.approx(change, rel=0.15)


def test_kinds_shapes_and_textures_vary():
    rng = np.random.default_rng(0)
    assert {occlude(SKIN, rng).kind for _ in range(60)} == set(OCCLUSIONS)
    for kind in OCCLUSIONS:
        assert len({changed(kind, seed).tobytes() for seed in range(30)}) >= 29
    assert len({pattern.tobytes() for pattern in patterns()}) == 30


def test_bad_arguments_are_named():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="Did you mean 'mask'"):
        occlude(SKIN, rng, ["masks"])
    with pytest.raises(InputError, match="112x112"):
        occlude(SKIN[:, :96], rng)


def test_landmarks_are_found_or_none(orl, yunet):
    assert np.abs(find_landmarks(crops_in(orl, yunet, 10)[0], str(yunet)) - TEMPLATE).max() < 10
    assert find_landmarks(SKIN, str(yunet)) is None


def test_no_face_is_covered_beyond_recognition(orl, yunet, sface, tmp_path):
    crops = list({p.parent: face.pixels for p, face in faces_in(orl, yunet, 10).items()}.values())
    embed, rng = embed_with(sface, tmp_path), np.random.default_rng(0)
    gallery = embed(crops)
    for kind in OCCLUSIONS:
        covered = [
            occlude(c, rng, [kind], find_landmarks(c, str(yunet))).pixels for c in crops[:20]
        ]
        similarity = embed(covered) @ gallery.T
        assert similarity.argmax(axis=1).tolist() == list(range(20)), kind
        assert similarity.diagonal().min() > 0.3, kind
