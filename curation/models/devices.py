"""Which device does the work, and how much of it there is."""

import ctypes
import os
import sys
from functools import cache

from curation.errors import InputError
from curation.models.formats import gist
from curation.models.runtime import Device
from curation.progress import log

GPU_STEP = 256
STREAMS_PER_GPU = 2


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
    if _has_driver():
        return cuda_unless(device, _torch_problem())
    return cuda_unless(device, "no NVIDIA driver is installed") if device == "cuda" else "cpu"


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


def _has_driver() -> bool:
    """Asked first, since importing torch takes seconds."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _torch_problem() -> str | None:
    import torch

    try:
        # is_available() is also true for a GPU that this build has no kernels for.
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:
        return f"torch cannot use the GPU ({gist(error)})"
    return None
