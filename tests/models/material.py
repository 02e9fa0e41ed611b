"""Small seeded models and faces, written the way their publishers write them."""

import warnings

import numpy as np
import onnx
import onnx.parser
import torch
from onnx import numpy_helper
from PIL import Image

from curation.config.settings import EmbedSettings
from curation.models.embedder import load_embedder
from curation.models.iresnet import Architecture, IResNet
from curation.models.opening import open_model
from curation.models.runtime import Runtime

THIN = {"blocks": (1, 2, 1, 1), "widths": (16, 24, 32, 40), "width": 32}
ADAFACE_BLOCK = ["bn1", "conv1", "bn2", "prelu", "conv2", "bn3"]
ADAFACE_ENDS = {
    "conv1": "input_layer.0",
    "bn1": "input_layer.1",
    "prelu": "input_layer.2",
    "bn2": "output_layer.0",
    "fc": "output_layer.3",
    "features": "output_layer.4",
}


def noise(count, seed=0):
    """Smooth random pictures."""
    patches = np.random.default_rng(seed).integers(0, 256, (count, 7, 7, 3), dtype=np.uint8)
    return np.stack([np.asarray(Image.fromarray(each).resize((112, 112))) for each in patches])


def read_faces(paths):
    return np.stack([np.asarray(Image.open(p).convert("RGB").resize((112, 112))) for p in paths])


def thin_network(seed=0, **changes):
    """Its norms have real statistics and shifts, so that a wrongly folded one shows."""
    torch.manual_seed(seed)
    network = IResNet(Architecture(**THIN | changes))
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
                module.momentum = 1.0
                if module.affine:
                    module.bias.uniform_(-0.5, 0.5)
        network(network.scale(torch.from_numpy(noise(8, seed=99))))
    return network.eval()


def by_torch(network, pixels):
    with torch.no_grad():
        return torch.nn.functional.normalize(network(network.scale(torch.tensor(pixels)))).numpy()


def published(network, prefix=""):
    """The state dict under the key names of the network's layout."""
    stages = [(s + 1, i) for s, n in enumerate(network.architecture.blocks) for i in range(n)]

    def rename(name):
        head, *rest = name.split(".")
        if network.architecture.layout == "I":
            return (
                ["layer{}.{}".format(*stages[int(rest[0])]), *rest[1:]]
                if head == "body"
                else [name]
            )
        if head != "body":
            return [ADAFACE_ENDS[head], *rest]
        index, part, *rest = rest
        if part in ADAFACE_BLOCK:
            part = ADAFACE_BLOCK.index(part)
        return [
            head,
            index,
            "shortcut_layer" if part == "downsample" else f"res_layer.{part}",
            *rest,
        ]

    return {prefix + ".".join(rename(k)): v for k, v in network.state_dict().items()}


def export(network, path, **options):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.zeros(1, 3, 112, 112),), path, dynamo=False, **options)
    return path


def write_onnx(path, signature, body, opset=13, **weights):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1]>'
    proto = onnx.parser.parse_model(f"{header} model {signature} {{ {body} }}")
    for name, value in weights.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    onnx.save(proto, path)
    return path


def opened(path, **settings):
    return open_model(EmbedSettings(model=str(path), **settings))


def float32(path, **settings):
    """The product's float32 embedder for a file."""
    return load_embedder(opened(path, **settings), Runtime(), EmbedSettings().cache_folder)


def cosines(a, b):
    return (np.asarray(a) * b).sum(1)


def pair_error(a, b):
    return np.abs(a @ a.T - b @ b.T)[np.triu_indices(len(a), 1)]
