"""Winograd convolutions against torch and ONNX Runtime, which convolve directly."""

import os
import pickle
import platform
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from curation.arrays import unit
from curation.config.settings import EmbedSettings
from curation.models.backends.openvino_backend import fast_precisions
from curation.models.backends.openvino_graph import read_graph
from curation.models.backends.winograd import suits
from curation.models.backends.winograd_batches import BATCH, with_winograd
from curation.models.embedder import load_embedder
from curation.models.loading.checkpoint import save_network
from curation.models.precision.plan import plan_runtime
from curation.models.runtime import Runtime
from tests.models.material import by_torch, export, float32, noise, opened, thin_network, write_onnx

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="used only on x86")
FACES = noise(BATCH + 2)
WIDE = {"blocks": (2, 2, 2), "widths": (64, 64, 128), "stem_stride": 2}


def left_direct(path):
    """The kernel size and stride of each convolution that the rewrite leaves."""
    loops = with_winograd(read_graph(opened(path))).get_ordered_ops()
    bodies = [loop.get_body() for loop in loops if loop.get_type_name() == "TensorIterator"]
    nodes = [node for body in bodies for node in body.get_ordered_ops()]
    assert not any(map(suits, nodes))
    convolutions = [node for node in nodes if node.get_type_name() == "Convolution"]
    return {(n.input_value(1).shape[2], n.get_attributes()["strides"][0]) for n in convolutions}


def distance(a, b):
    return np.linalg.norm(a - b, axis=1).max()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    save_network(thin_network(**WIDE), path := tmp_path_factory.mktemp("model") / "m.safetensors")
    return path


@pytest.mark.parametrize("changes", [{}, {"layout": "II", "se_reduction": 8}], ids=["I", "II, SE"])
@pytest.mark.parametrize("kind", ["checkpoint", "onnx", "onnx with norms"])
def test_it_gives_what_torch_gives(kind, changes, tmp_path):
    network, path = thin_network(**WIDE | changes), tmp_path / "model"
    if kind == "checkpoint":
        save_network(network, path)
    else:
        export(network, path, do_constant_folding=kind == "onnx")
    assert (3, 1) not in left_direct(path)
    assert distance(float32(path).embed(FACES), by_torch(network, FACES)) < 1e-4


@pytest.mark.parametrize("seed", range(8))
def test_any_graph_gives_what_onnx_runtime_gives(seed, tmp_path):
    """Random chains of what the rewrite handles and of what only looks like it."""
    random = np.random.default_rng(seed)
    shapes = {"w": (64, 64, 3, 3), "channel": (64, 1, 1), "column": (28,), "scalar": ()}
    shapes |= {"stem": (64, 3, 4, 4), "head": (64 * 28 * 28, 8), "half": (64, 32, 3, 3)}
    shapes |= {"map": (1, 64, 28, 28), "row": (28, 1)}
    weights = {name: random.normal(0, 0.05, shape).astype("f") for name, shape in shapes.items()}
    weights["flat"] = np.array([1 if seed % 2 else 0, -1])  # Odd seeds fix the batch at 1.
    padded = "Conv<pads=[1, 1, 1, 1]>({x}, w)"
    layers = [padded, 'Conv<auto_pad="SAME_UPPER">({x}, w)', "Conv<pads=[2, 0, 0, 2]>({x}, w)"]
    layers += ["Conv<pads=[2, 2, 2, 2], dilations=[2, 2]>({x}, w)", "Tanh({x})", "Relu({x})"]
    layers += ["Conv<pads=[1, 1, 1, 1], group=2>({x}, half)", "Add({x}, {y})", "Sub({y}, {x})"]
    layers += [f"Sub({name}, {{x}})" for name in ("channel", "column", "row", "scalar", "map")]
    layers += ["PRelu({x}, channel)", "PRelu({x}, scalar)"]
    chain = [step for i in random.permutation(len(layers))[:8] for step in (padded, layers[i])]
    lines = [
        f"v{i + 1} = " + step.format(x=f"v{i}", y=f"v{max(i - 2, 0)}")
        for i, step in enumerate(chain)
    ]
    body = f"""v0 = Conv<strides=[4, 4]>(x, stem) {" ".join(lines)}
               f = Reshape(v{len(chain)}, flat) y = MatMul(f, head)"""
    signature = "(float[N, 3, 112, 112] x) => (float[N, 8] y)"
    path = write_onnx(tmp_path / "m.onnx", signature, body, **weights)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = (FACES.transpose(0, 3, 1, 2).astype("f") - 127.5) / 127.5
    expected = np.concatenate([session.run(None, {"x": row[None]})[0] for row in inputs])
    assert left_direct(path) and opened(path).openvino
    assert distance(float32(path).embed(FACES), unit(expected)) < 1e-3


def test_a_graph_that_fixes_its_batch_midway_is_run_as_it_is(tmp_path):
    random = np.random.default_rng(0)
    stem, w = (random.normal(size=shape).astype("f") for shape in [(64, 3, 4, 4), (64, 64, 3, 3)])
    body = """a = Conv<strides=[4, 4]>(x, stem) b = Reshape(a, one)
              c = Conv<pads=[1, 1, 1, 1]>(b, w) d = GlobalMaxPool(c) y = Flatten(d)"""
    signature = "(float[1, 3, 112, 112] x) => (float[1, 64] y)"
    one = np.array([1, 64, -1, 28])
    path = write_onnx(tmp_path / "m.onnx", signature, body, stem=stem, w=w, one=one)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = (FACES[:3].transpose(0, 3, 1, 2).astype("f") - 127.5) / 127.5
    expected = np.concatenate([session.run(None, {"x": row[None]})[0] for row in inputs])
    assert distance(float32(path).embed(FACES[:3]), unit(expected)) < 1e-5


def test_bits_depend_on_neither_the_batch_nor_the_cores_nor_the_cache(path, tmp_path):
    embedder = load_embedder(opened(path), Runtime(), tmp_path)
    vectors, rows = embedder.embed(FACES), np.random.default_rng(0).permutation(len(FACES))
    assert np.array_equal(embedder.embed(FACES[rows]), vectors[rows])
    assert np.array_equal(embedder.embed(FACES[5:6]), vectors[5:6])
    script = """
import os, pickle, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from curation.models.embedder import load_embedder
model, runtime, cache, faces = pickle.load(sys.stdin.buffer)
pickle.dump(load_embedder(model, runtime, cache).embed(faces), sys.stdout.buffer)
assert "torch" not in sys.modules
"""
    work = pickle.dumps((opened(path), Runtime(), tmp_path, FACES))
    output = subprocess.check_output([sys.executable, "-c", script], input=work)
    assert np.array_equal(pickle.loads(output), vectors)


def test_a_damaged_graph_file_is_rebuilt(path, tmp_path):
    vectors = load_embedder(opened(path), Runtime(), tmp_path).embed(FACES)
    [file] = tmp_path.rglob("*.graph")
    size = file.stat().st_size
    os.truncate(file, size // 2)
    assert np.array_equal(load_embedder(opened(path), Runtime(), tmp_path).embed(FACES), vectors)
    assert file.stat().st_size > size * 0.99


def test_where_int8_errs_too_much_auto_goes_straight_to_float32(path, tmp_path, monkeypatch):
    """The pass mark is one that bf16 reaches, as the named precision shows."""

    def plan(precision):
        settings = EmbedSettings(model=str(path), precision=precision, device="cpu", cache=tmp_path)
        job = {"sample": lambda n: noise(40), "sample_id": "", "to_embed": 10**7}
        return plan_runtime(opened(path), settings, **job)

    if "bf16" not in fast_precisions():
        pytest.skip("needs a CPU with bf16")
    monkeypatch.setattr("curation.models.precision.trial.PASS_MARK", plan("bf16").error_p99)
    assert plan("auto") == Runtime()
