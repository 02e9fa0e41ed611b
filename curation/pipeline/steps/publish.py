"""The publish step: write the run's files, once nothing speaks against them."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from curation.datasets.loaded import LoadedDataset
from curation.datasets.reading import IMAGES_PER_READ
from curation.errors import InputError
from curation.images.originals import Originals, changed_during_run
from curation.pipeline.context import Context
from curation.pipeline.pool import Pool
from curation.pipeline.results.decided import outcomes, waivers
from curation.pipeline.results.evidence import gather
from curation.pipeline.results.record import make_record
from curation.pipeline.results.tables import Tables
from curation.pipeline.runner import Timed
from curation.pipeline.verdicts import Verdicts
from curation.progress import counted, log
from curation.report.library import Library
from curation.report.page import write_report
from curation.runs.attributes import published_names
from curation.runs.matches import matches_of, without_names
from curation.runs.record import RunRecord, save_record
from curation.runs.run import Run
from curation.runs.schema import EXTENDED, MATCHES, NOTES, OUTCOMES, WAIVERS, write_table
from curation.sources import Listing, open_source


def publish(folder: Path, pool: Pool, verdicts: Verdicts, context: Context, timed: Timed) -> None:
    """The record is saved last, with the time of every step."""
    record = timed("publish", partial(_write_files, folder, pool, verdicts, context))
    record["seconds"] = timed.seconds
    save_record(folder, record)


def _write_files(folder: Path, pool: Pool, verdicts: Verdicts, context: Context) -> RunRecord:
    _write_tables(folder, Tables(pool, verdicts, context))
    for name, path in context.job.carried.items():
        copy = partial(shutil.copytree, dirs_exist_ok=True) if Path(path).is_dir() else shutil.copy
        copy(path, folder / name)
    evidence = gather(pool, verdicts, context)
    run = Run(folder, make_record(folder, verdicts, context, evidence))
    write_report(Library.remembering(run, context.inputs.all), evidence)
    counts = run.record["counts"]
    log.info(
        f"publish: {counts['manifest_rows']:,} rows in the manifest, a verdict for each of "
        f"{sum(counts['images'].values()):,} images, and the report."
    )
    return run.record


def _write_tables(folder: Path, tables: Tables) -> None:
    manifest, context, matched = tables.manifest(), tables.context, []
    if manifest.is_empty():
        raise InputError(_nothing_left(tables))
    for source in context.inputs.sources:
        _require_unchanged(source, manifest.filter(source=source.name))

    def shared(parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for part in parts:
            matched.append(part.filter(status="reference_overlap").lazy())
            yield without_names(part)

    write = partial(write_table, folder, run_id=context.run_id)
    write("manifest", [manifest], attributes=published_names(context.settings).values())
    attributes = published_names(context.settings, origins=True).values()
    write("identities", shared([tables.identities]), attributes=attributes)
    write("images", shared(tables.images()))
    write(MATCHES, [matches_of(pl.concat(matched[1:]), matched[0]).collect()])
    if context.settings.balance != "none":
        write("shortfall", [tables.shortfall()])
    if context.decisions.height:
        decided, noted = outcomes(folder, context.decisions), pl.col("note").is_not_null()
        write(OUTCOMES, [decided.with_columns(note=pl.when(noted).then(pl.lit("withheld")))])
        write(NOTES, [decided])
        write(WAIVERS, [waivers(tables.pool, tables.verdicts, context)])
    if context.extension:
        write(EXTENDED, [context.extension.selection])


def _require_unchanged(source: LoadedDataset, selected: pl.DataFrame) -> None:
    """A generator may add images during a run. It may not alter those in the manifest."""
    if not source.originals:
        return
    try:
        now = open_source(source.declared.path, identity_depth=source.declared.identity_depth)
    except InputError as error:
        raise changed_during_run(source.name, "it can no longer be listed") from error
    if not isinstance(now, Listing) or not selected["key"].is_in(now.items["key"].implode()).all():
        raise changed_during_run(source.name, "some of its images are gone")
    rows = now.items.join(selected.select("key", "content_hash").unique(), on="key")
    touched = rows.join(source.items, on=["key", "stamp"], how="anti", maintain_order="left")
    originals = Originals(source.name, now.reader, source.originals.preparation)
    for part in counted(
        touched.iter_slices(IMAGES_PER_READ), f"recheck {source.name}", touched.height
    ):
        originals.read(part)


def _nothing_left(tables: Tables) -> str:
    counts = Counter(status for part in tables.images() for status in part["status"])
    fixes = {
        "too_few_images": "Lower --min-images, or check that each folder is one identity.",
        "reference_overlap": "Is the source a copy of the reference?",
        "outlier": "Check that each folder is one identity, and that --model suits these faces.",
        "dropped_by_user": "Check the decisions file.",
        "no_face": "If the images are aligned crops, pass --align never.",
        "low_quality": "--quality off keeps such images.",
    }
    fates = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    fix = fixes.get(counts.most_common(1)[0][0], "Check the source.")
    return f"No identity is left for the manifest. The images are: {fates}. {fix}"
