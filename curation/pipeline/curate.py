"""The order of the steps. The CLI, the Python API and the Prefect flow all run this."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeVar

from curation.errors import GateError, InputError
from curation.outputs.folder import publishing
from curation.outputs.run import INPUTS, Run, owned
from curation.pipeline import stages
from curation.pipeline.crew import Crew, hire
from curation.pipeline.intake import Intake, Pools, embed_job, read_job
from curation.pipeline.labelling import label
from curation.pipeline.publish import save_record, write_files
from curation.pipeline.record import broken_gates
from curation.pipeline.searches import Searches
from curation.pipeline.tables import Tables
from curation.progress import log
from curation.recipe import Job
from curation.settings import Dataset
from curation.steps.overlap import Screen

Result = TypeVar("Result")


class Runner(Protocol):
    """Runs one named step. The flow's makes it a task. A step that failed may be run again."""

    def __call__(self, name: str, work: Callable[[], Result], /) -> Result: ...


def directly(name: str, work: Callable[[], Result], /) -> Result:
    return work()


class _Unchanged(Exception):
    """Leaves the publishing block with nothing published."""


@dataclass
class Steps:
    """One pass over the pipeline, timed."""

    runner: Runner
    crew: Crew
    seconds: dict[str, float] = field(default_factory=dict)

    def __call__(self, name: str, work: Callable[[], Result], /) -> Result:
        started = time.perf_counter()
        result = self.runner(name, work)
        self.seconds[name] = round(time.perf_counter() - started, 3)
        log.debug(f"{name} took {self.seconds[name]:.1f} s")
        return result

    def screens(self, intake: Intake, pools: Pools) -> list[Screen]:
        if not intake.references:
            return []
        search = Searches(
            pools.sources, pools.references, intake.job.settings, pools.margin, self.crew
        )
        return [search.screen()]

    def judge(self, intake: Intake, pools: Pools, earlier: Sequence[Screen] = ()) -> Tables:
        """From embeddings to verdicts. `earlier` are the checks of a first round's model."""
        settings, pool = intake.job.settings, pools.sources
        screens = [*self.screens(intake, pools), *earlier]
        cleaned = self("clean", lambda: stages.clean(pool, settings))
        checked = self("de-overlap", lambda: stages.de_overlap(cleaned, screens))
        labels = self("label", lambda: label(checked, intake.supplied, intake.labeller, self.crew))
        separated = self(
            "separate", lambda: stages.separate(replace(checked, labels=labels), pools.margin)
        )
        selection = self("sample", lambda: stages.sample(separated, screens))
        return Tables(separated, selection, pools.references, screens)


def curate(job: Job, out: Path, runner: Runner = directly, unless_like: Run | None = None) -> Run:
    """Run a job and publish it at `out`.

    Args:
        unless_like: An earlier run. If the job would only repeat it, it is returned instead.

    Raises:
        GateError: The result breaks a gate. It is published beside `out`, for inspection.
    """
    out = out.expanduser().resolve()
    _keep_out_of_inputs(job, out)
    try:
        with publishing(out, owned, "a run") as folder, hire(job.settings) as crew:
            step = Steps(runner, crew)
            intake = step("read", lambda: read_job(_draw(job, folder) if job.drawn else job, crew))
            if unless_like and _repeats(intake, unless_like):
                raise _Unchanged
            pools = step("embed", lambda: embed_job(intake, crew))
            tables = step.judge(intake, pools)
            run = step("publish", lambda: write_files(intake, pools, tables, folder, crew))
            run.record["seconds"] = step.seconds
            save_record(run)
            _enforce_gates(job, run, out)
    except _Unchanged:
        assert unless_like is not None
        log.info(f"The inputs and settings are unchanged since {unless_like.path.name}.")
        return unless_like
    return Run.open(out)


def _repeats(intake: Intake, run: Run) -> bool:
    recorded = [each["path"] for each in run.record["sources"] + run.record["references"]]
    paths = [each.dataset.path for each in intake.sources + intake.references]
    return (
        intake.run_id == run.record["run_id"]
        and (intake.job.drawn or paths == recorded)
        and not broken_gates(intake.job.gates, run.record)
    )


def _enforce_gates(job: Job, run: Run, out: Path) -> None:
    if not (broken := broken_gates(job.gates, run.record)):
        return
    rejected = out.with_name(f"rejected-{out.name}")
    with publishing(rejected, owned, "a run") as folder:
        for entry in run.path.iterdir():
            entry.rename(folder / entry.name)
    raise GateError(f"The run breaks a gate: {'; '.join(broken)}. It is in {rejected}.", rejected)


def _keep_out_of_inputs(job: Job, out: Path) -> None:
    for dataset in job.sources + job.references:
        root = Path(dataset.path).resolve()
        for option, folder in (("--out", out), ("--cache", job.settings.cache_folder.resolve())):
            if folder.is_relative_to(root):
                raise InputError(
                    f"{option} {folder} is inside {dataset.path}, and inputs are only ever read. "
                    "Choose a folder outside it."
                )


def _draw(job: Job, folder: Path) -> Job:
    """The demo's inputs and model go into the run, so that it can be verified later."""
    from curation.demo import inputs

    drawn = folder / INPUTS
    inputs.draw_inputs(drawn)
    model = shutil.copy(inputs.MODEL, drawn)
    given = job.settings.model_dump(exclude_unset=True)
    settings = job.settings.model_validate(inputs.SETTINGS | given | {"model": str(model)})
    source, reference = (Dataset(name=n, path=str(drawn / n)) for n in ("synthetic", "reference"))
    return job.model_copy(
        update={"sources": (source,), "references": (reference,), "settings": settings}
    )
