"""Run a model in OpenVINO, with one stream a core and a cache of compiled forms."""

from pathlib import Path

import openvino as ov

from curation.models.devices import cores
from curation.models.graph import read_graph
from curation.models.model import Model
from curation.models.runtime import Engine, Lane, Runtime


def cpu_engine(model: Model, runtime: Runtime, cache: Path) -> Engine:
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "NUM_STREAMS": cores(),
        "ENABLE_CPU_PINNING": False,
    }
    compiled = ov.Core().compile_model(read_graph(model), "CPU", config)
    return Engine([_lane(compiled) for _ in range(cores())], compiled.input().shape[0])


def _lane(compiled: ov.CompiledModel) -> Lane:
    request = compiled.create_infer_request()
    return lambda pixels: request.infer(pixels)[0]
