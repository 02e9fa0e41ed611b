"""The CUDA paths as far as a CPU can take them, and whole where there is a GPU."""

import numpy as np
import pytest
import torch

from curation.arrays import unit
from curation.config.settings import EmbedSettings
from curation.errors import CurationError
from curation.models.backends.engine import Engine, StreamPool
from curation.models.backends.onnx_backend import halve, open_session
from curation.models.backends.torch_backend import torch_engine
from curation.models.embedder import Embedder, load_embedder
from curation.models.loading.checkpoint import save_network
from curation.models.loading.onnx_file import PIXELS, load_graph
from curation.models.precision.plan import plan_runtime
from tests.models.material import by_torch, cosines, export, float32, noise, opened, thin_network

FACES = noise(3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "thin.safetensors"


@pytest.mark.parametrize(
    ("precision", "least"), [("fp32", 0.99999), ("fp16", 0.999), ("bf16", 0.99)]
)
def test_the_torch_engine_gives_what_the_plain_network_gives(precision, least, path):
    network = thin_network(layout="II", se_reduction=8, channel_order="bgr")
    save_network(network, path)
    engine = torch_engine(opened(path), precision, ["cpu", "cpu"], step=2)
    vectors = Embedder(opened(path), engine).embed(FACES)
    assert cosines(vectors, by_torch(network, FACES)).min() > least


def test_only_the_image_that_overflows_half_precision_is_redone(path):
    network = thin_network()
    with torch.no_grad():
        network.conv1.weight.fill_(1e3)
        network.bn1.running_var.fill_(0.1)
    save_network(network, path)
    faces = np.concatenate([noise(1) // 64 + 126, np.full((1, 112, 112, 3), 255, np.uint8)])
    engine = torch_engine(opened(path), "fp16", ["cpu"], step=1)
    raw = StreamPool(engine).run(faces)
    assert np.isfinite(raw).all(1).tolist() == [True, False]
    vectors = Embedder(opened(path), engine, lambda: float32(path)).embed(faces)
    assert np.array_equal(vectors[0], unit(raw[0].astype(float)))
    assert np.array_equal(vectors[1:], float32(path).embed(faces[1:]))


def test_onnx_graphs_convert_to_half_precision(sface, tmp_path):
    for path in (sface, export(thin_network(), tmp_path / "thin.onnx")):
        halved = halve(load_graph(opened(path)))
        raw = open_session(halved.SerializeToString()).run(None, {PIXELS: FACES})[0]
        assert any(tensor.data_type == tensor.FLOAT16 for tensor in halved.graph.initializer)
        assert raw.dtype == np.float32
        assert cosines(unit(raw), float32(path).embed(FACES)).min() > 0.999


def test_the_batch_shrinks_after_running_out_of_memory():
    def stream(pixels):
        if len(pixels) > 2:
            raise MemoryError
        return pixels[:, 0, 0]

    faces = noise(21)
    streams = StreamPool(Engine([stream, stream], 16, shrinkable=True))
    assert np.array_equal(streams.run(faces), faces[:, 0, 0])
    with pytest.raises(CurationError, match="out of memory for a batch of 16"):
        StreamPool(Engine([stream], 16)).run(faces)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["fp32", "auto"])
@pytest.mark.parametrize("kind", ["checkpoint", "onnx"])
def test_a_gpu_gives_what_the_cpu_gives(kind, precision, path, tmp_path):
    network, faces = thin_network(), noise(300)
    save_network(network, path) if kind == "checkpoint" else export(network, path)
    settings = EmbedSettings(model=str(path), device="cuda", precision=precision, cache=tmp_path)
    model = opened(path, device="cuda")
    runtime = plan_runtime(
        model, settings, sample=lambda n: faces[:n], sample_id="", to_embed=10**7
    )
    embedder = load_embedder(model, runtime, tmp_path)
    vectors = embedder.embed(faces)
    assert (runtime.device, runtime.precision) == ("cuda", precision.replace("auto", "fp16"))
    assert cosines(vectors, by_torch(network, faces)).min() > 0.999
    assert np.array_equal(embedder.embed(faces[5:8]), vectors[5:8])
