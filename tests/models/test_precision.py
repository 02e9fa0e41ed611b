import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.config.settings import EmbedSettings
from curation.errors import InputError
from curation.models.backends.choice import open_backend
from curation.models.backends.openvino_backend import fast_precisions
from curation.models.cache import write_record
from curation.models.embedder import load_embedder
from curation.models.loading.checkpoint import save_network
from curation.models.opening import open_model
from curation.models.precision.plan import plan_runtime
from curation.models.runtime import Runtime
from tests.models.material import (
    by_torch,
    export,
    float32,
    noise,
    opened,
    pair_error,
    read_faces,
    thin_network,
    write_onnx,
)

FACES = noise(200)
UNSEEN = noise(48, seed=1)
HUGE = 10**7
with_int8 = pytest.mark.skipif("int8" not in fast_precisions(), reason="needs a CPU with VNNI")


def plan(path, cache, faces=FACES, sample_id="a", to_embed=HUGE, precision="auto"):
    settings = EmbedSettings(model=str(path), cache=cache, precision=precision, device="cpu")
    model = open_model(settings)
    sample = never if faces is None else lambda count: faces[:count]
    return plan_runtime(model, settings, sample=sample, sample_id=sample_id, to_embed=to_embed)


def never(count):
    pytest.fail("no face should have been needed")


@pytest.fixture(scope="module")
def network():
    """Shallow and with wide vectors, which makes it about as sensitive as a trained one."""
    return thin_network(blocks=(1, 1, 1), widths=(16, 16, 16), width=1024)


@pytest.fixture(scope="module")
def path(network, tmp_path_factory):
    save_network(network, path := tmp_path_factory.mktemp("model") / "thin.safetensors")
    return path


@pytest.fixture(scope="module")
def first(path, tmp_path_factory):
    """A large job on an empty cache: its cache, its runtime and its embedder."""
    cache = tmp_path_factory.mktemp("cache")
    runtime = plan(path, cache)
    return cache, runtime, load_embedder(opened(path), runtime, cache)


@with_int8
def test_a_large_job_runs_in_int8_within_the_error_it_records(network, first):
    _, runtime, embedder = first
    error = pair_error(by_torch(network, UNSEEN), embedder.embed(UNSEEN))
    assert runtime.precision == "int8"
    assert 0.001 < np.quantile(error, 0.99) < 0.02
    assert np.quantile(error, 0.99) == pytest.approx(runtime.error_p99, rel=0.4)
    assert error.max() < runtime.margin < 0.05


@with_int8
def test_an_onnx_file_gets_int8_too(network, tmp_path):
    path = export(network, tmp_path / "thin.onnx")
    runtime = plan(path, tmp_path)
    vectors = load_embedder(opened(path), runtime, tmp_path).embed(UNSEEN)
    assert runtime.precision == "int8"
    assert np.quantile(pair_error(by_torch(network, UNSEEN), vectors), 0.99) < 0.02


@given(st.lists(st.integers(0, 7), max_size=7))
def test_a_rows_bits_do_not_depend_on_its_batch(first, rows):
    embedder = first[2]
    assert np.array_equal(embedder.embed(UNSEEN[rows]), embedder.embed(UNSEEN[:8])[rows])


def test_a_resumed_job_gets_the_same_bits_however_little_is_left(path, first):
    cache, runtime, embedder = first
    resumed = plan(path, cache, faces=None, to_embed=1)
    assert resumed == runtime
    again = load_embedder(opened(path), resumed, cache)
    assert np.array_equal(again.embed(UNSEEN), embedder.embed(UNSEEN))


def test_a_worker_with_one_core_and_no_cache_gives_the_same_bits(path, first, tmp_path):
    _, runtime, embedder = first
    script = """
import os, pathlib, pickle, sys
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from curation.models.embedder import load_embedder
model, runtime, cache, faces = pickle.load(sys.stdin.buffer)
pickle.dump(load_embedder(model, runtime, cache).embed(faces), sys.stdout.buffer)
"""
    work = pickle.dumps((opened(path), runtime, tmp_path, UNSEEN))
    output = subprocess.check_output([sys.executable, "-c", script], input=work)
    assert np.array_equal(pickle.loads(output), embedder.embed(UNSEEN))


def test_a_small_job_skips_calibration_without_binding_a_larger_one(path, first, tmp_path):
    assert plan(path, tmp_path, faces=None, to_embed=500) == Runtime()
    assert plan(path, tmp_path) == first[1]


def test_a_cheap_model_on_thousands_of_images_stays_in_float32(sface, tmp_path):
    runtime = plan(sface, tmp_path, faces=None, to_embed=7000)
    assert (runtime.precision, runtime.margin) == ("fp32", 0)


@with_int8
def test_a_calibration_is_reused_and_checked_only_on_faces_it_never_saw(path, first):
    cache, runtime, _ = first
    overlapping = np.concatenate([UNSEEN[:40], FACES])
    later = plan(path, cache, overlapping, sample_id="b")
    assert later.calibration == runtime.calibration
    assert later.checked_images == runtime.checked_images - len(runtime.calibration.seen)


@with_int8
def test_a_calibration_that_fails_on_new_faces_is_replaced(path, first, tmp_path):
    plan(path, tmp_path)
    [record] = tmp_path.rglob("*.plan")
    good = first[1].calibration
    narrow = {
        name: grid.model_copy(update={"steps": (np.frombuffer(grid.steps, "f") / 20).tobytes()})
        for name, grid in good.grids.items()
    }
    clipping = good.model_copy(update={"grids": narrow})
    write_record(record, first[1].model_copy(update={"calibration": clipping}))
    assert plan(path, tmp_path, sample_id="b").calibration == good


@with_int8
def test_damaged_cache_files_are_rebuilt_by_two_runs_at_once(path, first, tmp_path):
    plan(path, tmp_path)
    for file in filter(os.path.isfile, tmp_path.rglob("*")):
        data = bytearray(file.read_bytes())
        data[len(data) // 2] ^= 1
        file.write_bytes(data)

    def run(_):
        return load_embedder(opened(path), plan(path, tmp_path), tmp_path).embed(UNSEEN)

    with ThreadPoolExecutor(2) as threads:
        for vectors in threads.map(run, range(2)):
            assert np.array_equal(vectors, first[2].embed(UNSEEN))


def test_a_cache_that_cannot_be_written_stops_nothing(path, first, tmp_path):
    script = """
import os, pickle, sys
from curation.models import embedder, opening
from curation.models.precision.plan import plan_runtime
settings, faces = pickle.load(sys.stdin.buffer)
assert not os.access(settings.cache, os.W_OK, effective_ids=True)
model = opening.open_model(settings)
runtime = plan_runtime(model, settings, sample=lambda n: faces[:n], sample_id="a", to_embed=10**7)
pickle.dump(embedder.load_embedder(model, runtime, settings.cache).embed(faces), sys.stdout.buffer)
"""
    (cache := tmp_path / "cache").mkdir(0o500)
    work = pickle.dumps((EmbedSettings(model=str(path), cache=cache, device="cpu"), FACES))
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    output = subprocess.check_output([*as_a_user, sys.executable, "-c", script], input=work)
    assert np.array_equal(pickle.loads(output), first[2].embed(FACES))
    assert not list(cache.iterdir())


@pytest.mark.parametrize("changed", ["code_version", "installed_version"])
@with_int8
def test_other_software_reuses_nothing(changed, path, first, tmp_path, monkeypatch):
    cache = shutil.copytree(first[0], tmp_path / "cache")
    before = set(cache.rglob("*"))
    monkeypatch.setattr(f"curation.models.cache.{changed}", lambda *_: "another")
    plan(path, cache)
    assert {file.suffix for file in set(cache.rglob("*")) - before} == {"", ".plan", ".compiled"}


@pytest.mark.parametrize("count", [1, 5])
@with_int8
def test_a_named_precision_is_honoured_and_measured_on_a_tiny_job(count, network, path, tmp_path):
    runtime = plan(path, tmp_path, FACES[:count], to_embed=count, precision="int8")
    vectors = load_embedder(opened(path), runtime, tmp_path).embed(FACES[:count])
    assert (runtime.precision, runtime.checked_images) == ("int8", count)
    drift = np.linalg.norm(vectors - by_torch(network, FACES[:count]), axis=1).max()
    assert 0 < 2 * drift <= runtime.margin + 1e-4


@with_int8
def test_a_model_that_rounding_ruins_stays_in_float32_unless_told(tmp_path, caplog):
    """Its output is the small difference of two large, nearly equal convolutions."""
    random = np.random.default_rng(0)
    stem, one = (random.normal(size=(16, n, 1, 1)).astype("f") for n in (3, 16))
    other = one + random.normal(0, 1e-3, one.shape).astype("f")
    body = """s = Conv(x, stem) a = Conv(s, one) b = Conv(s, other) d = Sub(a, b)
              p = MaxPool<kernel_shape=[56, 56], strides=[56, 56]>(d) y = Flatten(p)"""
    signature = "(float[N, 3, 112, 112] x) => (float[N, 64] y)"
    path = write_onnx(tmp_path / "m.onnx", signature, body, stem=stem, one=one, other=other)
    assert plan(path, tmp_path) == Runtime()
    forced = plan(path, tmp_path, precision="int8")
    assert forced.precision == "int8"
    assert forced.margin > forced.error_p99 > 0.02
    assert "similarities are off by" in caplog.text


def test_a_precision_that_the_device_lacks_is_refused(path, tmp_path):
    if "fp16" in open_backend(opened(path), "cpu", tmp_path).precisions:
        pytest.skip("this CPU has every precision")
    with pytest.raises(InputError, match=r"--precision fp16 is not available .* fp32"):
        plan(path, tmp_path, precision="fp16")


@with_int8
def test_short_outputs_are_redone_in_float32(path, first):
    cache, runtime, _ = first
    wary = runtime.model_copy(update={"shortest": 1e9})
    vectors = load_embedder(opened(path), wary, cache).embed(UNSEEN[:3])
    assert np.allclose(vectors, float32(path).embed(UNSEEN[:3]), atol=1e-6)


@with_int8
def test_a_cpu_without_vnni_embeds_in_float32_and_refuses_int8(network, path, first, tmp_path):
    script = """
import pickle, sys, pytest
from curation.errors import CurationError
from curation.models.embedder import load_embedder
from curation.models.precision.plan import plan_runtime
model, settings, faces, foreign = pickle.load(sys.stdin.buffer)
job = dict(sample=lambda n: faces[:n], sample_id="a", to_embed=10**7)
runtime = plan_runtime(model, settings, **job)
with pytest.raises(CurationError, match="lacks the VNNI"):
    load_embedder(model, foreign, settings.cache)
with pytest.raises(CurationError, match="--precision int8 is not available"):
    plan_runtime(model, settings.model_copy(update={"precision": "int8"}), **job)
vectors = load_embedder(model, runtime, settings.cache).embed(faces)
pickle.dump((runtime, vectors), sys.stdout.buffer)
"""
    settings = EmbedSettings(cache=tmp_path, device="cpu")
    work = pickle.dumps((opened(path), settings, UNSEEN, first[1]))
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    output = subprocess.check_output([sys.executable, "-c", script], input=work, env=older)
    runtime, vectors = pickle.loads(output)
    assert runtime == Runtime()
    assert np.allclose(vectors, by_torch(network, UNSEEN), atol=1e-5)


@with_int8
def test_the_margin_covers_real_pairs_near_the_thresholds(sface, shared, tmp_path):
    people = [sorted(each.iterdir()) for each in sorted((shared / "faces/lfw_aligned").iterdir())]
    files = [file for files in people if len(files) >= 5 for file in files[:10]][:500]
    faces = read_faces(np.random.default_rng(0).permutation(files))
    runtime = plan(sface, tmp_path, faces)
    exact = float32(sface).embed(faces)
    reduced = load_embedder(opened(sface), runtime, tmp_path).embed(faces)
    true, found = exact @ exact.T, reduced @ reduced.T
    near = (true > 0.45) & (true < 0.75)
    assert runtime.precision != "fp32"
    assert near.sum() > 1000
    assert np.quantile(pair_error(exact, reduced), 0.99) <= 0.02
    assert (true - found)[near].max() < runtime.margin < 0.05
