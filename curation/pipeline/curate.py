"""A run from top to bottom. The CLI, the Python API, the flow and `sweep` all come here."""

from collections.abc import Sequence
from functools import partial

from curation.config.recipe import Job
from curation.datasets.workers import open_workers
from curation.drawn.job import with_drawn_inputs
from curation.files.urls import Place
from curation.pipeline.close_calls import close_calls
from curation.pipeline.context import Context, Step, Steps
from curation.pipeline.gates import check_gates, enforce_gates, outcome_stands, outputs_of
from curation.pipeline.looking import spare_full_run
from curation.pipeline.pool import Pool
from curation.pipeline.refine import second_round
from curation.pipeline.run_id import repeats
from curation.pipeline.runner import Runner, Timed, directly
from curation.pipeline.step_log import logged
from curation.pipeline.steps.de_overlap import de_overlap
from curation.pipeline.steps.embed import embed, embed_again
from curation.pipeline.steps.label import label
from curation.pipeline.steps.overrule import clean_and_overrule
from curation.pipeline.steps.publish import publish
from curation.pipeline.steps.read import read
from curation.pipeline.steps.sample import sample
from curation.pipeline.steps.separate import separate
from curation.pipeline.verdicts import Verdicts
from curation.progress import log
from curation.runs.history import is_rejected
from curation.runs.run import Run
from curation.runs.upload import publishing_run

STEPS: Steps = {
    "clean": clean_and_overrule,
    # Before separation, so that a doomed identity never evicts a good one.
    "de-overlap": de_overlap,
    "label": label,
    "separate": separate,
    "sample": sample,
}
"""The steps that give verdicts, in order."""


def curate(
    job: Job,
    out: Place,
    runner: Runner = directly,
    latest: Run | None = None,
    unless_like: Sequence[Run] = (),
) -> Run:
    """Run a job and publish it at `out`.

    Args:
        latest: The recipe's latest run, which its gates compare with.
        unless_like: Earlier runs. If the job would only repeat one, with the same outcome at the
            gates, that run stands for it.

    Raises:
        GateError: The result breaks a gate. It is published beside `out`, for inspection.
    """
    outputs, timed = outputs_of(job, out), Timed(runner)
    if job.settings.preview:
        spare_full_run(out)
    job = with_drawn_inputs(job) if job.drawn else job
    with open_workers(job.settings) as workers:
        context = timed("read", partial(read, job, workers, outputs))
        for run in unless_like:
            if repeats(context, run) and outcome_stands(job.gates, run, latest):
                log.info(f"The inputs and settings are unchanged since {run.location.name}.")
                if is_rejected(run.location):
                    runner("gates", partial(check_gates, job.gates, run, latest, run.location))
                return run
        with publishing_run(out) as folder:
            pool, verdicts, context = decide(context, timed, STEPS)
            publish(folder, pool, verdicts, context, timed)
            if job.refine:
                second_round(folder, pool, verdicts, context, timed, STEPS, decide)
            enforce_gates(job, folder, out, latest, runner)
    return Run.open(out)


def decide(context: Context, runner: Runner, steps: Steps) -> tuple[Pool, Verdicts, Context]:
    """Embed and judge, until no verdict rests on a close call in reduced precision."""
    pool, context = runner("embed", partial(embed, context))
    steps = {name: logged(name, step) for name, step in steps.items()}
    while True:
        verdicts = judge(pool, context, runner, steps)
        close = close_calls(pool, verdicts, context)
        if not any(each.any() for each in close):
            return pool, verdicts, context
        pool, context = runner("embed close calls", partial(embed_again, close, context))


def judge(
    pool: Pool, context: Context, runner: Runner = directly, steps: Steps = STEPS
) -> Verdicts:
    """Give every image and identity its verdict."""

    def attempt(step: Step, before: Verdicts) -> Verdicts:
        # On a copy, so that a step that failed can be run again.
        return step(pool, before.copy(), context)

    verdicts = Verdicts.blank(pool.index)
    for name, step in steps.items():
        verdicts = runner(name, partial(attempt, step, verdicts))
    return verdicts
