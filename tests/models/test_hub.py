"""Named models, through huggingface_hub itself and a small hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

import curation
from curation.errors import InputError
from curation.models import hub
from tests.labels.race_weights import install_race_weights

CONTENT = b"weights" * 100
DIGEST = hashlib.sha256(CONTENT).hexdigest()
NAMED = replace(hub.NAMED["auraface"], sha256=DIGEST)


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", NAMED.revision)
        self.send_header("ETag", f'"{DIGEST}"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.status = [], 200
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setitem(hub.NAMED, "auraface", NAMED)
    yield server
    server.shutdown()
    server.server_close()


def test_a_model_is_downloaded_at_its_pin_and_then_needs_no_network(server):
    path = hub.fetch("auraface", option="--model")
    assert path.read_bytes() == CONTENT
    assert set(server.asked) == {f"/fal/AuraFace-v1/resolve/{NAMED.revision}/glintr100.onnx"}
    server.asked.clear()
    assert hub.fetch("auraface", option="--model") == path
    assert not server.asked


def test_fetched_models_are_found_on_another_machine(server, tmp_path, monkeypatch):
    install_race_weights(tmp_path / "home", monkeypatch)
    catalog = tmp_path / "catalog.yaml"
    catalog.write_text("datasets: {a: {path: a, align: never}}\nrecipes: {r: {sources: [a]}}")
    fetched = curation.fetch("r", tmp_path / "here", catalog, model="auraface")
    assert list(fetched["models"]) == ["auraface", "deepface"]

    (tmp_path / "here").rename(tmp_path / "there")
    variables = {
        name: str(tmp_path / "there") if value == str(tmp_path / "here") else value
        for name, value in fetched["environment"].items()
    }
    doctor = [sys.executable, "-m", "curation", "doctor", "--json"]
    findings = json.loads(subprocess.check_output(doctor, env=os.environ | variables))
    models = {each["what"]: each for each in findings if each["what"].startswith("model ")}
    usable = [what for what, each in models.items() if each["usable"]]
    assert usable == ["model auraface", "model deepface"]
    assert all(str(tmp_path / "there") in models[what]["detail"] for what in usable)
    assert "--detector PATH" in models["model yunet"]["detail"]


def test_a_file_without_the_pinned_hash_is_refused(server):
    hub.fetch("auraface", option="--model").write_bytes(b"other")
    with pytest.raises(InputError, match="pinned SHA-256"):
        hub.fetch("auraface", option="--model")


@pytest.mark.parametrize("status", [401, 403, 404, 503])
def test_a_refusal_fails_at_once_with_the_fix(status, server):
    server.status = status
    with pytest.raises(InputError, match=r"'yunet'.*pass it as --detector PATH"):
        hub.fetch("yunet", option="--detector")
    assert len(server.asked) == 1


def test_an_unreachable_hub_fails_with_the_fix(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=r"'casia-ir50'.*pass it as --model PATH"):
        hub.fetch("casia-ir50", option="--model")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("adaface_ir101", "Did you mean 'adaface-ir101'"),
        ("yunet", "Choose from: adaface-ir101, auraface, casia-ir50"),
        ("absent/model.onnx", "neither a file nor a known name.$"),
        (".", "is a folder"),
    ],
)
def test_a_wrong_name_or_path_is_explained(given, message):
    with pytest.raises(InputError, match=message):
        hub.fetch(given, option="--model")
