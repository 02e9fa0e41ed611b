"""Which backend runs a model, and on which device. Each takes seconds to import, so that waits."""

from functools import cache
from pathlib import Path

from curation.models.backends.engine import Backend
from curation.models.devices import cuda_unless, resolve_device, torch_problem
from curation.models.formats import ModelFormat
from curation.models.model import Model
from curation.models.runtime import Device


@cache
def embedding_device(kind: ModelFormat, device: str) -> Device:
    """As `resolve_device`. ONNX Runtime loads its own CUDA libraries, so it is asked as well."""
    resolved = resolve_device(device)
    if resolved == "cpu" or kind != "onnx":
        return resolved
    return cuda_unless(device, gpu_problem(kind))


@cache
def gpu_problem(kind: ModelFormat) -> str | None:
    """Why a file of this kind cannot run on the GPU."""
    if kind != "onnx" or torch_problem():
        return torch_problem()
    from curation.models.backends.onnx_backend import cuda_problem

    return cuda_problem()


def open_backend(model: Model, device: Device, cache: Path) -> Backend:
    if device == "cpu" and model.openvino:
        from curation.models.backends.openvino_backend import OpenVinoBackend

        return OpenVinoBackend(model, cache)
    if model.format == "onnx":
        from curation.models.backends.onnx_backend import OnnxBackend

        return OnnxBackend(model, device)
    from curation.models.backends.torch_backend import TorchBackend

    return TorchBackend(model)
