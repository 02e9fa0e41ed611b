"""The loader against the network, and scoring: `python -m benchmarks.training_speed`.

Everything runs on one thread and is timed in CPU seconds.
"""

import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
import polars as pl
import torch
from PIL import Image

from curation.arrays import unit
from curation.config.training import Augmentation, TrainOptions
from curation.drawn.fit import drawn_faces
from curation.evaluation.figures import summarise
from curation.evaluation.scoring import Views, compare
from curation.images.template import TEMPLATE
from curation.training import staged
from curation.training.batches import Batches
from curation.training.hardware import open_hardware
from curation.training.learner import new_network
from curation.training.loop import fit


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def staged_jpegs(path: Path) -> staged.StagedFaces:
    drawn, crops = drawn_faces(100, 5), []
    for label, pixels in zip(drawn.labels, drawn.pixels, strict=True):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
        crops.append(staged.Crop(label, pixels, file.getvalue(), TEMPLATE))
    staged.write(path, crops)
    return staged.StagedFaces.open(path)


def training(faces: staged.StagedFaces) -> None:
    for augment in (("flip",), get_args(Augmentation)):
        batches = map(Batches(faces, TrainOptions(augment=augment)).__getitem__, range(20))
        rate = 20 * 128 / seconds(partial(list, batches))
        print(f"loader, {', '.join(augment)}: {rate:,.0f} images/s a core")
    with open_hardware() as hardware:
        for size, steps in (("thin", 50), ("ir18", 3)):
            options = TrainOptions(scratch=size, steps=steps, batch_size=32)
            rate = (
                32 * steps / seconds(partial(fit, new_network(size, 0), faces, options, hardware))
            )
            print(f"training {size} in {hardware.precision}: {rate:,.0f} images/s a core")


def scoring(pairs: int = 6000) -> None:
    rng, names = np.random.default_rng(0), pl.Series([f"{n:07}" for n in range(2 * pairs)])
    vectors = unit(rng.normal(size=(len(names), 512)))
    views = Views(names, vectors, rng.random(len(names), np.float32))
    table = pl.DataFrame(
        {
            "first": names[::2],
            "second": names[1::2],
            "same": np.arange(pairs) % 2 == 0,
            "group": rng.choice(list("abcd"), pairs),
            "occlusion": rng.choice(list("efg"), pairs),
            "coverage": 0.0,
        }
    )
    took = seconds(lambda: summarise(compare(table, views, views)))
    print(f"scoring {pairs:,} embedded pairs, with every breakdown: {took:.3f} s")


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        training(staged_jpegs(Path(folder) / "faces.crops"))
    scoring()
