"""`curate doctor`: what this machine can use, and how to fix the rest. It downloads nothing."""

import os
import shutil
from collections.abc import Callable, Iterator
from typing import NamedTuple

from curation import extras
from curation.config.settings import EmbedSettings
from curation.errors import InputError
from curation.models import hub
from curation.models.cache import installed_version
from curation.models.devices import cores, gpu_name, gpus, resolve_device
from curation.models.opening import open_model

ONE_ONNX_RUNTIME = "pip install --force-reinstall --no-deps onnxruntime-gpu"


class Diagnosis(NamedTuple):
    what: str
    usable: bool
    detail: str
    """What it is, or how to fix it."""


def examine(settings: EmbedSettings) -> list[Diagnosis]:
    findings = [*_devices(), *_models(settings), _store(settings)]
    for extra in extras.EXTRAS:
        problem = extras.missing(extra)
        findings.append(Diagnosis(f"extra {extra}", not problem, problem or "installed"))
    return findings


def _devices() -> Iterator[Diagnosis]:
    import onnxruntime

    from curation.models.backends.onnx_backend import CUDA, cuda_problem
    from curation.models.backends.openvino_backend import fast_precisions

    precisions = ", ".join([*fast_precisions(), "fp32"])
    yield Diagnosis(
        "cpu", True, f"{cores()} cores; {precisions} on OpenVINO {installed_version('openvino')}"
    )
    try:
        resolve_device("cuda")
    except InputError as error:
        yield Diagnosis("cuda", False, str(error))
    else:
        yield Diagnosis(
            "cuda", True, f"{len(gpus())} x {gpu_name()} on torch {installed_version('torch')}"
        )
        problem = cuda_problem()
        yield Diagnosis("cuda for ONNX files", not problem, problem or "active")
    # deepface asks for the CPU build, and the two builds write the same files.
    if installed_version("onnxruntime-gpu") and CUDA not in onnxruntime.get_available_providers():
        hidden = f"the CPU build hides the GPU build. For ONNX on CUDA: {ONE_ONNX_RUNTIME}"
        yield Diagnosis("onnxruntime", False, hidden)
    else:
        yield Diagnosis("onnxruntime", True, onnxruntime.__version__)


def _models(settings: EmbedSettings) -> Iterator[Diagnosis]:
    from curation.images.detect import load_detector
    from curation.labels.deepface_model import weights_of

    for name, named in hub.NAMED.items():
        path = hub.downloaded(name)
        later = f"not downloaded yet: its first use does that, or pass {named.option} PATH"
        yield Diagnosis(f"model {name}", path is not None, f"{path or later}; {named.licence}")
    weights, url = weights_of("ethnicity")
    later = f"not downloaded yet: its first use does that, or save {url} as {weights}"
    yield Diagnosis(
        "model deepface", weights.is_file(), str(weights) if weights.is_file() else later
    )

    if settings.model not in hub.NAMED:
        layout = "{family}, {channel_order}, {scaling}"
        yield _tried("--model", lambda: layout.format(**open_model(settings).describe()))
    if settings.detector not in hub.NAMED:
        yield _tried("--detector", lambda: str(load_detector(settings.detector).path))


def _tried(what: str, load: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(what, True, load())
    except InputError as error:
        return Diagnosis(what, False, str(error))


def _store(settings: EmbedSettings) -> Diagnosis:
    folder = settings.cache_folder
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return Diagnosis("store", False, f"{folder} cannot be written. Pass --cache DIR.")
    return Diagnosis(
        "store", True, f"{folder}; {shutil.disk_usage(nearest).free / 1e9:,.0f} GB free"
    )
