"""What happens beside a GPU that cannot be used. A stand-in answers for the driver."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import onnxruntime
import pytest
import torch

from benchmarks.gpu import pytest_command
from curation.config.settings import EmbedSettings
from curation.errors import InputError
from curation.models import devices
from curation.models.backends import choice, onnx_backend
from curation.models.precision.plan import plan_runtime
from curation.training.hardware import training_device
from tests.models.material import opened

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
cuda_builds = pytest.mark.skipif(
    sys.platform != "linux" or not torch.version.cuda or onnxruntime.get_device() != "GPU",
    reason="needs the CUDA builds",
)


def plan(path, device, to_embed):
    settings = EmbedSettings(model=str(path), device=device, precision="fp32")
    return plan_runtime(opened(path), settings, sample=None, sample_id="", to_embed=to_embed)


def test_cuda_is_refused_before_any_work_where_it_is_not_active(sface):
    assert devices.resolve_device("auto") == "cpu"
    with pytest.raises(InputError, match="--device cuda is not active"):
        opened(sface, device="cuda")


@pytest.mark.parametrize(
    ("kind", "cause"), [("torch", "torch cannot use"), ("onnx", "ONNX Runtime cannot use")]
)
def test_a_runtime_that_cannot_reach_the_gpu_is_never_silent(kind, cause, driver, caplog):
    driver(torch_works=kind == "onnx")
    with pytest.raises(InputError, match=cause):
        choice.embedding_device(kind, "cuda")
    assert choice.embedding_device(kind, "auto") == "cpu"
    assert f"Using the CPU, because CUDA is not active: {cause}" in caplog.text


@cuda_builds
def test_an_old_driver_stops_a_long_job_unless_the_cpu_is_asked_for(sface, driver, caplog):
    driver(version=11080)
    refusal = r"runs CUDA 11 at most.*newer driver.*pass --device cpu"
    with pytest.raises(InputError, match=refusal):
        plan(sface, "auto", to_embed=10**9)
    with pytest.raises(InputError, match=refusal):
        training_device("auto")
    assert plan(sface, "cpu", to_embed=10**9).device == training_device("cpu") == "cpu"
    assert "CUDA" not in caplog.text
    assert plan(sface, "auto", to_embed=1000).device == "cpu"
    assert "runs CUDA 11 at most" in caplog.text


def test_a_driver_with_no_gpu_to_show_stops_nothing(sface, driver, caplog):
    """As on a cluster's CPU node, or with CUDA_VISIBLE_DEVICES empty."""
    driver(version=11080, status=100)
    assert plan(sface, "auto", to_embed=10**9).device == training_device("auto") == "cpu"
    assert "CUDA" not in caplog.text


def test_under_torchrun_a_process_tries_only_its_own_gpu(driver, monkeypatch):
    driver()
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    touched = []
    monkeypatch.setattr(torch, "ones", lambda n, device: touched.append(device) or torch.zeros(n))
    assert (training_device("auto"), touched) == ("cuda", ["cuda:2"])


@cuda_builds
def test_every_library_that_onnx_runtimes_cuda_provider_links_to_is_installed():
    provider = Path(onnxruntime.__file__).parent / "capi/libonnxruntime_providers_cuda.so"
    linked = subprocess.check_output(["ldd", provider], text=True).splitlines()
    needed = {line.split()[0] for line in linked if "libcu" in line or "not found" in line}
    packages = [each for each in metadata.distributions() if each.name.startswith("nvidia")]
    installed = {file.name for package in packages for file in package.files}
    assert needed - installed == {"libcuda.so.1"}  # The driver's.
    assert onnx_backend.missing_libraries() == []


@cuda_builds
def test_a_library_that_is_missing_is_named(driver, monkeypatch):
    driver(torch_works=True)
    absent = [("nvidia", "libabsent.so.10")]
    monkeypatch.setattr(onnxruntime, "_get_nvidia_dll_paths", lambda _, cuda, __: absent * cuda)
    with pytest.raises(InputError, match=r"libabsent.so.10: cannot open .*gpu\[cuda,cudnn\]"):
        choice.embedding_device("onnx", "cuda")


def test_the_gpu_command_finds_its_tests_without_prefect_or_openvino(tmp_path):
    for name in ("prefect", "openvino"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    command = [*pytest_command(), "--collect-only", "-q", "-o", f"pythonpath={tmp_path} ."]
    assert "test_a_gpu_gives_what_the_cpu_gives" in subprocess.check_output(command, text=True)
