"""CTAI's second round: fine-tune on the first result and the references, then curate again."""

import shutil
from dataclasses import replace
from pathlib import Path

from curation.config.recipe import Refine
from curation.datasets.reading import Table
from curation.datasets.workers import Workers
from curation.errors import InputError
from curation.evaluation.evaluate import accuracy
from curation.files.atomic import private_folder
from curation.models.opening import open_model
from curation.pipeline.intake import Intake
from curation.pipeline.rounds import Round, Timed, publish, run_round
from curation.runs.run import REFINED, Run


def check_refinable(intake: Intake, refine: Refine) -> None:
    """Before the first round, which may take hours."""
    for each in intake.sources + intake.references:
        if isinstance(each, Table):
            raise InputError(
                f"refine needs images, and {each.dataset.name} is an embedding table. "
                "Give its images, or drop refine."
            )
    if intake.model and intake.model.format == "onnx" and not refine.train.scratch:
        raise InputError(
            f"refine cannot fine-tune the ONNX file {intake.model.name}. Use a torch checkpoint."
        )


def second_round(
    intake: Intake, refine: Refine, first: Round, step: Timed, workers: Workers
) -> Run:
    """The second round's run, or the first's if the new model scores worse."""
    settings, folder = intake.job.settings, first.run.path
    checkpoint = step("fine-tune", lambda: _fine_tuned(intake, refine, first.run))
    described = {"channel_order": "auto", "scaling": "auto"}
    tuned = settings.model_copy(update=described | {"model": str(checkpoint)})
    before, after = step(
        "validate", lambda: [accuracy(refine.pairs, refine.images, s) for s in (settings, tuned)]
    )
    record = first.run.record
    outcome = refine.model_dump(mode="json") | {
        "used": after >= before,
        "accuracy_before": before,
        "accuracy_after": after,
        "first_model": record["model"],
        "first_settings": {key: record["settings"][key] for key in ("model", *described)},
    }
    intake, step = replace(intake, refined=outcome, first=intake), replace(step, suffix=" again")
    if after < before:
        return publish(intake, first.pools, first.tables, folder, step, workers)
    # A copy, so that the run can be verified after the store is cleared.
    tuned = tuned.model_copy(update={"model": str(shutil.copy(checkpoint, folder / REFINED))})
    job = intake.job.model_copy(update={"settings": tuned})
    return run_round(
        replace(intake, job=job, model=open_model(tuned)), folder, step, workers, first
    ).run


def _fine_tuned(intake: Intake, refine: Refine, run: Run) -> Path:
    """Kept in the store, so that an interrupted run resumes its training."""
    from curation.training.train import train

    settings = intake.job.settings
    checkpoint = private_folder(settings.cache_folder / "refined") / intake.run_id / REFINED
    if not checkpoint.exists():
        real = [
            each.dataset for each in intake.references if not each.items["identity"].has_nulls()
        ]
        # `precision` describes the embedding, and int8 is no way to train.
        train(
            run.path,
            real,
            refine.train,
            settings.model_copy(update={"precision": "auto"}),
            checkpoint,
        )
    return checkpoint
