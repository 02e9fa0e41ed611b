"""Load published IResNet checkpoints, and save our own. No file can run code."""

import argparse
import json
import pickle
import re
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from safetensors import safe_open
from safetensors.torch import save

from curation.errors import InputError
from curation.files.atomic import replacing
from curation.models.architecture import Architecture
from curation.models.formats import file_format, gist, naming
from curation.models.iresnet import IResNet
from curation.models.loading import families

Tensors = dict[str, torch.Tensor]

METADATA_KEY = "face_curation"
MAGFACE_EPS = 2e-5
_UNUSED = (  # What trainers save beside the weights: callbacks, and scores as NumPy values.
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.multiarray.{f}"
        for core in ("core", "_core")
        for f in ("scalar", "_reconstruct")
    ),
    "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint",
    "lightning.pytorch.callbacks.model_checkpoint.ModelCheckpoint",
)


class _StandIn:
    """Takes the place of a class that a checkpoint names but we never use."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def load_network(path: Path, channel_order: str = "auto", scaling: str = "auto") -> IResNet:
    """The network in a checkpoint of any known family, in float32 and in evaluation mode."""
    return _load(path, channel_order, scaling)[0]


def inspect(path: Path, channel_order: str, scaling: str) -> dict[str, Any]:
    """Load a checkpoint, and return the fields of `Model` that come from it."""
    network, family = _load(path, channel_order, scaling)
    fields = ("channel_order", "scaling", "width", "multiplications", "depth", "layout")
    return {"family": family} | {name: getattr(network.architecture, name) for name in fields}


def _load(path: Path, channel_order: str, scaling: str) -> tuple[IResNet, str]:
    """The network and the name of its family."""
    with naming(path):
        content, own = _read(path)
        if own is not None:
            architecture, tensors = own, content
            family = families.ModelFamily("face-curation", own.channel_order, own.scaling)
            in_file = {name: name for name in tensors}
        else:
            wrapper, tensors, layout, prefix = _unwrap(content)
            family = families.recognise(layout, prefix, wrapper)
            in_file = families.own_names(tensors, layout, prefix)
            shapes = {name: tuple(tensors[key].shape) for name, key in in_file.items()}
            architecture = families.measure(shapes, layout)
        order, scale = families.settle_input(family, channel_order, scaling)
        architecture = replace(architecture, channel_order=order, scaling=scale)
        # A MagFace file saved again without its prefix is known only by these settings.
        like_magface = (architecture.layout, order, scale) == ("I", "bgr", "unit")
        if own is None and (family.name == "magface" or like_magface):
            architecture = replace(architecture, eps=MAGFACE_EPS)
        return _assemble(architecture, tensors, in_file), family.name


def save_network(network: IResNet, path: Path) -> None:
    """Write a .safetensors file that describes itself. Tensors keep their type."""
    tensors = {name: t.detach().cpu().contiguous() for name, t in network.state_dict().items()}
    described = {METADATA_KEY: json.dumps(asdict(network.architecture))}
    with replacing(path, mode=0o644) as scratch:
        scratch.write_bytes(save(tensors, described))


def _read(path: Path) -> tuple[Any, Architecture | None]:
    kind = file_format(path)
    if kind == "onnx":
        raise InputError("it is not a PyTorch or safetensors checkpoint of an IResNet.")
    try:
        if kind == "torch":
            return _unpickle(path), None
        with safe_open(path, "pt") as file:
            described = (file.metadata() or {}).get(METADATA_KEY)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return tensors, TypeAdapter(Architecture).validate_json(described) if described else None
    except (InputError, MemoryError):
        raise
    except ValidationError as error:
        raise InputError("its description of the network is damaged.") from error
    except Exception as error:  # Each layer of these formats raises its own types.
        raise InputError(
            f"it is damaged, cut short or not a saved state_dict ({gist(error)}). Download it "
            "again. Unpack an archive first, and export TorchScript to ONNX."
        ) from error


def _unpickle(path: Path) -> Any:
    allowed: list[Any] = [argparse.Namespace, *((_StandIn, name) for name in _UNUSED)]
    try:
        with (
            torch.serialization.safe_globals(allowed),
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,  # Given a path, torch judges the format by the name.
        ):
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"it names the class or function '{named[1]}', and loading that could run code. "
                "If you trust the file, save its state_dict alone and pass that."
            ) from error
        raise InputError(
            "it is damaged, or holds more than tensors. Download it again, or save its "
            "state_dict alone and pass that."
        ) from error


def _unwrap(content: Any) -> tuple[str | None, Tensors, families.Layout, str]:
    """Find the backbone at the top level, or under one key such as `state_dict`."""
    places = {None: content, **content} if isinstance(content, Mapping) else {}
    found = []
    for wrapper, inner in places.items():
        if isinstance(inner, Mapping):
            tensors = {str(k): v for k, v in inner.items() if isinstance(v, torch.Tensor)}
            if backbone := families.find_backbone(tensors):
                found.append((wrapper, tensors, *backbone))
    if len(found) > 1:
        keys = ", ".join(f"'{wrapper}'" for wrapper, *_ in found)
        raise InputError(f"it holds several networks ({keys}). Save the one to use by itself.")
    if not found:
        raise InputError(
            "it holds no IResNet backbone. Pass the backbone, not the classifier; "
            "export any other kind of network to ONNX and pass that."
        )
    return found[0]


def _assemble(architecture: Architecture, tensors: Tensors, in_file: dict[str, str]) -> IResNet:
    with torch.device("meta"):
        network = IResNet(architecture)
    fix = "It is incomplete, or a variant that needs exporting to ONNX."
    state = {}
    for name, expected in network.state_dict().items():
        if name.endswith("num_batches_tracked"):
            state[name] = torch.tensor(0)
            continue
        if name not in in_file:
            raise InputError(f"it lacks the IResNet's tensor '{name}'. {fix}")
        state[name] = tensor = tensors[in_file[name]].float()
        if tensor.shape != expected.shape:
            raise InputError(
                f"'{in_file[name]}' has shape {list(tensor.shape)} where an IResNet has "
                f"{list(expected.shape)}. {fix}"
            )
        if not tensor.sum().isfinite():
            raise InputError(f"'{in_file[name]}' is not finite. Use an earlier checkpoint.")
    # A classifier beside the backbone is harmless. An unknown tensor inside it is not.
    modules = {name for name, _ in network.named_children()}
    for name, key in in_file.items():
        if name not in state and name.partition(".")[0] in modules:
            raise InputError(f"'{key}' has no place in an IResNet. {fix}")
    network.load_state_dict(state, assign=True)
    return network.eval()
