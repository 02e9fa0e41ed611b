"""The name of everything that decides a run's result, and of nothing else."""

import polars as pl

from curation.config.attributes import PREFIX
from curation.config.settings import FILE_SETTINGS
from curation.datasets.loaded import LoadedDataset
from curation.files.hashing import code_version, content_hash, fingerprint, sha256
from curation.pipeline.context import Context
from curation.runs.run import Run

_NO_EFFECT = {"cache", "workers", "scheduler", "device", "extend", *FILE_SETTINGS}
"""Settings that change no result, or only through content that is named otherwise."""


def own_id(context: Context, pairs: str | None) -> str:
    """`pairs` is the fingerprint of a second round's pairs and their images."""
    settings, inputs = context.settings, context.inputs
    return fingerprint(
        code_version(),
        [list(map(_all_of, role)) for role in (inputs.sources, inputs.references)],
        settings.model_dump(exclude=_NO_EFFECT),
        inputs.model and inputs.model.fingerprint,
        {name: (each.name, each.fingerprint) for name, each in context.labellers.items()},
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
    items, named = dataset.items, (dataset.name, dataset.fingerprint)
    if dataset.originals:
        attributes = [name for name in items.columns if name.startswith(PREFIX)]
        given = attributes and _rows_hash(items.select("key", *attributes))
        return *named, dataset.originals.preparation.fingerprint, given
    # A table's other columns and its metadata give verdicts too.
    return *named, dataset.table, _rows_hash(items)


def _rows_hash(table: pl.DataFrame) -> str:
    return content_hash(table.select(sorted(table.columns)).hash_rows().sort().to_numpy().tobytes())
