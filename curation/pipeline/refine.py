"""CTAI's second round: fine-tune on the first result and the references, then curate again.

Evaluation and training are imported only when a recipe asks for them, since they are slow to load.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from curation.config.recipe import Refine
from curation.files.atomic import private_folder
from curation.models.opening import open_model
from curation.pipeline.context import Context, Steps
from curation.pipeline.pool import Pool
from curation.pipeline.runner import Runner, Timed
from curation.pipeline.steps.publish import publish
from curation.pipeline.verdicts import Verdicts
from curation.runs.record import RefineRecord
from curation.runs.run import Run

REFINED = "refined.safetensors"


def second_round(
    folder: Path,
    pool: Pool,
    verdicts: Verdicts,
    context: Context,
    timed: Timed,
    steps: Steps,
    decide: Callable[[Context, Runner, Steps], tuple[Pool, Verdicts, Context]],
) -> None:
    """Write the run in `folder` again: anew, unless the fine-tuned model scores worse."""
    from curation.evaluation.evaluate import accuracy

    job, settings, record = context.job, context.settings, Run.open(folder).record
    refine = job.refine
    assert refine
    checkpoint = str(timed("fine-tune", partial(_fine_tuned, folder, context, refine)))
    changes = {"model": checkpoint, "channel_order": "auto", "scaling": "auto"}
    tuned = settings.model_copy(update=changes)
    before, after = timed(
        "validate", lambda: [accuracy(refine.pairs, refine.images, s) for s in (settings, tuned)]
    )
    outcome: RefineRecord = {
        "pairs": refine.pairs,
        "images": refine.images,
        "train": refine.train.model_dump(mode="json"),
        "used": after >= before,
        "accuracy_before": before,
        "accuracy_after": after,
        "first_model": record["model"],
        "first_settings": {key: record["settings"][key] for key in changes},
    }
    context, timed = replace(context, refined=outcome), replace(timed, suffix=" again")
    if outcome["used"]:
        job = job.model_copy(
            update={"settings": tuned, "carried": job.carried | {REFINED: checkpoint}}
        )
        context = replace(context, job=job, inputs=replace(context.inputs, model=open_model(tuned)))
        # The first model embeds nothing more, so its checks keep to the safe side.
        context = replace(context, checks=[replace(c, margin=c.closeness) for c in context.checks])
        pool, verdicts, context = decide(context, timed, _after_first_round(steps, pool, verdicts))
    publish(folder, pool, verdicts, context, timed)


def _after_first_round(steps: Steps, first_pool: Pool, first: Verdicts) -> Steps:
    def de_overlap(pool: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
        """Fine-tuning teaches a model that a leaked identity is not its real person, so whatever
        the first model found stays out."""
        for now, then in ((verdicts.images, first.images), (verdicts.identities, first.identities)):
            rows = then.with_status("reference_overlap")
            now[rows] = then[rows]
        return steps["de-overlap"](pool, verdicts, context)

    def label(_: Pool, verdicts: Verdicts, context: Context) -> Verdicts:
        """A probe knows only the first model's embeddings."""
        return steps["label"](first_pool, verdicts, context)

    return {**steps, "de-overlap": de_overlap, "label": label}


def _fine_tuned(folder: Path, context: Context, refine: Refine) -> Path:
    """Kept in the store, so that an interrupted run resumes its training."""
    from curation.training.train import train

    settings, references = context.settings, context.inputs.references
    checkpoint = private_folder(settings.cache_folder / "refined") / context.run_id / REFINED
    if not checkpoint.exists():
        real = [each.name for each in references if not each.items["identity"].has_nulls()]
        # `precision` describes the embedding, and int8 is no way to train.
        train(
            folder,
            real,
            refine.train,
            settings.model_copy(update={"precision": "auto"}),
            checkpoint,
        )
    return checkpoint
