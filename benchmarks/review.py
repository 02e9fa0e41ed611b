"""How soon `curate review` starts on a large run, and how long its pages take.

    python -m benchmarks.review FOLDER --images 1000000 --identities 110000 --container zip

The run is made up, not curated. Its tables, index and embeddings have their full size, and its rows
take turns at the 20,000 files of a real container.
"""

import io
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from typing import Literal

import cyclopts
import httpx
import numpy as np
import polars as pl
import psutil
from PIL import Image

import curation
from benchmarks.simulate import Recipe, simulate
from curation.arrays import unit
from curation.datasets.index import DatasetIndex
from curation.datasets.reading import QUALITY_COLUMNS
from curation.drawn.drawing import draw
from curation.drawn.people import Person, Scene
from curation.files.hashing import content_hash
from curation.images.prepare import Preparation
from curation.outputs.export.writers import write_recordio
from curation.report.library import version_of
from curation.runs.reasons import Reason
from curation.runs.record import save_record
from curation.runs.run import Run
from curation.runs.schema import TABLES, write_table
from curation.sources import Listing, open_source
from curation.store.dataset_cache import DatasetCache
from curation.store.vectors import VectorFile, Vectors

Container = Literal["folder", "zip", "recordio"]
WIDTH, FILES, REPEATS = 512, 20_000, 5
PAGES = ("identities?", "images?", "images?status=outlier&sort=high&", "images?q=/4&", "queue?")


def main(
    folder: Path,
    *,
    images: int = 1_000_000,
    identities: int = 110_000,
    reference_images: int = 490_000,
    container: Container = "folder",
    show_reference: bool = False,
) -> None:
    run = fabricate(folder.absolute(), images, identities, reference_images, container)
    command = [
        sys.executable,
        "-m",
        "curation",
        "review",
        run,
        *["--show-reference"] * show_reference,
    ]
    started = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = httpx.Client(base_url=server.stdout.readline().split()[1], timeout=None)

            def cpu() -> float:
                return sum(server.cpu_times()[:2])

            def clocks() -> np.ndarray:
                return np.array([time.perf_counter(), cpu()])

            def visit(address: str) -> str:
                while (response := client.get(address)).status_code == 202:
                    pass
                return response.raise_for_status().text

            for name, address in (("start", "./"), ("first faces", "images")):
                page = visit(address)
                print(f"{name}: {time.perf_counter() - started:.1f} s, {cpu():.1f} s of CPU")
            while server.cpu_percent(1) > 2:
                pass
            print(f"at rest: {cpu():.1f} s of CPU, {server.memory_info().rss / 1e9:.1f} GB")
            own = re.findall(r"identity\?id=\d+", visit("identities?page=99"))[:REPEATS]
            numbered = {p: [f"{p}page={n + 2}" for n in range(REPEATS)] for p in PAGES}
            for name, addresses in (numbered | {"identity": own}).items():
                times = []
                for address in addresses:
                    before = clocks()
                    page = visit(address)
                    times.append(clocks() - before)
                wall, used = np.median(times, axis=0) * 1000
                print(f"{name} {wall:.0f} ms, {used:.0f} ms of CPU, {page.count('base64')} faces")
            before = clocks()
            visit("queue?check=duplicates")
            print("closest pairs: {:.1f} s, {:.1f} s of CPU".format(*clocks() - before))
        finally:
            server.kill()


def fabricate(folder: Path, images: int, identities: int, real: int, container: Container) -> Path:
    """A small real run lends its record."""
    truth, rng = simulate(folder, Recipe(400, 40, 200, 20)), np.random.default_rng(0)
    run = curation.clean(truth.pool, folder / "run", truth.reference, cache=folder / "cache")
    path, listing = _container(folder / container, container, min(FILES, images))
    tables = {}
    for name, count, people in (("pool", images, identities), ("reference", real, real // 47 + 1)):
        row = pl.int_range(count)
        identity = (row * people // count).cast(pl.String).str.zfill(7)
        items = listing.items[rng.integers(listing.items.height, size=count)].with_columns(
            identity=identity, key=pl.format("{}/{}.jpg", identity, row)
        )
        measures = rng.random((count, len(QUALITY_COLUMNS)), np.float32)
        tables[name] = items = items.hstack(pl.DataFrame(measures, QUALITY_COLUMNS, orient="row"))
        entry = run.entry(name)
        entry["preparation"] = Preparation().model_dump()
        entry["path"] = str(path if name == "pool" else truth.reference)
        index = DatasetIndex(
            items, _vectors(folder / f"{name}-{count}.vectors", count), listing.reader
        )
        index.save(DatasetCache(folder / "cache", entry["path"]), version_of(run, name))
    _write_tables(run, tables["pool"].select("identity", "key", "content_hash"), rng)
    save_record(run.path, run.record)
    return run.path


def _container(path: Path, container: Container, count: int) -> tuple[Path, Listing]:
    rng, faces = np.random.default_rng(0), []
    for number in range(20):
        Image.fromarray(draw(Person.of(0, number), Scene.of(rng))).save(
            file := io.BytesIO(), "JPEG"
        )
        faces.append(file.getvalue())
    files = {f"{n // 10}/{n}.jpg": faces[n % 20] + b"%d" % n for n in range(count)}
    if not path.exists():
        path.mkdir()
        if container == "recordio":
            rows = pl.DataFrame({"label": np.arange(count) // 10}).with_columns(
                suffix=pl.lit("jpg")
            )
            write_recordio(path, rows, files.values())
        else:
            with zipfile.ZipFile(
                path / "set.zip" if container == "zip" else io.BytesIO(), "w"
            ) as packed:
                for name, data in files.items():
                    packed.writestr(name, data, zipfile.ZIP_DEFLATED)
                if container == "folder":
                    packed.extractall(path)
    listing = open_source(str(path))
    assert isinstance(listing, Listing)
    hashes = pl.Series([content_hash(data or b"") for data in listing.reader.read(listing.items)])
    return path, Listing(
        listing.kind, listing.items.with_columns(content_hash=hashes), listing.reader
    )


def _vectors(file: Path, count: int) -> Vectors:
    """Strangers all, with the simulator's spectrum."""
    if not file.exists():
        rng, spread = np.random.default_rng(count), (np.arange(WIDTH) + WIDTH / 16) ** -0.25
        block = unit((rng.normal(size=(16_384, WIDTH)) * spread).astype(np.float32))
        with file.open("wb") as out:
            for _ in range(0, count, len(block)):
                out.write((block * rng.choice(np.float32([-1, 1]), WIDTH)).data)
    return Vectors((VectorFile(file, 0),), np.arange(count), WIDTH)


def _write_tables(run: Run, images: pl.DataFrame, rng: np.random.Generator) -> None:
    reasons = [Reason.SELECTED, Reason.NO_ROOM, Reason.NO_NEARER_THAN_STRANGERS]
    for name, rows, shares in (
        ("images", images, [0.5, 0.45, 0.05]),
        ("identities", images.select("identity").unique(maintain_order=True), [1, 0, 0]),
    ):
        fates = pl.DataFrame([{"status": r.status, "reason": r.name.lower()} for r in reasons])
        rows = rows.hstack(fates[rng.choice(3, rows.height, p=shares)]).with_columns(
            source=pl.lit("pool"), identity_similarity=rng.random(rows.height)
        )
        absent = (pl.lit(None).alias(column) for column in TABLES[name] if column not in rows)
        write_table(run.path, name, [rows.with_columns(absent)], run.record["run_id"])


if __name__ == "__main__":
    cyclopts.run(main)
