"""The model and the images that `benchmarks.embedding` times."""

import io
import runpy
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.sources import open_source, recordio

SHARED = Path(__file__).parents[2] / "shared"
MODELS = {"checkpoint": "backbone.pth", "ONNX file": "r100.onnx"}
DISTINCT_PICTURES = 4000


def pictures(count: int) -> Pixels:
    """LFW's crops, or without ../shared grainy blurs that take as long to decode."""
    if files := sorted(SHARED.glob("faces/lfw_aligned/*/*"))[:count]:
        return np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
    random = np.random.default_rng(0)
    patches = random.integers(0, 240, (count, 7, 7, 3), dtype=np.uint8)
    blurs = np.stack([Image.fromarray(each).resize((FACE_SIZE, FACE_SIZE)) for each in patches])
    return blurs.clip(0, 240) + random.integers(0, 16, (*blurs.shape[:3], 1), dtype=np.uint8)


def write_pack(path: Path, count: int) -> None:
    """Pictures come round again, with other bytes after their end so that each is embedded."""
    jpegs = []
    for picture in pictures(min(count, DISTINCT_PICTURES)):
        Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", quality=95)
        jpegs.append(jpeg.getvalue())
    with path.open("wb") as pack:
        for key in range(count):
            pack.write(recordio.pack(key, key // 2, jpegs[key % len(jpegs)] + b"%d" % key))


def write_models(folder: Path) -> None:
    """A seeded IResNet-100, as a checkpoint and as torch's own ONNX export of it."""
    import torch

    from curation.models.iresnet import Architecture, IResNet
    from curation.models.loading.checkpoint import load_network, save_network

    if SHARED.is_dir():
        make = runpy.run_path(str(SHARED / "checkpoints/make.py"))["write_checkpoint"]
        network = load_network(make("arcface_r100", folder))
    else:
        torch.manual_seed(0)
        network = IResNet(Architecture())
        with torch.no_grad():
            for module in network.modules():
                module.momentum = 1.0  # One pass then gives the norms their statistics.
            for block in network.body:
                block.bn3.weight.fill_(0.2)  # Small branches, as training leaves them.
            network(network.scale(torch.from_numpy(pictures(16))))
        save_network(network.eval(), folder / MODELS["checkpoint"])
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, FACE_SIZE, FACE_SIZE),),
            folder / MODELS["ONNX file"],
            input_names=["data"],
            dynamic_axes={"data": {0: "batch"}},
            dynamo=False,
        )


class DecodedPack:
    """The pack's first images, as InsightFace feeds them. Also a torch dataset."""

    def __init__(self, pack: Path, count: int) -> None:
        source = open_source(str(pack))
        self.jpegs = source.reader.read(source.items.head(count))

    def __len__(self) -> int:
        return len(self.jpegs)

    def __getitem__(self, index: int) -> Floats:
        return (self.pixels(index).transpose(2, 0, 1) - np.float32(127.5)) / np.float32(127.5)

    def pixels(self, index: int) -> Pixels:
        import cv2

        return cv2.imdecode(np.frombuffer(self.jpegs[index], np.uint8), cv2.IMREAD_COLOR_RGB)
