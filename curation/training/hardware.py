"""Where training runs: the device, its arithmetic, and the processes that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from curation.errors import InputError
from curation.models.devices import (
    cores,
    local_rank,
    refuse_idle_gpu,
    resolve_device,
    torch_problem,
)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    half: torch.dtype | None
    """The narrow type of mixed precision. None is float32 throughout."""
    loaders: int = 0
    """Processes that prepare batches. With 0 the training process does."""
    rank: int = 0
    processes: int = 1

    @property
    def precision(self) -> str:
        return {None: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}[self.half]


def is_leader() -> bool:
    """Whether this is the one process that writes and reports."""
    return "MASTER_ADDR" not in os.environ or os.environ.get("RANK", "0") == "0"


def training_device(device: str) -> str:
    """Settle `auto`. Training always counts as a long job."""
    refuse_idle_gpu(device, torch_problem)
    return resolve_device(device)


@contextmanager
def open_hardware(
    device: str = "cpu", precision: str = "auto", workers: int | None = None
) -> Iterator[Hardware]:
    """This process's share of `device` (cpu or cuda), joined to torchrun's others if any."""
    processes = int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_ADDR" in os.environ else 1
    if device == "cuda":
        place = torch.device("cuda", _own_gpu())
        torch.cuda.set_device(place)
        neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = workers or min(max(cores() // neighbours - 1, 1), 16)
    else:
        place = torch.device("cpu")
    half = _half(device, precision)
    if processes == 1:
        yield Hardware(place, half, workers or 0)
        return
    if device == "cuda":  # Told no device, NCCL guesses one for its barriers.
        distributed.init_process_group("nccl", device_id=place)
    else:
        distributed.init_process_group("gloo")
    try:
        yield Hardware(place, half, workers or 0, distributed.get_rank(), processes)
    finally:
        distributed.destroy_process_group()


def _own_gpu() -> int:
    index, count = local_rank(), torch.cuda.device_count()
    if index >= count:
        raise InputError(
            f"torchrun started more processes than the {count} GPUs here. Lower --nproc-per-node."
        )
    return index


def _half(device: str, precision: str) -> torch.dtype | None:
    if precision == "int8":
        raise InputError("Training cannot use int8. Set precision to auto, fp32, bf16 or fp16.")
    if precision != "auto":
        return {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
