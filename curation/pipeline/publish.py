"""The last step: write the run's files, once nothing speaks against them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from curation.datasets.crops import changed_during_run
from curation.datasets.reading import Images, hash_images
from curation.datasets.workers import Workers
from curation.errors import InputError
from curation.pipeline.evidence import gather
from curation.pipeline.intake import Intake, Pools
from curation.pipeline.record import make_record
from curation.pipeline.tables import Tables
from curation.report.page import write_report
from curation.runs.faces import Faces
from curation.runs.matches import matches_of, without_names
from curation.runs.run import Run
from curation.runs.schema import MATCHES, write_table
from curation.sources import Listing, open_source


def write_files(
    intake: Intake, pools: Pools, tables: Tables, folder: Path, workers: Workers
) -> Run:
    """Write the Parquet files and the report. The record is saved later, with the timings."""
    manifest = tables.manifest()
    if manifest.is_empty():
        raise InputError(_nothing_left(tables))
    for source in intake.sources:
        if isinstance(source, Images):
            _require_unchanged(source, manifest.filter(source=source.dataset.name), workers)
    run_id = intake.run_id
    write_table(folder, "manifest", [manifest], run_id)
    matched = []

    def shared(parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for part in parts:
            matched.append(part.filter(status="reference_overlap").lazy())
            yield without_names(part)

    write_table(folder, "identities", shared([tables.identities]), run_id)
    write_table(folder, "images", shared(tables.images()), run_id)
    write_table(folder, MATCHES, [matches_of(pl.concat(matched[1:]), matched[0]).collect()], run_id)
    if intake.job.settings.balance != "none":
        write_table(folder, "shortfall", [tables.shortfall], run_id)
    run = Run(folder, make_record(intake, pools, tables.state, folder))
    listings = {
        each.dataset.name: Listing(each.kind, each.items, each.reader)
        for each in intake.sources + intake.references
        if isinstance(each, Images)
    }
    evidence = gather(tables)
    run.record["chance_similarity"] = evidence.chance
    for entry in run.record["sources"] + run.record["references"]:
        entry["measures"] = evidence.measures[entry["name"]]
    write_report(run, Faces(run, listings), evidence)
    return run


def _require_unchanged(source: Images, selected: pl.DataFrame, workers: Workers) -> None:
    """A generator may add images during a run. It may not alter those in the manifest."""
    name = source.dataset.name
    try:
        now = open_source(source.dataset.path)
    except InputError as error:
        raise changed_during_run(name) from error
    if not isinstance(now, Listing):
        raise changed_during_run(name)
    rows = now.items.join(selected.select("key", "content_hash").unique(), on="key")
    touched = rows.join(source.items, on=["key", "stamp"], how="anti", maintain_order="left")
    if rows.height < selected["key"].n_unique() or (
        touched.height
        and hash_images(f"recheck {name}", now.reader, touched, workers)
        .ne_missing(touched["content_hash"])
        .any()
    ):
        raise changed_during_run(name)


def _nothing_left(tables: Tables) -> str:
    counts = Counter(status for part in tables.images() for status in part["status"])
    mends = {
        "too_few_images": "Lower --min-images, or check that each folder is one identity.",
        "reference_overlap": "Is the source a copy of the reference?",
        "outlier": "Check that each folder is one identity, and that --model suits these faces.",
        "no_face": "If the images are aligned crops, pass --align never.",
        "low_quality": "--quality off keeps such images.",
    }
    fates = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    mend = mends.get(counts.most_common(1)[0][0], "Check the source.")
    return f"No identity is left for the manifest. The images are: {fates}. {mend}"
