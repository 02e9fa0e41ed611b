import json
import os
import pickle
import runpy
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from curation.errors import InputError
from curation.models.loading.checkpoint import load_network, save_network
from tests.models.material import (
    by_torch,
    cosines,
    float32,
    noise,
    opened,
    published,
    read_faces,
    thin_network,
)

FAMILIES = {
    "adaface_ir18": ("adaface", 18, "II", "bgr", "signed"),
    "adaface_ir_se50": ("adaface", 50, "II", "bgr", "signed"),
    "arcface_r100": ("arcface_torch", 100, "I", "rgb", "signed"),
    "arcface_r18": ("arcface_torch", 18, "I", "rgb", "signed"),
    "cvlface_ir101": ("cvlface", 100, "II", "rgb", "signed"),
    "cvlface_ir50": ("cvlface", 50, "II", "rgb", "signed"),
    "magface_r18": ("magface", 18, "I", "bgr", "unit"),
}
ADAFACE = {"layout": "II", "channel_order": "bgr"}
MAGFACE = {"channel_order": "bgr", "scaling": "unit", "eps": 2e-5}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.bin"


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches_its_publishers_network(family, shared, tmp_path):
    folder = shared / "checkpoints"
    path = runpy.run_path(str(folder / "make.py"))["write_checkpoint"](family, tmp_path)
    expected = json.loads((folder / f"{family}.json").read_text())["embeddings"]
    probes = read_faces(sorted(folder.glob("probe_*.png")))
    facts = opened(path).describe()
    names = ("family", "depth", "layout", "channel_order", "scaling")
    assert tuple(facts[name] for name in names) == FAMILIES[family]
    assert cosines(expected, float32(path).embed(probes)).min() > 0.9999
    assert cosines(expected, by_torch(load_network(path), probes)).min() > 0.9999
    path.unlink()


@pytest.mark.parametrize(
    ("changes", "wrapper", "prefix"),
    [
        ({}, None, ""),
        ({}, None, "module."),
        ({"se_reduction": 8}, "state_dict_backbone", ""),
        (MAGFACE, "state_dict", "features.module."),
        (MAGFACE, "state_dict", "module.features."),
        (ADAFACE | {"se_reduction": 8}, "state_dict", "model."),
        ({"layout": "II"}, None, "net."),
        ({}, None, "model.net."),
    ],
)
def test_wrapper_and_prefix_decide_the_preprocessing(changes, wrapper, prefix, path):
    network = thin_network(**changes)
    tensors = published(network, prefix) | {"head.kernel": torch.ones(32, 10)}
    torch.save({wrapper: tensors, "epoch": 3} if wrapper else tensors, path)
    assert load_network(path).architecture == network.architecture
    assert cosines(by_torch(network, noise(3)), float32(path).embed(noise(3))).min() > 0.99999


def test_a_bare_adaface_state_dict_asks_for_the_channel_order(path):
    network = thin_network(**ADAFACE)
    save_file(published(network), path)
    with pytest.raises(InputError, match=r"Set --channel-order rgb\|bgr\. "):
        opened(path)
    vectors = float32(path, channel_order="bgr").embed(noise(2))
    assert cosines(by_torch(network, noise(2)), vectors).min() > 0.99999
    assert len({opened(path, channel_order=order).fingerprint for order in ("rgb", "bgr")}) == 2


def test_an_unknown_wrapper_asks_for_both_settings(path):
    network = thin_network(**MAGFACE)
    torch.save({"state_dict": published(network)}, path)
    with pytest.raises(InputError, match=r"--channel-order .* and --scaling"):
        opened(path)
    assert load_network(path, "bgr", "unit").architecture == network.architecture


def test_our_own_file_describes_itself_even_in_half_precision(path):
    network = thin_network(**MAGFACE, blocks=(1, 1, 1), widths=(16, 16, 16))
    expected = by_torch(network, noise(2))
    save_network(network.half(), path)
    assert load_network(path).architecture == network.architecture
    assert cosines(expected, float32(path).embed(noise(2))).min() > 0.9999


def test_a_lightning_checkpoint_loads_without_lightning(path, monkeypatch):
    module = "pytorch_lightning.callbacks.model_checkpoint"
    callback = type("ModelCheckpoint", (), {"__module__": module})
    instance = callback()
    instance.best = torch.ones(1)
    network = thin_network(**ADAFACE)
    with monkeypatch.context() as patch:
        for name in ("pytorch_lightning", "pytorch_lightning.callbacks", module):
            patch.setitem(sys.modules, name, types.SimpleNamespace(ModelCheckpoint=callback))
        content = {"state_dict": published(network, "model."), "callbacks": {callback: instance}}
        torch.save(content, path)
    assert load_network(path).architecture == network.architecture


def test_numpy_values_beside_the_weights_are_passed_over(path):
    network = thin_network(**ADAFACE)
    scores = {"best": np.float64(0.99), "folds": np.ones(10, "f4"), "epoch": np.int64(3)}
    torch.save({"state_dict": published(network, "model."), **scores}, path)
    assert load_network(path).architecture == network.architecture


def evolve_network(squeezed):
    """A thin network from torch's own layers, in face.evoLVe's order and so with its names."""

    def conv(inputs, outputs, size=3, stride=1):
        return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)

    class Gate(nn.ModuleDict):
        def forward(self, x):
            return x * self.fc2(self.fc1(x.mean((2, 3), True)).relu()).sigmoid()

    class Block(nn.ModuleDict):
        def forward(self, x):
            return self.res_layer(x) + self.shortcut_layer(x)

    def block(a, b, stride):
        layers = [
            nn.BatchNorm2d(a),
            conv(a, b),
            nn.PReLU(b),
            conv(b, b, 3, stride),
            nn.BatchNorm2d(b),
        ]
        layers += [Gate({"fc1": conv(b, b // 16, 1), "fc2": conv(b // 16, b, 1)})] * squeezed
        projection = nn.Sequential(conv(a, b, 1, stride), nn.BatchNorm2d(b))
        shortcut = nn.MaxPool2d(1, stride) if a == b else projection
        return Block({"res_layer": nn.Sequential(*layers), "shortcut_layer": shortcut})

    torch.manual_seed(0)
    shapes = (16, 16, 2), (16, 32, 2), (32, 32, 1), (32, 48, 2), (48, 64, 2)
    head = (
        nn.BatchNorm2d(64),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(64 * 49, 32),
        nn.BatchNorm1d(32),
    )
    network = nn.Sequential()
    network.input_layer = nn.Sequential(conv(3, 16), nn.BatchNorm2d(16), nn.PReLU(16))
    network.body = nn.Sequential(*(block(*shape) for shape in shapes))
    network.output_layer = nn.Sequential(*head)
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(*((0.5, 1.5) if name.endswith(("var", "weight")) else (-0.1, 0.1)))
    return network.eval()


@pytest.mark.parametrize("squeezed", [False, True])
def test_face_evolve(path, squeezed):
    network, pixels = evolve_network(squeezed), noise(3)
    torch.save(network.state_dict(), path)
    with torch.no_grad():
        expected = nn.functional.normalize(
            network(torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1)
        )
    assert opened(path).describe()["family"] == "evolve"
    assert np.allclose(expected, float32(path).embed(pixels), atol=1e-4)
    assert np.allclose(expected, by_torch(load_network(path), pixels), atol=1e-4)


def test_a_pickle_that_would_run_code_is_refused_by_name(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": published(thin_network()), "extra": Trap()}, path)
    with pytest.raises(InputError, match="mkdir"):
        opened(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.pop("layer2.1.bn2.running_var"), "lacks .*bn2.running_var"),
        (lambda t: t.pop("fc.weight"), "lacks .*linear layer"),
        (lambda t: [t.pop(k) for k in list(t) if "layer2.0." in k], "lacks the block 'layer2.0'"),
        (lambda t: t.update({"layer1.0.conv2.weight": torch.ones(3)}), r"has shape \[3\]"),
        (lambda t: t.update({"layer1.0.conv3.weight": torch.ones(3)}), "conv3.weight' has no"),
        (lambda t: t["fc.bias"].fill_(torch.nan), "'fc.bias' is not finite"),
        (lambda t: t.update({f"ema.{k}": v for k, v in t.items()}), "several networks"),
        (lambda t: t.clear(), "no IResNet backbone"),
    ],
)
def test_a_faulty_backbone_is_refused_with_the_cause(spoil, message, path):
    tensors = published(thin_network())
    spoil(tensors)
    torch.save(tensors, path)
    with pytest.raises(InputError, match=message):
        opened(path)


@pytest.mark.parametrize("save", [torch.save, save_file])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_cut_off_file_is_refused(save, share, path):
    save(published(thin_network()), path)
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(InputError, match=r"weights\.bin: it is damaged"):
        opened(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html>", "not an ONNX, PyTorch or safetensors"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (pickle.dumps([1, 2]), "damaged"),
    ],
)
def test_what_a_failed_download_leaves_is_named(content, message, path):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        opened(path)


def test_a_changed_file_is_noticed(path):
    save_network(thin_network(), path)
    before = opened(path)
    save_network(thin_network(seed=1), path)
    assert opened(path).fingerprint != before.fingerprint
    with pytest.raises(InputError, match="not the file that this run began with"):
        before.file()


def test_a_second_run_needs_no_torch_and_writes_nothing_at_home(path, tmp_path):
    save_network(thin_network(), path)
    float32(path)
    script = """
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and print(event))
from curation.models import embedder, opening, runtime
from curation.config.settings import EmbedSettings
settings = EmbedSettings(model=sys.argv[1])
found = opening.open_model(settings)
print(sorted({"torch", "openvino", "onnx"} & set(sys.modules)))
embedder.load_embedder(found, runtime.Runtime(), settings.cache_folder)
print(sorted({"torch", "openvino", "onnx"} & set(sys.modules)))
"""
    (home := tmp_path / "home").mkdir()
    # OpenVINO's telemetry stays quiet by itself where CI is set.
    environment = os.environ | {"HOME": str(home), "CI": "false"}
    command = [sys.executable, "-c", script, path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["[]", "['openvino']"]
    assert not list(home.iterdir())
