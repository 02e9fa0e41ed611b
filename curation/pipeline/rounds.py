"""One round of curation, from embeddings to files. The steps' order is written only here."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeVar

from curation.datasets.workers import Workers
from curation.pipeline import stages
from curation.pipeline.intake import Intake, Pools, embed_job
from curation.pipeline.labelling import label
from curation.pipeline.publish import write_files
from curation.pipeline.searches import screens_for
from curation.pipeline.tables import Tables
from curation.runs.run import Run, save_record

Result = TypeVar("Result")


class Runner(Protocol):
    """Runs one named step. The flow's makes it a task. A step that failed may be run again."""

    def __call__(self, name: str, work: Callable[[], Result], /) -> Result: ...


def directly(name: str, work: Callable[[], Result], /) -> Result:
    return work()


@dataclass
class Timed:
    """A runner that notes the seconds of each step."""

    runner: Runner
    seconds: dict[str, float] = field(default_factory=dict)
    suffix: str = ""

    def __call__(self, name: str, work: Callable[[], Result], /) -> Result:
        started = time.perf_counter()
        result = self.runner(name + self.suffix, work)
        self.seconds[name + self.suffix] = round(time.perf_counter() - started, 3)
        return result


@dataclass(frozen=True)
class Round:
    pools: Pools
    tables: Tables
    run: Run


def run_round(
    intake: Intake, folder: Path, step: Timed, workers: Workers, first: Round | None = None
) -> Round:
    """Curate into `folder`. After a `first` round, its model's overlap checks hold as well."""
    settings = intake.job.settings
    pools = step("embed", lambda: embed_job(intake, workers))
    screens = screens_for(pools, settings, workers)
    state = step("clean", lambda: stages.clean(pools.sources, settings))
    if first:
        screens += first.tables.screens
        state = stages.with_earlier_overlap(state, first.tables.selection)
    state = step("de-overlap", lambda: stages.de_overlap(state, screens))
    # A probe knows only the first model's embeddings.
    seen = replace(state, pool=first.pools.sources) if first else state
    labels = step("label", lambda: label(seen, intake.supplied, intake.labeller, workers))
    state = step("separate", lambda: stages.separate(replace(state, labels=labels), pools.margin))
    selection = step("sample", lambda: stages.sample(state, screens))
    tables = Tables(state, selection, pools.references, screens)
    return Round(pools, tables, publish(intake, pools, tables, folder, step, workers))


def publish(
    intake: Intake, pools: Pools, tables: Tables, folder: Path, step: Timed, workers: Workers
) -> Run:
    run = step("publish", lambda: write_files(intake, pools, tables, folder, workers))
    run.record["seconds"] = step.seconds
    save_record(run.path, run.record)
    return run
