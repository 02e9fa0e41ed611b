import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax

from curation.errors import InputError
from curation.labels import open_labeller
from tests.labels.race_weights import install_race_weights, race_matrix

COLOURS = np.array([[255, 0, 0], [1, 1, 0], *np.random.default_rng(0).integers(0, 256, (15, 3))])
FACES = np.broadcast_to(COLOURS[:, None, None].astype(np.uint8), (len(COLOURS), 112, 112, 3))


def deepface(device="cpu"):
    return open_labeller("deepface", device=device, model_fingerprint=None)


@pytest.mark.parametrize("batch", ["n", 1])
def test_the_model_sees_blue_first_from_0_to_1(tmp_path, monkeypatch, batch):
    install_race_weights(tmp_path, monkeypatch, batch=batch)
    labeller = deepface()
    assert labeller.classes[:4] == ("asian", "indian", "black", "white")
    expected = softmax(COLOURS[:, ::-1] / 255 @ race_matrix(), axis=1)
    together = labeller.probabilities(FACES)
    assert np.allclose(together, expected, atol=2e-3)
    assert np.allclose(labeller.probabilities(FACES[3:4]), together[3:4], atol=1e-3)
    assert labeller.probabilities(FACES[:0]).shape == (0, 6)


def test_it_agrees_with_analyze_and_leaves_the_process_as_it_was(tmp_path, monkeypatch):
    install_race_weights(tmp_path, monkeypatch)
    code = """
import os, sys, warnings
import numpy as np
from curation.labels import open_labeller
before = set(os.environ)
labeller = open_labeller("deepface", device="cpu", model_fingerprint=None)
face = (np.random.default_rng(0).random((1, 112, 112, 3)) * [250, 90, 30]).astype(np.uint8)
ours = labeller.probabilities(face)[0]
assert ("ignore", None, Warning, None, 0) not in warnings.filters
assert not [name for name in os.environ if "DEEPFACE" in name and name not in before]
assert "torch" not in sys.modules
os.environ["DEEPFACE_ONNX_PROVIDERS"], os.environ["DEEPFACE_BACKEND_ENGINE"] = "cpu", "onnx"
from deepface import DeepFace
[theirs] = DeepFace.analyze(face[0, ..., ::-1], ["race"], detector_backend="skip", silent=True)
assert np.allclose(ours * 100, [theirs["race"][name] for name in labeller.classes], atol=0.01)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_fingerprint_follows_the_weights(tmp_path, monkeypatch):
    prints = []
    for folder, seed in (("a", 0), ("b", 0), ("b", 1)):
        install_race_weights(tmp_path / folder, monkeypatch, matrix=race_matrix(seed))
        prints.append(deepface().fingerprint)
    assert prints[0] == prints[1] != prints[2]


@pytest.mark.parametrize("fault", ["missing", "cut off", "not deepface's"])
def test_bad_weights_say_how_to_supply_them(tmp_path, monkeypatch, capfd, fault):
    matrix = race_matrix()[:, :2].copy() if fault == "not deepface's" else None
    path = install_race_weights(tmp_path, monkeypatch, matrix=matrix)
    if fault == "missing":
        path.unlink()
    elif fault == "cut off":
        os.truncate(path, 150)
    with pytest.raises(InputError, match=rf"{fault}.*--labeller none") as refusal:
        deepface()
    assert str(path) in str(refusal.value)
    assert capfd.readouterr() == ("", "")


def test_cuda_never_falls_back_silently(tmp_path, monkeypatch, caplog):
    """As on a machine where torch has a GPU and ONNX Runtime has none."""
    install_race_weights(tmp_path, monkeypatch)
    monkeypatch.setattr("curation.models.devices.resolve_device", lambda _: "cuda")
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(InputError, match="--device cuda"):
        deepface("cuda")
    assert deepface("auto").probabilities(FACES[:1]).shape == (1, 6)
    assert "Using the CPU" in caplog.text


def test_none_is_no_labeller():
    assert open_labeller("none", device="cpu", model_fingerprint=None) is None
