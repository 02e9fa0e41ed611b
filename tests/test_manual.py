"""Run what the manual shows, page by page, in a folder laid out as its examples assume.

The demo's faces stand in for every dataset, and its model for every named one.
"""

import importlib
import io
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import constants
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import curation
from curation.cli import main, make_app
from curation.config.catalog import Catalog
from curation.drawn import inputs
from curation.evaluation.packs import write_pack
from curation.models import hub
from tests.labels.race_weights import install_race_weights

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SMALLER = {
    "--holdout 500": "--holdout 10",
    "--min-images 50 --max-images 50": "--min-images 5 --max-images 5",
    "--out validation": "--out validation --pairs 20",
    "ir18": "thin",
    "train run": "train run --steps 2 --batch-size 4",
}
ELSEWHERE = {
    "uv run pytest": "this suite",
    "pip install": "test_wheel.py builds what it installs",
    "uv pip install": "not run: it replaces the builds under test",
    "export ": "flows/test_runs.py",
    "prefect ": "flows/test_runs.py",
}
PYTHON_ELSEWHERE = {"queries.md": "runs/test_queries.py", "scheduling.md": "flows/test_runs.py"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(block):
    return block.replace("\\\n", "").splitlines()


@pytest.fixture(scope="module")
def material(tmp_path_factory, yunet):
    folder = tmp_path_factory.mktemp("manual")
    inputs.draw_inputs(folder / "drawn")
    data, names = folder / "data", ("generated", "dcface", "labelled")
    for name in names:
        shutil.copytree(folder / "drawn/synthetic", data / name)
    real = shutil.copytree(folder / "drawn/reference", data / "casia-webface")
    pairs = [
        (f"{n:03}/0.jpg", f"{n + step:03}/1.jpg", 1 - step) for n in range(12) for step in (0, 1)
    ]
    lines = [",".join(map(str, pair)) for pair in pairs]
    (data / "pairs.csv").write_text("\n".join(["first,second,same", *lines]))
    images = [(real / name).read_bytes() for pair in pairs for name in pair[:2]]
    write_pack(data / "lfw.bin", images, [bool(pair[2]) for pair in pairs])
    people = [path.relative_to(data / "labelled") for path in data.glob("labelled/*/*/*")]
    lines = [f"{person},{person.parts[0]}" for person in people]
    (data / "labels.csv").write_text("\n".join(["identity,ethnicity", *lines]))

    shutil.make_archive(folder / "faces_webface_112x112", "zip", real)
    shutil.make_archive(folder / "dcface_0.5m_oversample_xid", "zip", data / "dcface/White")
    for group in ("Asian", "Black"):
        shutil.make_archive(folder / f"digiface/subjects_{group}", "zip", data / "dcface" / group)
    (folder / "models").mkdir()
    shutil.copy(inputs.MODEL, folder / "models/backbone.pth")
    shutil.copy(yunet, folder / "models/yunet.onnx")
    # The store knows a model by its content, and must not take this one for the demo's.
    with safe_open(inputs.MODEL, "numpy") as demo:
        save_file(load_file(inputs.MODEL), folder / "stand-in", demo.metadata() | {"copy": "1"})
    shutil.copy(real / "000/0.jpg", folder / "face.jpg")
    shutil.copy(ROOT / "data_catalog.yaml", folder)
    for cache in ("hub", "offline-models"):
        for name, named in hub.NAMED.items():
            snapshot = f"models--{named.repository.replace('/', '--')}/snapshots/{'0' * 40}"
            (folder / cache / snapshot).mkdir(parents=True)
            file = yunet if name == "yunet" else folder / "stand-in"
            shutil.copy(file, folder / cache / snapshot / named.file)
    return folder


@pytest.fixture
def workspace(material, tmp_path, monkeypatch):
    monkeypatch.chdir(material)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(material / "hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(material / "cache"))
    for name, named in hub.NAMED.items():
        monkeypatch.setitem(hub.NAMED, name, replace(named, revision="0" * 40, sha256=None))
    install_race_weights(tmp_path, monkeypatch)
    curation.clean("data/generated", "run", "data/casia-webface")
    if not Path("demo-run").exists():
        curation.demo()
    return material


def run_command(line):
    for large, small in SMALLER.items():
        line = line.replace(large, small)
    program, *arguments = shlex.split(line.removeprefix("uv run "), comments=True)
    if program == "torchrun":  # Its processes do not see the stand-in hub.
        arguments += ["--detector", "models/yunet.onnx"]
        Path("new.safetensors").unlink()
        subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True)
        assert Path("new.safetensors").exists()
    elif arguments[0] in ("serve", "review"):  # They never end. Their own tests run them.
        assert make_app().parse_args(arguments, exit_on_error=False)
    else:
        assert (program, main(arguments)) == ("curate", 0), line


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if blocks(page)])
def test_a_pages_examples_run(name, workspace, tmp_path, monkeypatch):
    for language, text in blocks(PAGES[name]):
        if language == "sh":
            monkeypatch.setattr(sys, "stdout", printed := io.StringIO())
            for line in commands(text):
                if not line.startswith(tuple(ELSEWHERE)):
                    run_command(line)
        elif language == "text":
            assert _without_numbers(text) in _without_numbers(printed.getvalue())
        elif language == "yaml":
            (tmp_path / "catalog.yaml").write_text(text)
            Catalog.load(tmp_path / "catalog.yaml")
        elif language == "python" and name not in PYTHON_ELSEWHERE:
            exec(text, {})
        elif language == "py":  # It needs SLURM.
            compile(text, name, "exec")
        else:
            assert language in ("python", "sql", "csv", "console")


def _without_numbers(text):
    return re.sub(r"\d\.\d+", "", text)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_names_only_what_exists(name):
    page = PAGES[name]
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for module in re.findall(r"python -m ([\w.]+\w)", page.read_text()):
        assert importlib.import_module(module)
    assert name == "README.md" or f"(docs/{name})" in PAGES["README.md"].read_text()
