"""Time embedding beside the usual runtime: `python -m benchmarks.embedding [--device cuda]`.

A steady row includes decoding, but neither start-up nor storing. A row for `curate embed` is the
whole command, from an empty cache. Each row has a process of its own.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.embedding_inputs import MODELS, DecodedPack, write_models, write_pack
from benchmarks.measure import Measured, run
from curation.arrays import Floats, Pixels, unit
from curation.config.settings import EmbedSettings
from curation.models.backends.choice import open_backend
from curation.models.devices import cores
from curation.models.embedder import Embedder, load_embedder
from curation.models.opening import open_model
from curation.models.precision.plan import plan_runtime

COMMAND_IMAGES = {"cpu": 2000, "cuda": 600_000}
STEADY_IMAGES = {"cpu": 48 * cores(), "cuda": 40_960}
COMPARED_IMAGES = 96
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}


def onnx_runtime(folder: Path, images: DecodedPack) -> tuple[float, Floats]:
    """Seconds for the images, and their vectors."""
    import onnxruntime as ort

    session = ort.InferenceSession(folder / MODELS["ONNX file"], providers=["CPUExecutionProvider"])
    return timed(lambda x: session.run(None, {"data": x})[0], images.__getitem__, len(images), 16)


def eager_torch(folder: Path, images: DecodedPack, device: str = "cuda") -> tuple[float, Floats]:
    """The loop is in fp16. The vectors are the first images', in float32."""
    import torch
    from torch.utils.data import DataLoader

    from curation.models.loading.checkpoint import load_network

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    network = load_network(folder / MODELS["checkpoint"]).to(device)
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


def product(folder: Path, images: DecodedPack, file: str, how: str) -> tuple[float, Floats]:
    """`how` is a precision, or `plain` for float32 without Winograd convolutions."""
    precision, cache = how.replace("plain", "fp32"), folder / "cache"
    settings = EmbedSettings(
        model=str(folder / file), precision=precision, cache=cache, device="cpu"
    )
    model = open_model(settings)

    def sample(count: int) -> Pixels:
        return np.stack([images.pixels(row) for row in range(min(count, len(images)))])

    if how == "plain":
        embedder = Embedder(model, open_backend(model, "cpu", cache).engine_for_few())
    else:
        runtime = plan_runtime(model, settings, sample=sample, sample_id="", to_embed=len(images))
        embedder = load_embedder(model, runtime, cache)
    return timed(embedder.embed, images.pixels, len(images), embedder.batch_size)


def timed(embed: Callable, decode: Callable, count: int, batch: int) -> tuple[float, Floats]:
    batches = np.split(np.arange(count), range(batch, count, batch))
    embed(np.stack([decode(row) for row in batches[0][: 12 * cores()]]))
    started = time.perf_counter()
    vectors = [embed(np.stack([decode(row) for row in rows])) for rows in batches]
    return time.perf_counter() - started, np.concatenate(vectors)


class Comparison:
    """Prints rows, each against the last baseline's rate and the first one's vectors."""

    def __init__(self, folder: Path, device: str, count: int) -> None:
        self.folder, self.device, self.count = folder, device, count
        self.baseline, self.exact = 0.0, np.empty(0)
        print(f"{'':44}{'images/s':>10}{'ratio':>8}{'peak GB':>9}  error p99, worst")

    def steady(self, name: str, *what: str, times: int = 1, env: dict | None = None) -> None:
        count = min(self.count, times * STEADY_IMAGES[self.device])
        itself = [sys.executable, "-m", "benchmarks.embedding", "--images", count]
        measured = run([*itself, "--row", self.folder, *what], env)
        self._show(name, count / float(measured.output), measured, np.load(self.folder / "row.npy"))

    def command(self, name: str, file: str) -> None:
        cache, table = self.folder / "empty", self.folder / "table.parquet"
        shutil.rmtree(cache, ignore_errors=True)
        embed = [sys.executable, "-m", "curation", "embed", self.folder / "train.rec"]
        embed += ["--align", "never", "--device", self.device, "--cache", cache, "--out", table]
        measured = run([*embed, "--model", self.folder / file])
        precision = json.loads(next(cache.rglob("runtime.json")).read_bytes())["precision"]
        rows = pl.scan_parquet(table).with_columns(pl.col("key").cast(int))
        rows = rows.filter(pl.col("key") < COMPARED_IMAGES).sort("key")
        vectors = np.stack(rows.collect()["embedding"].to_numpy())
        self._show(f"{name}, {precision}", self.count / measured.seconds, measured, vectors)

    def _show(self, name: str, rate: float, measured: Measured, vectors: Floats) -> None:
        self.baseline = self.baseline or rate
        self.exact = self.exact if len(self.exact) else vectors
        moved = np.abs(vectors @ vectors.T - self.exact @ self.exact.T)
        p99, worst = np.quantile(moved[np.triu_indices(len(moved), 1)], [0.99, 1])
        figures = f"{rate:10.1f}{rate / self.baseline:7.2f}x{measured.peak_bytes / 1e9:9.2f}"
        print(f"{name:44}{figures}  {p99:.6f}, {worst:.6f}", flush=True)


def compare(folder: Path, device: str, count: int) -> None:
    write_pack(folder / "train.rec", count)
    write_models(folder)
    table, has_vnni = Comparison(folder, device, count), False
    if device == "cuda":
        table.steady("eager torch loop, fp16, steady", "torch")
    else:
        from curation.models.backends.openvino_backend import fast_precisions

        table.steady("ONNX Runtime float32, steady", "onnxruntime")
        for name, file in MODELS.items():
            table.steady(f"{name}, fp32, steady", file, "fp32", times=2)
        if has_vnni := "int8" in fast_precisions():
            table.steady("checkpoint, int8, steady", MODELS["checkpoint"], "int8", times=4)
    for name, file in MODELS.items():
        table.command(f"curate embed, {name}, first use", file)
    if has_vnni:
        # ONNX Runtime cannot be limited, so OpenVINO's plain convolutions stand in for it.
        table.baseline, file = 0.0, MODELS["checkpoint"]
        table.steady("AVX2 kernels: plain float32, steady", file, "plain", env=AVX2)
        table.steady("AVX2 kernels: checkpoint, fp32, steady", file, "fp32", times=2, env=AVX2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--images", type=int, help=f"default: {COMMAND_IMAGES}")
    parser.add_argument("--row", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    count = options.images or COMMAND_IMAGES[options.device]
    if options.row:
        folder, what = Path(options.row[0]), options.row[1:]
        images = DecodedPack(folder / "train.rec", count)
        baseline = {"onnxruntime": onnx_runtime, "torch": eager_torch}.get(what[0])
        seconds, vectors = baseline(folder, images) if baseline else product(folder, images, *what)
        np.save(folder / "row.npy", unit(vectors[:COMPARED_IMAGES]))
        print(seconds)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(Path(scratch), options.device, count)


if __name__ == "__main__":
    main()
