import os
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from scipy.special import softmax

from curation.config.recipe import Job
from curation.errors import InputError
from curation.labels import open_labellers
from curation.labels.deepface_model import weights_of
from curation.tools.fetch import fetch_models
from tests.labels.race_weights import install_gender_and_age, install_race_weights, race_matrix

COLOURS = np.array([[255, 0, 0], [1, 1, 0], *np.random.default_rng(0).integers(0, 256, (15, 3))])
FACES = np.broadcast_to(COLOURS[:, None, None].astype(np.uint8), (len(COLOURS), 112, 112, 3))


def deepface(device="cpu", attribute="ethnicity"):
    return open_labellers("deepface", [attribute], device=device, model_fingerprint=None)[attribute]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("batch", ["n", 1])
def test_the_model_sees_blue_first_from_0_to_1(tmp_path, monkeypatch, batch, device):
    install_race_weights(tmp_path, monkeypatch, batch=batch)
    labeller = deepface(device)
    assert labeller.classes[:4] == ("asian", "indian", "black", "white")
    expected = softmax(COLOURS[:, ::-1] / 255 @ race_matrix(), axis=1)
    together = labeller.probabilities(FACES)
    assert np.allclose(together, expected, atol=2e-3)
    assert np.allclose(labeller.probabilities(FACES[3:4]), together[3:4], atol=1e-3)
    assert labeller.probabilities(FACES[:0]).shape == (0, 6)


def test_it_agrees_with_analyze_and_leaves_the_process_as_it_was(tmp_path, monkeypatch):
    install_gender_and_age(tmp_path, monkeypatch)
    install_race_weights(tmp_path, monkeypatch)
    code = """
import os, sys, warnings
import numpy as np
from curation.labels.deepface_model import DeepfaceModel
before = set(os.environ)
labeller = DeepfaceModel("ethnicity", "cpu")
face = (np.random.default_rng(0).random((1, 112, 112, 3)) * [250, 90, 30]).astype(np.uint8)
ours = labeller.probabilities(face)[0]
gender, age = (DeepfaceModel(each, "cpu") for each in ("gender", "age"))
genders = dict(zip(gender.classes, gender.probabilities(face)[0] * 100))
band = age.classes[age.probabilities(face).argmax()]
assert ("ignore", None, Warning, None, 0) not in warnings.filters
assert not [name for name in os.environ if "DEEPFACE" in name and name not in before]
assert "torch" not in sys.modules
os.environ["DEEPFACE_ONNX_PROVIDERS"], os.environ["DEEPFACE_BACKEND_ENGINE"] = "cpu", "onnx"
from deepface import DeepFace
actions = ["race", "gender", "age"]
[theirs] = DeepFace.analyze(face[0, ..., ::-1], actions, detector_backend="skip", silent=True)
assert np.isclose(genders["female"], theirs["gender"]["Woman"], atol=0.01)
assert (band, theirs["age"] // 10) == ("60-69", 6)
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


def test_cuda_never_falls_back_silently(tmp_path, monkeypatch, driver, caplog):
    """As on a machine where torch has a GPU and ONNX Runtime has none."""
    install_race_weights(tmp_path, monkeypatch)
    driver(torch_works=True)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(InputError, match="--device cuda"):
        deepface("cuda")
    assert deepface("auto").probabilities(FACES[:1]).shape == (1, 6)
    assert "Using the CPU" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_it_keeps_to_the_cores_that_the_process_may_use(tmp_path, monkeypatch):
    install_race_weights(tmp_path, monkeypatch)
    code = """
import os
os.sched_setaffinity(0, allowed := {min(os.sched_getaffinity(0))})
from curation.labels.deepface_model import DeepfaceModel
import onnxruntime, deepface.modules.preprocessing
before = set(os.listdir("/proc/self/task"))
labeller = DeepfaceModel("ethnicity", "cpu")
assert set(os.listdir("/proc/self/task")) <= before
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_download_shows_its_progress(tmp_path, monkeypatch, capfd):
    served = install_race_weights(tmp_path / "served", monkeypatch)
    monkeypatch.setenv("DEEPFACE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.is_offline_mode", lambda: False)
    weights, _ = weights_of("ethnicity")
    handler = partial(SimpleHTTPRequestHandler, directory=served.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{served.name}"
        monkeypatch.setattr("deepface.models.demography.onnx.Race.WEIGHTS_URL", [url])
        deepface()
        server.shutdown()
    output, messages = capfd.readouterr()
    assert (weights.read_bytes(), output) == (served.read_bytes(), "")
    assert "100%" in messages


def test_none_is_no_labeller():
    assert open_labellers("none", ["ethnicity"], device="cpu", model_fingerprint=None) == {}


def test_fetch_gathers_the_models_that_a_recipe_balances_by(tmp_path, monkeypatch):
    install_race_weights(tmp_path / "home", monkeypatch)
    install_gender_and_age(tmp_path / "home", monkeypatch)
    settings = {"model": "own.onnx", "align": "never", "balance_by": ["age", "pose"]}
    job = Job(sources=[{"name": "a", "path": str(tmp_path / "a")}], settings=settings)
    fetch_models(job, tmp_path / "out")
    fetched = {path.name for path in (tmp_path / "out").rglob("*.onnx")}
    assert fetched == {"race_model_single_batch.onnx", "age_model_weights.onnx"}
