"""What the report adds to a run, and how soon explain, diff and sweep answer.

python -m benchmarks.report FOLDER --images 1000000 --identities 20000
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import cyclopts

import curation
from benchmarks import measure
from benchmarks.simulate import Recipe, simulate
from curation.pipeline.steps import publish


def main(
    folder: Path,
    *,
    sweep: bool = False,
    recipe: Annotated[Recipe | None, cyclopts.Parameter(name="*")] = None,
) -> None:
    recipe = recipe or Recipe()
    truth, seconds = simulate(folder, recipe), []

    def timed(work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = work(*arguments)
            seconds.append(time.perf_counter() - started)
            return result

        return call

    old, new = folder / "old", folder / "new"
    settings = {"cache": folder / "cache", "budget": recipe.images // 2}
    curation.clean(truth.pool, old, truth.reference, identity_threshold=0.55, **settings)
    with patch.multiple(
        publish, gather=timed(publish.gather), write_report=timed(publish.write_report)
    ):
        curation.clean(truth.pool, new, truth.reference, **settings)
    size = (new / "report.html").stat().st_size
    print(f"report: {seconds[0]:.2f} s measuring, {seconds[1]:.2f} s writing, {size:,} bytes")
    commands = [("explain", new, f"{recipe.identities - 1:07d}"), ("diff", old, new)]
    for command in commands + [("sweep", new)] * sweep:
        print(f"{command[0]}: {measure.run([sys.executable, '-m', 'curation', *command])}")


if __name__ == "__main__":
    cyclopts.run(main)
