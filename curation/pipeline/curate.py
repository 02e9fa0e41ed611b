"""A job from start to finish. The CLI, the Python API and the Prefect flow all run this."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from curation.config.recipe import Gates, Job
from curation.config.settings import Dataset
from curation.datasets.workers import Workers, open_workers
from curation.errors import GateError
from curation.files.guard import Output, guard, real_path
from curation.files.publishing import output_folder, publishing
from curation.pipeline.intake import Intake, read_job
from curation.pipeline.record import broken_gates
from curation.pipeline.rounds import Runner, Timed, directly, run_round
from curation.progress import log
from curation.runs.run import INPUTS, Run, owned

__all__ = ["Runner", "curate", "directly"]


class _Unchanged(Exception):
    """Leaves the publishing block with nothing published."""


def curate(job: Job, out: Path, runner: Runner = directly, unless_like: Run | None = None) -> Run:
    """Run a job and publish it at `out`.

    Args:
        unless_like: An earlier run. If the job would only repeat it, it is returned instead.

    Raises:
        GateError: The result breaks a gate. It is published beside `out`, for inspection.
    """
    outputs, out = [output_folder(out, owned, "a run")], real_path(out)
    if job.gates != Gates():
        outputs.append(output_folder(out.with_name(f"rejected-{out.name}"), owned, "a run"))
    try:
        with ExitStack() as stack:
            workers, step = stack.enter_context(open_workers(job.settings)), Timed(runner)
            if job.drawn:
                guard([*outputs, *job.settings.store], files=job.settings.files)
                folder = stack.enter_context(publishing(out, owned, "a run"))
                intake = step("read", lambda: _read(_draw(job, folder), [], workers))
            else:
                intake = step("read", lambda: _read(job, outputs, workers))
                folder = stack.enter_context(publishing(out, owned, "a run"))
            if unless_like and _repeats(intake, unless_like):
                raise _Unchanged
            _enforce_gates(job, _rounds(intake, folder, step, workers), out)
    except _Unchanged:
        assert unless_like is not None
        log.info(f"The inputs and settings are unchanged since {unless_like.path.name}.")
        return unless_like
    return Run.open(out)


def _read(job: Job, outputs: list[Output], workers: Workers) -> Intake:
    intake = read_job(job, workers, outputs)
    if job.refine:
        from curation.pipeline.refine import check_refinable

        check_refinable(intake, job.refine)
    return intake


def _rounds(intake: Intake, folder: Path, step: Timed, workers: Workers) -> Run:
    if (refine := intake.job.refine) is None:
        return run_round(intake, folder, step, workers).run
    from curation.pipeline.refine import second_round

    return second_round(intake, refine, run_round(intake, folder, step, workers), step, workers)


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


def _draw(job: Job, folder: Path) -> Job:
    """The demo's inputs and model go into the run, so that it can be verified later."""
    from curation.drawn import inputs

    drawn = folder / INPUTS
    inputs.draw_inputs(drawn)
    model = shutil.copy(inputs.MODEL, drawn)
    given = job.settings.model_dump(exclude_unset=True)
    settings = job.settings.model_validate(inputs.SETTINGS | given | {"model": str(model)})
    source, reference = (Dataset(name=n, path=str(drawn / n)) for n in ("synthetic", "reference"))
    return job.model_copy(
        update={"sources": (source,), "references": (reference,), "settings": settings}
    )
