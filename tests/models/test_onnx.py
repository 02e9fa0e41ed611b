import numpy as np
import onnx
import pytest

from curation.arrays import unit
from curation.errors import CurationError, InputError
from tests.models.material import (
    by_torch,
    cosines,
    export,
    float32,
    noise,
    opened,
    read_faces,
    thin_network,
    write_onnx,
)

POOL = "p = GlobalAveragePool(x)"
MEAN_COLOUR = f"{POOL} y = Flatten(p)"
IMAGE = "float[N, 3, 112, 112] x"
FACES = noise(5)
SIGNED = unit(FACES.mean((1, 2)) / 127.5 - 1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_the_real_model_from_mxnet_tells_people_apart(sface, orl):
    model = opened(sface)
    assert (model.channel_order, model.scaling, model.width) == ("rgb", "raw", 128)
    faces = read_faces(orl / f"s{p}" / f"{i}.pgm" for p in range(1, 9) for i in (1, 2, 3))
    vectors = float32(sface).embed(faces)
    nearest = (vectors @ vectors.T - 2 * np.eye(24)).argmax(1)
    assert (nearest // 3 == np.arange(24) // 3).mean() > 0.9


def test_an_exported_network_gives_what_torch_gives(path):
    network = thin_network(se_reduction=8)
    vectors = float32(export(network, path)).embed(FACES)
    assert cosines(by_torch(network, FACES), vectors).min() > 0.99999
    assert opened(path).multiplications == pytest.approx(
        network.architecture.multiplications, rel=0.2
    )


@pytest.mark.parametrize(
    ("given", "returned", "body", "batch"),
    [
        (IMAGE, "float[1, 3] y", MEAN_COLOUR, None),
        ("float[1, 3, 112, 112] x", "float[1, 3] y", MEAN_COLOUR, None),
        ("float[1, 3, 112, 112] x", "float[1, 3] y", f"{POOL} y = Reshape(p, one)", 1),
        ("float[2, 3, 112, 112] x", "float[2, 3] y", f"{POOL} y = Reshape(p, two)", 2),
        ("float[N, 112, 112, 3] x", "float[N, 1, 1, 3] y", "y = ReduceMean<axes=[1, 2]>(x)", None),
        ("float16[N, 3, H, W] x", "float16[N, 3] y", MEAN_COLOUR, None),
        (IMAGE, "float[N, 1] n, float[N, 3] y", f"{MEAN_COLOUR} n = ReduceL2<axes=[1]>(y)", None),
    ],
    ids=["one row declared", "one image declared", "one only", "two only", "nhwc", "half", "norm"],
)
def test_any_declared_shape_gives_each_image_its_own_row(given, returned, body, batch, path, capfd):
    write_onnx(path, f"({given}) => ({returned})", body, one=[1, -1], two=[2, -1])
    embedder = float32(path)
    together = embedder.embed(FACES)
    assert cosines(together, SIGNED).min() > 0.9999
    assert np.array_equal(together, np.concatenate([embedder.embed(f[None]) for f in FACES]))
    assert opened(path).batch == batch
    assert capfd.readouterr() == ("", "")


def test_red_reaches_each_model_where_it_expects_it(path):
    write_onnx(path, f"({IMAGE}) => (float[N, 3] y)", MEAN_COLOUR)
    red = np.tile(np.uint8([255, 0, 0]), (1, 112, 112, 1))
    assert float32(path, scaling="unit").embed(red).tolist() == [[1, 0, 0]]
    assert float32(path, scaling="unit", channel_order="bgr").embed(red).tolist() == [[0, 0, 1]]


def test_a_graph_that_scales_its_input_is_fed_raw_pixels(path):
    body = "a = Sub(x, half) b = Div(a, half) p = GlobalAveragePool(b) y = Flatten(p)"
    write_onnx(path, f"({IMAGE}) => (float[N, 3] y)", body, half=np.float32(127.5))
    assert opened(path).scaling == "raw"
    assert cosines(float32(path).embed(FACES), SIGNED).min() > 0.9999


def test_a_graph_that_half_scales_its_input_asks_for_the_scaling(path):
    body = "a = Div(x, k) b = Conv(a, w) p = GlobalAveragePool(b) y = Flatten(p)"
    weights = {"k": np.float32(255), "w": np.ones((4, 3, 1, 1), np.float32)}
    write_onnx(path, f"({IMAGE}) => (float[N, 4] y)", body, **weights)
    with pytest.raises(InputError, match="Set --scaling"):
        opened(path)
    assert opened(path, scaling="raw").width == 4


def test_an_adaface_export_asks_for_the_channel_order(path):
    body = "p = GlobalAveragePool(x) y = Flatten(p)"
    names = {"model.body.0.res_layer.0.weight": np.ones(1, np.float32)}
    write_onnx(path, f"({IMAGE}) => (float[N, 3] y)", body, **names)
    with pytest.raises(InputError, match="Set --channel-order"):
        opened(path)


def test_old_mxnet_norms_and_slopes_are_fixed(path):
    body = """c = Conv(x, eye) n = BatchNormalization<spatial=0>(c, ones, zeros, zeros, ones)
              r = PRelu(n, slope) p = GlobalAveragePool(r) y = Flatten(p)"""
    slope = np.float32([0.1, 0.5, 2])
    weights = {"eye": np.eye(3, dtype="f")[..., None, None], "slope": slope}
    weights |= {"ones": np.ones(3, "f"), "zeros": np.zeros(3, "f")}
    write_onnx(path, f"({IMAGE}) => (float[N, 3] y)", body, opset=8, **weights)
    signed = FACES / 127.5 - 1
    expected = unit(np.where(signed > 0, signed, signed * slope).mean((1, 2)))
    assert cosines(float32(path).embed(FACES), expected).min() > 0.9999


def test_an_operator_that_openvino_lacks_runs_in_onnx_runtime(path):
    body = "p = GlobalAveragePool(x) i = com.microsoft.Inverse(p) y = Flatten(i)"
    write_onnx(path, f"({IMAGE}) => (float[N, 3] y)", body)
    assert not opened(path).openvino
    assert cosines(float32(path).embed(FACES), unit(1 / SIGNED)).min() > 0.9999


def test_weights_in_a_separate_file_count_towards_the_fingerprint(path, tmp_path):
    def write(seed):
        proto = onnx.load(export(thin_network(seed), tmp_path / "whole.onnx"))
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(proto, path, save_as_external_data=True, location="weights", size_threshold=0)
        return path.read_bytes()

    graph, before = write(0), opened(path)
    assert write(1) == graph
    assert opened(path).fingerprint != before.fingerprint
    assert cosines(float32(path).embed(FACES), by_torch(thin_network(1), FACES)).min() > 0.9999
    (tmp_path / "weights").unlink()
    with pytest.raises(InputError, match="incomplete"):
        opened(path)


@pytest.mark.parametrize("factor", [0, np.nan, np.inf])
def test_a_vector_that_is_zero_or_not_finite_stops_the_run(factor, path):
    body = "p = GlobalAveragePool(x) f = Flatten(p) y = Mul(f, k)"
    write_onnx(path, f"({IMAGE}) => (float[N, 3] y)", body, k=np.float32(factor))
    with pytest.raises(CurationError, match="NaN, infinite or zero vectors in float32 for 5 of 5"):
        float32(path, scaling="signed").embed(FACES)


@pytest.mark.parametrize(
    ("signature", "body", "message"),
    [
        ("(float[N, 3, 160, 160] x) => (float[N, 3] y)", MEAN_COLOUR, "160, 160"),
        (f"({IMAGE}) => (float[N, 3, 112, 112] y)", "y = Relu(x)", "one vector"),
        (f"({IMAGE}, float[1] k) => (float[N, 3] y)", "y = Mul(x, k)", "2 inputs"),
        (f"({IMAGE}) => (float[N, 3] y)", "y = Unheard(x)", "cannot run it"),
    ],
)
def test_what_is_not_an_embedder_is_refused(signature, body, message, path):
    with pytest.raises(InputError, match=message):
        opened(write_onnx(path, signature, body))


def test_the_detector_and_a_cut_off_file_are_refused(yunet, sface, path):
    with pytest.raises(InputError, match="112x112"):
        opened(yunet)
    path.write_bytes(sface.read_bytes()[:100_000])
    with pytest.raises(InputError, match="damaged"):
        opened(path)
