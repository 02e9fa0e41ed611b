"""Recognise a checkpoint's family and architecture from the names and shapes of its tensors."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count, groupby, takewhile
from typing import Literal

from curation.errors import InputError
from curation.models.architecture import Architecture, ChannelOrder, Scaling

Layout = Literal["I", "II", "III"]
Shapes = Mapping[str, tuple[int, ...]]

# A block's first tensor marks the layout, and what stands before it is the prefix.
_MARKS: dict[Layout, str] = {"I": "layer1.0.bn1.weight", "II": "body.0.res_layer.0.weight"}
_ADAFACE_PARTS = {
    "input_layer.0.": "conv1.",
    "input_layer.1.": "bn1.",
    "input_layer.2.": "prelu.",
    "res_layer.0.": "bn1.",
    "res_layer.1.": "conv1.",
    "res_layer.2.": "bn2.",
    "res_layer.3.": "prelu.",
    "res_layer.4.": "conv2.",
    "res_layer.5.": "bn3.",
    "res_layer.se_block.": "se_block.",
    "shortcut_layer.": "downsample.",
    "output_layer.0.": "bn2.",
    "output_layer.3.": "fc.",
    "output_layer.4.": "features.",
}
_EVOLVE_PARTS = _ADAFACE_PARTS | {
    "res_layer.2.": "prelu.",
    "res_layer.3.": "conv2.",
    "res_layer.4.": "bn3.",
    "res_layer.5.": "se_block.",
}


@dataclass(frozen=True)
class ModelFamily:
    """Who wrote a file, and so how its network wants pixels. None: the file does not tell."""

    name: str
    channel_order: ChannelOrder | None
    scaling: Scaling | None


def find_backbone(names: Collection[str]) -> tuple[Layout, str] | None:
    """The layout and key prefix of the one IResNet among these tensors."""
    found = sorted(
        (layout, name.removesuffix(mark))
        for layout, mark in _MARKS.items()
        for name in names
        if name == mark or name.endswith(f".{mark}")
    )
    if len(found) > 1:
        prefixes = ", ".join(f"'{prefix}'" for _, prefix in found)
        raise InputError(f"it holds several networks ({prefixes}). Save the one to use by itself.")
    if not found:
        return None
    layout, prefix = found[0]
    # Where AdaFace has its second convolution, face.evoLVe has a norm.
    evolve = layout == "II" and f"{prefix}body.0.res_layer.4.running_mean" in names
    return "III" if evolve else layout, prefix


def recognise(layout: Layout, prefix: str, wrapper: str | None) -> ModelFamily:
    """Families share layouts but not preprocessing, so only prefix and wrapper tell them apart."""
    parts = [part for part in prefix.split(".") if part not in ("", "module", "_orig_mod")]
    if layout == "III":
        plain = not parts and wrapper is None
        return (
            ModelFamily("evolve", "rgb", "signed") if plain else ModelFamily("unknown", None, None)
        )
    if parts in (["model", "net"], ["net"]) and wrapper is None:
        return ModelFamily("cvlface", "rgb", "signed")
    if layout == "II":
        if parts == ["model"]:
            return ModelFamily("adaface", "bgr", "signed")
        return ModelFamily("unknown", None, "signed")
    if parts == ["features"]:
        return ModelFamily("magface", "bgr", "unit")
    if not parts and wrapper in (None, "state_dict_backbone"):
        return ModelFamily("arcface_torch", "rgb", "signed")
    return ModelFamily("unknown", None, None)


def own_names(names: Collection[str], layout: Layout, prefix: str) -> dict[str, str]:
    """Map `IResNet`'s name of each tensor under the prefix to its name in the file."""
    inner = {name.removeprefix(prefix): name for name in names if name.startswith(prefix)}
    if layout != "I":
        renamed = _ADAFACE_PARTS if layout == "II" else _EVOLVE_PARTS
        parts = re.compile("|".join(map(re.escape, renamed)))
        return {parts.sub(lambda m: renamed[m[0]], k, 1): v for k, v in inner.items()}
    block = re.compile(r"^layer(\d+)\.(\d+)\.")
    places = sorted({(int(m[1]), int(m[2])) for key in inner if (m := block.match(key))})
    for stage, number in places:
        if number and (stage, number - 1) not in places:
            raise InputError(f"it lacks the block '{prefix}layer{stage}.{number - 1}'.")
    return {
        block.sub(lambda m: f"body.{places.index((int(m[1]), int(m[2])))}.", key): name
        for key, name in inner.items()
    }


def measure(shapes: Shapes, layout: Layout) -> Architecture:
    """The architecture that tensors of these shapes, under `IResNet`'s names, belong to."""
    blocks = takewhile(lambda i: f"body.{i}.conv1.weight" in shapes, count())
    outputs = [shapes[f"body.{i}.conv1.weight"][0] for i in blocks]
    stages = [(width, len(list(run))) for width, run in groupby(outputs)]
    if not stages or len(shapes.get("fc.weight", ())) != 2:
        raise InputError("it lacks the first block or the linear layer of an IResNet.")
    squeeze = shapes.get("body.0.se_block.fc1.weight")
    return Architecture(
        blocks=tuple(length for _, length in stages),
        widths=tuple(width for width, _ in stages),
        width=shapes["fc.weight"][0],
        layout=layout,
        se_reduction=squeeze[1] // squeeze[0] if squeeze else 0,
    )


def settle_input(
    family: ModelFamily, channel_order: str, scaling: str
) -> tuple[ChannelOrder, Scaling]:
    """The user's settings where given, else the family's. Asks for what neither gives."""
    order = family.channel_order if channel_order == "auto" else channel_order
    scale = family.scaling if scaling == "auto" else scaling
    needed = ["--channel-order rgb|bgr"] * (order is None)
    needed += ["--scaling signed|unit|raw"] * (scale is None)
    if needed:
        raise InputError(
            f"the file does not tell how its network wants pixels. Set {' and '.join(needed)}. "
            "arcface_torch and CVLface take rgb and signed, AdaFace bgr and signed, "
            "MagFace bgr and unit."
        )
    return order, scale  # type: ignore[return-value]
