"""The name of everything that decides a run's result, and of nothing else."""

from curation.config.settings import FILE_SETTINGS
from curation.datasets.loaded import LoadedDataset
from curation.files.hashing import code_version, content_hash, fingerprint, sha256
from curation.pipeline.context import Context
from curation.runs.run import Run

_NO_EFFECT = {"cache", "workers", "scheduler", "device", "extend", *FILE_SETTINGS}
"""Settings that change no result, or only through content that is named otherwise."""


def own_id(context: Context, pairs: str | None) -> str:
    """`pairs` is the fingerprint of a second round's pairs and their images."""
    settings, inputs, labeller = context.settings, context.inputs, context.labeller
    return fingerprint(
        code_version(),
        [list(map(_all_of, role)) for role in (inputs.sources, inputs.references)],
        settings.model_dump(exclude=_NO_EFFECT),
        inputs.model and inputs.model.fingerprint,
        labeller and (labeller.name, labeller.fingerprint),
        settings.labels and sha256(settings.labels),
        context.decisions.drop("line").rows(),
        context.job.refine and (context.job.refine.train.model_dump(), pairs),
    )


def repeats(context: Context, run: Run) -> bool:
    """Whether a job would only make this run again, from the same places."""
    job, record = context.job, run.record
    paths = [job.recorded(each.declared.path) for each in context.inputs.all]
    run_id = context.run_id
    if context.extension and context.extension.run_id == record["run_id"]:
        # Extending a run by nothing gives that run, whatever it extended itself.
        extended = record.get("extends")
        run_id = context.id_after(extended["fingerprint"] if extended else None)
    before = [each["path"] for each in record["references"] + record["sources"]]
    return run_id == record["run_id"] and paths == before


def _all_of(dataset: LoadedDataset) -> object:
    if dataset.originals:
        return dataset.name, dataset.fingerprint, dataset.originals.preparation.fingerprint
    # A table's other columns and its metadata give verdicts too.
    rows = dataset.items.select(sorted(dataset.items.columns)).hash_rows().sort().to_numpy()
    return dataset.name, dataset.fingerprint, dataset.table, content_hash(rows.tobytes())
