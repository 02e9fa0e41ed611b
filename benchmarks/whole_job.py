"""The whole job from JPEGs, beside the papers' script with ONNX Runtime.

    python -m benchmarks.whole_job [--identities 60] [--images 30]

The pool holds five times the budget. Times are with the seeded IResNet-100 of ../shared, from an
empty store, start-up included. That model tells nobody apart, so answers are compared with
`--model`, the ONNX file of a trained embedder that takes RGB from 0 to 255.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl
from PIL import Image

from benchmarks import measure, papers_script
from benchmarks.embedding_inputs import SHARED, write_models

PHOTOS = 10
LIMITS = ("identity-threshold", "overlap-threshold", "copy-threshold", "max-stranger-similarity")
SEEDED = [f"--{name}=1" for name in LIMITS]
"""With a seeded model every face matches every other."""


def write_people(folder: Path, people: list[Path], images: int) -> None:
    """Each one's photos, which come round again shifted, as a generator's near repeats do."""
    for person in people:
        photos = [np.asarray(Image.open(file).convert("RGB")) for file in sorted(person.iterdir())]
        (folder / person.name).mkdir(parents=True)
        for number in range(images):
            turn, which = divmod(number, len(photos))
            shifted = Image.fromarray(np.roll(photos[which], turn, 1))
            shifted.save(folder / person.name / f"{number}.jpg", quality=95)


def embed_as_the_papers_do(model: Path, folder: Path, signed: bool) -> str:
    import cv2
    import onnx
    import onnxruntime

    graph = onnx.load(model)
    del graph.graph.input[1:]  # Old exports list their weights as inputs.
    [data] = graph.graph.input
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    files, vectors = sorted(folder.glob("*/*.jpg")), []
    size, scale, mean = (16, 1 / 127.5, 127.5) if signed else (1, 1, 0)
    for start in range(0, len(files), size):
        images = [cv2.imread(str(file)) for file in files[start : start + size]]
        blob = cv2.dnn.blobFromImages(images, scale, mean=(mean,) * 3, swapRB=True)
        vectors.append(session.run(None, {data.name: blob})[0])
    names = {"identity": [file.parent.name for file in files], "key": list(map(str, files))}
    table = pl.DataFrame(names).with_columns(embedding=np.concatenate(vectors))
    table.write_parquet(path := f"{folder}.parquet")
    return path


def main(*, identities: int = 60, images: int = 30, model: Path | None = None) -> None:
    people, budget = sorted((SHARED / "faces/cfp_aligned").iterdir()), identities * images // 5
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_people(folder / "pool", people[:identities], images)
        # A twentieth of the pool's people are in the reference.
        write_people(
            folder / "real", people[identities * 19 // 20 :][: max(identities // 5, 2)], PHOTOS
        )
        flags = ["--align", "never", "--labeller", "none", "--budget", budget]
        if seeded := model is None:
            write_models(folder)
            model = folder / "r100.onnx"
            flags += ["--scaling", "signed", "--channel-order", "rgb", *SEEDED]
        started = time.perf_counter()
        tables = [embed_as_the_papers_do(model, folder / each, seeded) for each in ("pool", "real")]
        if seeded:
            papers_script.IDENTITY = papers_script.OVERLAP = papers_script.COPY = 1.0
        papers_script.curate(*tables, str(folder / "papers.parquet"), budget)
        baseline, theirs = time.perf_counter() - started, pl.read_parquet(folder / "papers.parquet")
        print(f"the papers' script: {baseline:.0f} s, {theirs['identity'].n_unique()} identities")
        fewer, exact = ["--candidates", images * 3 // 10], ["--precision", "fp32"]
        for more in ([], exact, fewer):
            shutil.rmtree(folder / "store", ignore_errors=True)
            places = [
                "--reference",
                folder / "real",
                "--out",
                folder / "run",
                "--cache",
                folder / "store",
            ]
            command = [sys.executable, "-m", "curation", "clean", folder / "pool", "--model", model]
            seconds = measure.run([*command, *places, *flags, *more]).seconds
            ours = set(pl.read_parquet(folder / "run/manifest.parquet")["identity"])
            print(
                f"curate clean {' '.join(map(str, more))}: {seconds:.0f} s "
                f"({baseline / seconds:.1f}x), "
                f"{len(ours)} identities, {len(ours ^ set(theirs['identity']))} not as the script's"
            )


if __name__ == "__main__":
    cyclopts.run(main)
