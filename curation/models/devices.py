"""Which device does the work, and how much of it there is."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache

from curation.errors import InputError
from curation.models.formats import gist
from curation.models.runtime import Device
from curation.progress import log

GPU_STEP = 256
STREAMS_PER_GPU = 2
_STUB_LIBRARY, _NO_DEVICE = 34, 100  # Error codes of the CUDA driver.


def cores() -> int:
    """The cores that this process may use, which a scheduler such as SLURM may limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def resolve_device(device: str) -> Device:
    """Settle `auto`, and refuse `cuda` unless a kernel really runs on it."""
    if device == "cpu":
        return "cpu"
    if _has_gpu():
        return cuda_unless(device, torch_problem())
    return cuda_unless(device, "no NVIDIA GPU is visible") if device == "cuda" else "cpu"


def refuse_idle_gpu(device: str, problem: Callable[[], str | None]) -> None:
    """Before a long job: `auto` must not spend days on the CPU beside a GPU that could be fixed."""
    if device == "auto" and _has_gpu() and (cause := problem()):
        raise InputError(
            f"This job would be slow on the CPU, and CUDA is not active: {cause}. "
            "Fix that, or pass --device cpu."
        )


def local_rank() -> int:
    """Which of torchrun's processes on this machine this is, and so which GPU is its own."""
    return int(os.environ.get("LOCAL_RANK", 0)) if "MASTER_ADDR" in os.environ else 0


def gpu_name() -> str:
    import torch

    return torch.cuda.get_device_name(0)


def gpus() -> list[int]:
    """The GPUs to embed on: all that are of the first one's model, so that their bits agree."""
    import torch

    indices = range(torch.cuda.device_count())
    return [i for i in indices if torch.cuda.get_device_name(i) == gpu_name()]


def cuda_unless(device: str, problem: str | None) -> Device:
    """CUDA if nothing is wrong with it. Otherwise the CPU, but never silently."""
    if problem is None:
        return "cuda"
    if device == "cuda":
        raise InputError(f"--device cuda is not active: {problem}. Fix that, or use --device cpu.")
    log.warning(f"Using the CPU, because CUDA is not active: {problem}.")
    return "cpu"


@cache
def torch_problem() -> str | None:
    """Why torch cannot run a kernel on the GPU."""
    import torch

    built, driven = torch.version.cuda, _newest_cuda()
    if built and 0 < driven < int(built.partition(".")[0]):
        return (
            f"the NVIDIA driver runs CUDA {driven} at most, and torch was built for CUDA {built}. "
            "It needs a newer driver, or the builds under 'Older drivers' in docs/install.md"
        )
    try:
        # is_available() is also true for a GPU that this build has no kernels for.
        index = local_rank() % max(torch.cuda.device_count(), 1)
        torch.ones(1, device=f"cuda:{index}").add(1).item()
    except (RuntimeError, AssertionError) as error:
        return f"torch cannot use the GPU ({gist(error)})"
    return None


def _has_gpu() -> bool:
    """Usable or not. Asked of the driver, since importing torch takes seconds."""
    driver = _driver()
    return driver is not None and driver.cuInit(0) not in (_STUB_LIBRARY, _NO_DEVICE)


def _newest_cuda() -> int:
    """The newest major version of CUDA that the driver runs, or 0."""
    version = ctypes.c_int()
    if driver := _driver():
        driver.cuDriverGetVersion(ctypes.pointer(version))
    return version.value // 1000


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
