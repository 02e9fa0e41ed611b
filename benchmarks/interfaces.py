"""Time each command through the CLI, the Python API and a served flow, start-up included.

    python -m benchmarks.interfaces tables 200 100000 1000000
    python -m benchmarks.interfaces images 200 2000 20000

`tables` are simulated embeddings of another shape than the other benchmarks use. `images` are drawn
faces and the demo's model, which is so small that what surrounds it shows.
"""

import math
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Literal

import cyclopts
import numpy as np
from PIL import Image

from benchmarks import noisy_pool
from benchmarks.measure import run
from benchmarks.simulate import Recipe, simulate
from curation.config.catalog import DEMO_SETTINGS
from curation.drawn import inputs
from curation.drawn.drawing import draw
from curation.drawn.people import Person, Scene
from tests.flows.serving import CURATE, Served

Call = tuple[str, list[Any], dict[str, Any]]
"""A command, its arguments and its options."""
MOST_VERIFIED = 100_000
"""`verify` is brute force, and takes half an hour at a million."""


def tables(folder: Path, count: int) -> tuple[dict[str, Any], list[Call]]:
    """Write the inputs. Returns a recipe's settings, and what to time after its run."""
    sizes = count, count // 20, count // 2, max(count // 60, 5)
    simulate(folder, Recipe(*sizes, decay=0.3, crowded=0.1, ethnicity=True, seed=count))
    result = folder / "runs/timed/latest"
    calls: list[Call] = [("explain", [result, "0000003"], {}), ("diff", [result, result], {})]
    if count <= MOST_VERIFIED:
        calls += [("verify", [result], {}), ("sweep", [result], {})]
    return {"budget": count // 2}, calls


def images(folder: Path, count: int) -> tuple[dict[str, Any], list[Call]]:
    rng = np.random.default_rng(count)
    for part, (name, people) in enumerate({"pool": count // 10, "reference": count // 50}.items()):
        for number in range(people):
            person = Person.of(count, part, number)
            home = folder / name / inputs.GROUPS[number % 2] / "Female" / str(number)
            home.mkdir(parents=True)
            for image in range(10):
                Image.fromarray(draw(person, Scene.of(rng))).save(home / f"{image}.jpg")
    pairs = noisy_pool.draw_test_pairs(folder / "test", count // 20, pairs=count // 4)
    result, out = folder / "runs/timed/latest", folder / "out"
    model = {"model": str(inputs.MODEL), "align": "never"}
    empty = model | {"cache": out / "store"}
    return DEMO_SETTINGS | model | {"budget": count // 2}, [
        ("embed", [folder / "pool"], empty | {"out": out / "table.parquet"}),
        ("probe", [folder / "pool"], empty | {"out": out / "probe.json"}),
        ("evaluate", [], empty | {"pairs": pairs}),
        ("export", [result], {"format": "recordio", "out": out / "export"}),
        ("train", [result], {"scratch": "thin", "epochs": 1, "out": out / "new.safetensors"}),
    ]


def by_cli(name: str, arguments: list[Any], options: dict[str, Any]) -> float:
    flags = [f"--{option}={value}" for option, value in options.items()]
    return run([*CURATE, name, *arguments, *flags]).seconds


def by_api(name: str, arguments: list[Any], options: dict[str, Any]) -> float:
    script = f"import curation; from pathlib import *; curation.{name}(*{arguments}, **{options})"
    return run([sys.executable, "-c", script]).seconds


def compare(served: Served, calls: list[Call]) -> None:
    folder = served.folder

    def by_flow(*_: Any) -> float:
        began = time.perf_counter()
        state = served.finish(served.submit("timed"), patience=math.inf)
        assert state["type"] == "COMPLETED", state
        return time.perf_counter() - began

    first, again = [], []
    for interface in (by_cli, by_api, by_flow):
        for name in ("runs", "store"):
            shutil.rmtree(folder / name, ignore_errors=True)
        for seconds in (first, again):
            seconds.append(interface("run", ["timed"], {"catalog": folder / "data_catalog.yaml"}))
    show("run", first)
    show("run, unchanged", again)
    for call in calls:
        seconds = []
        for interface in (by_cli, by_api):
            shutil.rmtree(folder / "out", ignore_errors=True)
            seconds.append(interface(*call))
        show(call[0], seconds)


def show(title: str, seconds: list[float]) -> None:
    print(f"  {title:16}", *(f"{each:8.1f}" for each in seconds), flush=True)


def main(kind: Literal["tables", "images"], /, *counts: int) -> None:
    """Print seconds for pools of each number of images."""
    write, ending = (tables, ".parquet") if kind == "tables" else (images, "")
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            settings, calls = write(Path(name), count)
            recipe = {"sources": ["pool"], "references": ["real"], "settings": settings}
            catalog = {
                "settings": {"cache": "store"},
                "datasets": {"pool": f"pool{ending}"},
                "references": {"real": f"reference{ending}"},
                "recipes": {"timed": recipe},
            }
            print(f"{f'{count:,} images':18}", *(f"{way:>8}" for way in ("CLI", "API", "flow")))
            with Served(Path(name), catalog) as served:
                compare(served, calls)


if __name__ == "__main__":
    cyclopts.run(main)
