"""Time `curate embed` beside the usual runtime: `python -m benchmarks.embedding [--device cuda]`.

The model is the seeded IResNet-100 of ../shared/checkpoints, as a checkpoint and as torch's own
ONNX export of it. The images are LFW crops in a RecordIO pack. The product's rates include
start-up, decoding and storing. The baseline's includes decoding, but not start-up.
"""

import argparse
import io
import json
import runpy
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.measure import run
from curation.algorithms.search.kernels import fastest_kernel
from curation.arrays import FACE_SIZE, Floats, unit
from curation.models.architecture import Architecture
from curation.models.devices import cores
from curation.sources import open_source, recordio

SHARED = Path(__file__).parents[2] / "shared"
IMAGES = {"cpu": 2000, "cuda": 400_000}
BASELINE_IMAGES = {"cpu": 192, "cuda": 40_960}
BASELINE_NAMES = {"cpu": "ONNX Runtime float32", "cuda": "eager torch loop, autocast"}
COMPARED_IMAGES = 192


def write_pack(path: Path, count: int) -> None:
    """Distinct JPEGs. Past the end of LFW its crops come round again, shifted."""
    files = sorted((SHARED / "faces/lfw_aligned").glob("*/*"))[:count]
    faces = [np.asarray(Image.open(file).convert("RGB")) for file in files]
    with path.open("wb") as pack:
        for key in range(count):
            turn, index = divmod(key, len(faces))
            shifted = np.roll(faces[index], divmod(turn, 12), (0, 1))
            Image.fromarray(shifted).save(jpeg := io.BytesIO(), "JPEG", quality=95)
            pack.write(recordio.pack(key, key // 2, jpeg.getvalue()))


def write_models(folder: Path) -> None:
    import torch

    from curation.models.loading.checkpoint import load_network

    make = runpy.run_path(str(SHARED / "checkpoints/make.py"))["write_checkpoint"]
    network = load_network(make("arcface_r100", folder))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, FACE_SIZE, FACE_SIZE),),
            folder / "r100.onnx",
            input_names=["data"],
            dynamic_axes={"data": {0: "batch"}},
            dynamo=False,
        )


class Decoded:
    """The pack's first images, as InsightFace feeds them. Also a torch dataset."""

    def __init__(self, pack: Path, count: int) -> None:
        source = open_source(str(pack))
        self.jpegs = source.reader.read(source.items.head(count))

    def __len__(self) -> int:
        return len(self.jpegs)

    def __getitem__(self, index: int) -> Floats:
        import cv2

        image = cv2.imdecode(np.frombuffer(self.jpegs[index], np.uint8), cv2.IMREAD_COLOR)
        return cv2.dnn.blobFromImage(image, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)[0]


def cpu_baseline(folder: Path, images: Decoded) -> tuple[float, Floats]:
    """Seconds for the images, and the first ones' float32 vectors."""
    import onnxruntime as ort

    session = ort.InferenceSession(folder / "r100.onnx", providers=["CPUExecutionProvider"])
    session.run(None, {"data": images[0][None]})
    started, vectors = time.perf_counter(), []
    for rows in np.split(np.arange(len(images)), range(16, len(images), 16)):
        vectors.append(session.run(None, {"data": np.stack([images[row] for row in rows])})[0])
    return time.perf_counter() - started, np.concatenate(vectors)


def torch_baseline(folder: Path, images: Decoded, device: str = "cuda") -> tuple[float, Floats]:
    import torch
    from torch.utils.data import DataLoader

    from curation.models.loading.checkpoint import load_network

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    network = load_network(folder / "backbone.pth").to(device)
    first = np.stack([images[row] for row in range(min(len(images), COMPARED_IMAGES))])
    loader = DataLoader(images, 128, num_workers=cores(), pin_memory=True, persistent_workers=True)
    with torch.inference_mode():
        exact = network(torch.from_numpy(first).to(device)).cpu().numpy()
        with torch.autocast(device):
            network(next(iter(loader)).to(device)).cpu()
            started = time.perf_counter()
            for batch in loader:
                network(batch.to(device, non_blocking=True)).cpu()
    return time.perf_counter() - started, exact


def matrix_rate(precision: str) -> float:
    """The most multiplications a second that this CPU does in a precision or in float32."""
    import torch

    def rate(product: Any, matrix: Any) -> float:
        seconds = []
        for _ in range(5):
            started = time.perf_counter()
            product(matrix, matrix)
            seconds.append(time.perf_counter() - started)
        return len(matrix) ** 3 / min(seconds)

    ones = torch.ones(2048, 2048)
    rates = [rate(np.matmul, ones.numpy()), rate(torch.matmul, ones)]
    if precision == "int8":
        engine, codes = fastest_kernel("cpu"), np.ones(ones.shape, np.int8)
        factors = [(engine.load_queries(codes), engine.load(codes))] * cores()

        def on_every_core(*_: Any) -> None:
            list(engine.map(lambda pair: engine.multiply(*pair), factors))

        rates.append(cores() * rate(on_every_core, codes))
    elif precision == "bf16":
        rates.append(rate(torch.matmul, ones.bfloat16()))
    return max(rates)


def pair_error(table: Path, exact: Floats) -> tuple[float, float]:
    """The 99th percentile and the worst, over all pairs of the pack's first images."""
    rows = pl.scan_parquet(table).with_columns(pl.col("key").cast(int))
    rows = rows.filter(pl.col("key") < len(exact)).sort("key")
    found = np.stack(rows.collect()["embedding"].to_numpy())
    moved = np.abs(found @ found.T - exact @ exact.T)[np.triu_indices(len(exact), 1)]
    return np.quantile(moved, 0.99), moved.max()


def compare(folder: Path, device: str, count: int) -> None:
    write_pack(folder / "train.rec", count)
    write_models(folder)
    shown = min(count, BASELINE_IMAGES[device])
    itself = [sys.executable, "-m", "benchmarks.embedding", "--device", device]
    measured = run([*itself, "--images", str(shown), "--baseline", str(folder)])
    baseline, exact = shown / float(measured.output), np.load(folder / "exact.npy")
    print(f"{'':30}{'images/s':>10}{'ratio':>8}{'peak GB':>9}  precision, error p99, worst")
    print(f"{BASELINE_NAMES[device]:30}{baseline:10.1f}{1:7.2f}x{measured.peak_bytes / 1e9:9.2f}")

    cache, table, fastest = folder / "cache", folder / "table.parquet", (0.0, "fp32")
    embed = [str(Path(sys.executable).with_name("curate")), "embed", str(folder / "train.rec")]
    embed += ["--align", "never", "--device", device, "--cache", str(cache), "--out", str(table)]
    for name, model in {"checkpoint": "backbone.pth", "ONNX file": "r100.onnx"}.items():
        for state, emptied in {"cold": cache, "calibration cached": cache / "embeddings"}.items():
            shutil.rmtree(emptied, ignore_errors=True)
            measured = run([*embed, "--model", str(folder / model)])
            precision = json.loads(next(cache.rglob("runtime.json")).read_bytes())["precision"]
            rate, (p99, worst) = count / measured.seconds, pair_error(table, exact)
            fastest = max(fastest, (rate, precision))
            print(
                f"{f'{name}, {state}':30}{rate:10.1f}{rate / baseline:7.2f}x"
                f"{measured.peak_bytes / 1e9:9.2f}  {precision}, {p99:.4f}, {worst:.4f}",
                flush=True,
            )
    if device == "cpu":
        rate, precision = fastest
        share = rate * Architecture().multiplications / matrix_rate(precision)
        print(f"The fastest run reaches {share:.0%} of this CPU's {precision} matrix rate.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--images", type=int, help=f"default: {IMAGES}")
    parser.add_argument("--baseline", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    count = options.images or IMAGES[options.device]
    if folder := options.baseline:
        baseline = cpu_baseline if options.device == "cpu" else torch_baseline
        seconds, exact = baseline(folder, Decoded(folder / "train.rec", count))
        np.save(folder / "exact.npy", unit(exact[:COMPARED_IMAGES]))
        print(seconds)
    elif not SHARED.is_dir():
        raise SystemExit("This benchmark takes its model and its faces from ../shared.")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(Path(scratch), options.device, count)


if __name__ == "__main__":
    main()
