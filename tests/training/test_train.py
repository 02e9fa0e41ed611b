import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import curation
from benchmarks import does_curation_help
from curation.cli import main
from curation.config.catalog import DEMO_SETTINGS
from curation.drawn import inputs
from curation.models.loading.checkpoint import load_network, save_network
from curation.runs.faces import Faces
from curation.training.gather import gather

QUICK = ["--steps", "3", "--batch-size", "8", "--precision", "fp32", "--json"]
SETTINGS = DEMO_SETTINGS | {"model": str(inputs.MODEL), "budget": 180}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    inputs.draw_inputs(folder)
    return curation.clean(folder / "synthetic", folder / "run", folder / "reference", **SETTINGS)


def train(capsys, run, out, *flags):
    status = main(["train", str(run.path), "--out", str(out), *QUICK, *map(str, flags)])
    printed = capsys.readouterr()
    return json.loads(printed.out) if status == 0 else (status, printed.err)


def test_a_checkpoint_trained_with_a_real_set_loads_as_a_model(run, tmp_path, capsys):
    out = tmp_path / "models/thin.safetensors"
    result = train(
        capsys,
        run,
        out,
        "--scratch",
        "thin",
        "--real",
        "reference",
        "--augment",
        "crop",
        "occlusion",
    )
    assert (result["images"], result["identities"]) == (180 + 100, 60 + 20)
    assert list(out.parent.iterdir()) == [out], "no real face is left behind"
    table = curation.embed(
        run.references[0].path, tmp_path / "e.parquet", model=str(out), align="never"
    )
    assert table["rows"] == 100


def test_each_crop_keeps_its_class_and_failed_real_images_are_left_out(run, tmp_path):
    extra = tmp_path / "extra"
    for shade, name in enumerate(["a/0.png", "a/1.png", "c/0.png"]):
        (extra / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (112, 112), (200, shade, 0)).save(extra / name)
    (extra / "b").mkdir()
    (extra / "b/0.jpg").write_bytes(b"\xff\xd8")
    faces = gather(
        Faces(run), [str(extra), "reference", "reference"], tmp_path, None, landmarks=False
    )
    assert set(faces.labels) == set(range(60 + 20 + 2))
    assert faces.path.stat().st_mode & 0o077 == 0
    pixels = faces.read(np.arange(len(faces.labels)))
    label = dict(zip((face.tobytes() for face in pixels), faces.labels, strict=True))

    def label_of(path):
        return label[np.asarray(Image.open(path)).tobytes()]

    assert label_of(extra / "a/0.png") == label_of(extra / "a/1.png") != label_of(extra / "c/0.png")
    assert label_of(extra / "a/0.png") >= 60
    for key, expected in run.manifest.select("key", "label").collect().iter_rows():
        assert label_of(f"{run.sources[0].path}/{key}") == expected


def test_fine_tuning_feeds_a_model_as_it_expects(run, tmp_path, capsys):
    """The demo's model, rewritten to take BGR, must learn just as it does."""
    twin = load_network(inputs.MODEL)
    twin.conv1.weight.data = twin.conv1.weight.data.flip(1)
    twin.architecture = replace(twin.architecture, channel_order="bgr")
    save_network(twin, tmp_path / "bgr")
    results = [
        train(capsys, run, tmp_path / f"tuned{n}", "--model", model, "--freeze", "--margin", 1)
        for n, model in enumerate([inputs.MODEL, tmp_path / "bgr"])
    ]
    assert results[0]["last_loss"] == pytest.approx(results[1]["last_loss"], 1e-3)
    assert load_network(tmp_path / "tuned1").architecture == twin.architecture


@pytest.mark.parametrize("family", ["adaface_ir18", "magface_r18"])
def test_a_published_family_still_gives_its_embeddings_after_a_tiny_step(
    shared, tmp_path, family, capsys
):
    oracle = shared / "checkpoints"
    subprocess.run([sys.executable, oracle / "make.py", family, tmp_path / "in"], check=True)
    [checkpoint] = (tmp_path / "in").iterdir()
    inputs.draw_inputs(tmp_path)
    run = curation.clean(tmp_path / "synthetic", tmp_path / "run", **SETTINGS | {"budget": 6})
    flags = [
        "--out",
        tmp_path / "out",
        "--model",
        checkpoint,
        "--freeze",
        "--steps",
        1,
        "--batch-size",
        2,
    ]
    assert main(["train", str(run.path), *map(str, flags)]) == 0
    network = load_network(tmp_path / "out")
    probes = np.array([Image.open(oracle / f"probe_{n}.png").convert("RGB") for n in (0, 1)])
    with torch.no_grad():
        found = network(network.scale(torch.tensor(probes)))
    expected = torch.tensor(json.loads((oracle / f"{family}.json").read_text())["embeddings"])
    assert torch.cosine_similarity(found, expected).min() > 0.9999


def test_two_processes_under_torchrun_equal_one_with_twice_the_batch(run, tmp_path, capsys):
    flags = [
        "--model",
        str(inputs.MODEL),
        "--freeze",
        "--margin",
        "1",
        "--rate",
        "0.1",
        "--augment",
    ]
    train(capsys, run, tmp_path / "one", *flags)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "curation", "train"]
    halved = [{"8": "4"}.get(flag, flag) for flag in QUICK]
    done = subprocess.run(
        [*torchrun, run.path, "--out", tmp_path / "two", *halved, *flags],
        env=os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["processes"] == 2
    start, one, two = (
        load_network(p).conv1.weight for p in (inputs.MODEL, tmp_path / "one", tmp_path / "two")
    )
    assert (one - two).norm() < 0.01 * (one - start).norm()
    assert {path.name for path in tmp_path.iterdir()} == {"one", "two"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--freeze"], "freeze is for fine-tuning"),
        (["--model", inputs.MODEL, "--scratch", "thin"], "Give only one"),
        (["--epochs", 2], "Give only one"),
        (["--scratch", "thin", "--real", "nowhere"], "nowhere"),
        (["--scratch", "thin", "--margin", 7], "margin"),
    ],
)
def test_wrong_requests_get_a_message_and_leave_nothing(run, tmp_path, capsys, flags, message):
    status, printed = train(capsys, run, tmp_path / "out", *flags)
    assert status == 2
    assert message in printed
    assert not list(tmp_path.iterdir())


def test_an_existing_file_is_never_overwritten(run, tmp_path, capsys):
    model = shutil.copy(inputs.MODEL, tmp_path)
    assert train(capsys, run, model, "--model", model)[0] == 2
    assert (tmp_path / inputs.MODEL.name).read_bytes() == inputs.MODEL.read_bytes()


def test_the_benchmark_takes_real_datasets_and_holds_each_selection_to_the_budget(run, tmp_path):
    pairs = does_curation_help.noisy_pool.draw_test_pairs(tmp_path / "test", 10, 3, 20)
    table = does_curation_help.main(
        [
            *("--work", str(tmp_path), "--pairs", str(pairs), "--seeds", "0", "--budget", "180"),
            *("--source", run.sources[0].path, "--reference", run.references[0].path),
            *("--settings", json.dumps(SETTINGS)),
            *("--train", '{"scratch": "thin", "steps": 2, "batch_size": 4}'),
        ]
    )
    assert table["images"].to_list() == [180] * 3
    random, papers, ours = table["identities"]
    assert random > papers == ours == 60, "67 folders, less 4 duplicates and 3 real people"
