import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.errors import InputError
from curation.images import template
from curation.images.detect import load_detector
from curation.images.prepare import Preparation
from curation.images.template import TEMPLATE
from tests.images.material import crops_in, embed_with, faces_in, files_in, plan, saved


@pytest.fixture(scope="module")
def crops(orl, yunet):
    return crops_in(orl, yunet, 10)


@pytest.fixture(scope="module")
def always(yunet):
    return plan([], yunet, "always")


def likeness(first, second):
    inner = np.s_[36:96, 36:76, 0]
    return np.corrcoef(first[inner].ravel(), second[inner].ravel())[0, 1]


@given(st.integers(0, 2**32 - 1))
def test_the_fit_is_the_least_squares_similarity(seed):
    points = np.random.default_rng(seed).uniform(0, 500, (5, 2)).astype(np.float32)
    equations = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, dx, dy = np.linalg.lstsq(np.array(equations, float), TEMPLATE.ravel(), rcond=None)[0]
    assert np.allclose(template.fit(points), [[a, -b, dx], [b, a, dy]], atol=1e-4)


@pytest.mark.parametrize("scale", [1, 2.5, 7.3])
def test_a_warp_puts_each_landmark_on_the_template(scale):
    points = TEMPLATE @ np.array([[0.96, 0.28], [-0.28, 0.96]]) * scale + 40 * scale
    y, x = np.mgrid[: int(200 * scale), : int(200 * scale)]
    spot = np.exp(-((x - points[2, 0]) ** 2 + (y - points[2, 1]) ** 2) / (3 * scale) ** 2)
    crop = template.warp(np.dstack([255 * spot] * 3).astype(np.uint8), template.fit(points))
    moments = cv2.moments(crop[..., 0])
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert np.abs(centre - TEMPLATE[2]).max() < 0.1


def test_aligned_orl_faces_are_told_apart(orl, yunet, sface, tmp_path):
    faces = faces_in(orl, yunet, 5)
    assert len(faces) == len(files_in(orl)[::5])
    # The wheel keeps a stray JPEG of person 14 in person 10's folder.
    faces = {path: face for path, face in faces.items() if path.suffix == ".pgm"}
    vectors = embed_with(sface, tmp_path)([face.pixels for face in faces.values()])
    people = np.array([path.parent.name for path in faces])
    nearest = (vectors @ vectors.T - 2 * np.eye(len(people))).argmax(axis=1)
    assert (people[nearest] == people).mean() > 0.97


@pytest.mark.parametrize(("size", "middle", "aside"), [(400, 90, 130), (2000, 130, 500)])
def test_the_most_central_face_is_taken(crops, always, size, middle, aside):
    scene = np.full((size, size, 3), 90, np.uint8)
    scene[:aside, :aside] = cv2.resize(crops[0], (aside, aside))
    at = (size - middle) // 2
    scene[at : at + middle, at : at + middle] = cv2.resize(crops[1], (middle, middle))
    taken = always.prepare(saved(scene, "BMP")).pixels
    assert likeness(taken, crops[1]) > max(0.7, likeness(taken, crops[0]))


@pytest.mark.parametrize("side", [64, 112, 1024])
def test_a_face_that_fills_the_frame_is_found(crops, yunet, side):
    detector = load_detector(str(yunet))
    for crop in crops[:15]:
        points = detector.landmarks(cv2.resize(crop[32:104, 20:92], (side, side)))
        assert template.displacement(points * 72 / side + [20, 32]) < 12


@pytest.mark.parametrize("shape", [(250, 250), (112, 112), (1, 1), (2, 3000)])
def test_a_blank_or_noisy_image_has_no_face(always, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert always.prepare(saved(noise)) == always.prepare(saved(noise * 0)) == "no_face"


def test_crops_do_not_depend_on_thread_or_order(orl, always):
    grey = [cv2.imread(str(path)) for path in files_in(orl)[::40]]
    files = [saved(cv2.resize(face, None, fx=k, fy=k), "BMP") for face in grey for k in (1, 2, 5)]
    alone = [always.prepare(data) for data in files]
    with ThreadPoolExecutor(3) as pool:
        shuffled = list(pool.map(pickle.loads(pickle.dumps(always)).prepare, files[::-1]))[::-1]
    for first, second in zip(alone, shuffled, strict=True):
        assert np.array_equal(first.pixels, second.pixels)
        assert np.array_equal(first.measures, second.measures)


def test_auto_leaves_aligned_crops_alone_and_aligns_other_sizes(crops, orl, yunet):
    preparation = plan(map(saved, crops), yunet)
    face = preparation.prepare(saved(crops[0]))
    assert face.unchanged and np.array_equal(face.pixels, crops[0])
    assert np.array_equal(preparation.prepare(files_in(orl)[0].read_bytes()).pixels, crops[0])


@pytest.mark.parametrize("every", [1, 8])
def test_auto_aligns_a_set_with_crops_off_the_template(crops, yunet, every):
    shift = np.array([[0.8, 0, 0], [0, 0.8, 0]])
    mixed = [crop if at % every else template.warp(crop, shift) for at, crop in enumerate(crops)]
    face = plan(map(saved, mixed), yunet).prepare(saved(mixed[0]))
    assert not face.unchanged and likeness(face.pixels, crops[0]) > 0.7


def test_crops_that_the_sample_missed_are_aligned(orl, yunet):
    assert plan([files_in(orl)[0].read_bytes(), None, b"junk"], yunet).align == "always"


@pytest.mark.parametrize("align", ["auto", "never"])
def test_96x112_is_padded(crops, yunet, align):
    files = [saved(crop[:, 8:104]) for crop in crops]
    padded = plan(files, yunet, align).prepare(files[0]).pixels
    assert np.array_equal(padded, np.pad(crops[0][:, 8:104], ((0, 0), (8, 8), (0, 0))))


def test_never_keeps_proportions_says_so_and_needs_no_detector(caplog):
    wide = saved(np.full((100, 200, 3), 255, np.uint8))
    crop = plan([wide], "missing.onnx", "never").prepare(wide).pixels
    assert crop[28:84].all() and not crop[:28].any() and not crop[84:].any()
    assert "200x100" in caplog.text


def test_a_detector_that_cannot_load_names_the_fixes(tmp_path, yunet, sface, capfd):
    (tmp_path / "half.onnx").write_bytes(yunet.read_bytes()[:50_000])
    (tmp_path / "empty.onnx").touch()
    for path in ("yunet", sface, *(tmp_path / f"{name}.onnx" for name in ("half", "empty", "no"))):
        with pytest.raises(InputError, match=r"--detector.*--align never"):
            plan([], path)
    assert capfd.readouterr() == ("", "")


def test_the_fingerprint_follows_content_and_not_paths(tmp_path, yunet, always):
    (tmp_path / "copy.onnx").write_bytes(yunet.read_bytes())
    assert plan([], tmp_path / "copy.onnx", "always").fingerprint == always.fingerprint
    assert Preparation.model_validate_json(always.model_dump_json()) == always
    changes = [{}, {"align": "other_sizes"}, {"swap_colours": True}, {"detector_sha256": "0"}]
    changed = [always.model_copy(update=change) for change in changes]
    assert len({each.fingerprint for each in changed}) == len(changes)
    with pytest.raises(InputError, match="not the file"):
        changed[-1].prepare(saved(np.zeros((9, 9), np.uint8)))


def test_judging_stored_measures_loads_no_vision_library():
    code = (
        "import sys, curation.images.quality, curation.images.survey, curation.occlusion;"
        "sys.exit('cv2' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("lfw_aligned/p00*/*", "other_sizes"),
        ("synthetic/orig_*/*", "other_sizes"),
        ("synthetic/orig_synface/*", "other_sizes"),
        ("synthetic/disco_*/*", "always"),
        ("synthetic/*/*", "always"),
    ],
)
def test_the_template_check_on_public_sets(shared, yunet, pattern, expected):
    files = [path.read_bytes() for path in sorted((shared / "faces").glob(pattern))[:200]]
    assert plan(files, yunet, colours="natural").align == expected


def test_aligned_profiles_are_not_taken_for_misalignment(shared, yunet):
    faces = faces_in(shared / "faces/synthetic", yunet)
    profiles = [saved(face.pixels, "BMP") for path, face in faces.items() if "vigface" in str(path)]
    assert len(profiles) == 150
    assert plan(profiles, yunet).align == "other_sizes"
