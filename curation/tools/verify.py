"""`curate verify`: hold a run's files against its inputs as they are now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from curation.config.settings import Settings
from curation.datasets.embedding import Embedded, embed
from curation.datasets.reading import check_models, open_datasets, read
from curation.datasets.workers import open_workers
from curation.errors import InputError
from curation.pipeline.intake import reference_failures
from curation.runs.run import Run
from curation.store.memo import Memo
from curation.store.vectors import Vectors
from curation.tools import promises
from curation.tools.reopen import job_of, require_same_model

PROMISES = ("budget", "separation", "no_overlap", "accounted_for")


@dataclass(frozen=True)
class Verification:
    broken: dict[str, list[str]]
    """For each promise, the ways in which it is broken."""
    overlap_checked: bool

    @property
    def ok(self) -> bool:
        return not any(self.broken.values())


def verify(run: Run, overrides: Mapping[str, Any]) -> Verification:
    """Check promises 1 to 4. Images that the store lacks are embedded again."""
    broken: dict[str, list[str]] = {promise: [] for promise in PROMISES}
    result = Verification(broken, bool(run.references))
    try:
        tables = [run.table(name).collect() for name in ("manifest", "images", "identities")]
        changed = run.changed_files()
    except (InputError, pl.exceptions.PolarsError) as error:
        for promise in PROMISES:
            broken[promise].append(f"This could not be checked. {error}")
        return result
    if changed:
        broken["accounted_for"].append(f"Changed since it was written: {', '.join(changed)}.")
    files = promises.Files(tables[0], tables[1], tables[2], run.settings)
    sources, references, blind = _inputs(run, overrides, run.record["model"])
    broken["budget"] += promises.budget(files)
    broken["accounted_for"] += promises.accounted_for(files, sources)
    broken["separation"] += promises.unchecked(files, sources)
    broken["no_overlap"] += [*promises.unchecked(files, sources), *blind] if run.references else []
    broken["separation"] += promises.separation(files, sources)
    broken["no_overlap"] += promises.no_overlap(files, sources, references)
    if (refine := run.record.get("refine")) and refine["used"]:
        first = refine["first_settings"]
        if run.record["drawn"]:
            first = first | {"model": str(run.path / first["model"])}
        inputs = _inputs(run, dict(overrides) | first, refine["first_model"])
        problems = promises.no_overlap(files, *inputs[:2])
        broken["no_overlap"] += [f"By the first round's model: {each}" for each in problems]
    return result


def _inputs(
    run: Run, overrides: Mapping[str, Any], recorded_model: dict[str, Any] | None
) -> tuple[promises.Inputs, promises.Inputs, list[str]]:
    job = job_of(run, overrides)
    opened = open_datasets(job.sources, reference=False)
    opened += open_datasets(job.references, reference=True)
    model = check_models(opened, job.settings)
    require_same_model(recorded_model, model.fingerprint if model else None)
    with open_workers(job.settings) as workers:
        inputs = [read(each, job.settings, workers, check_colours=True) for each in opened]
        embedded = list(embed(inputs, model, job.settings, workers))
    count, width = len(job.sources), embedded[0].stored.vectors.width
    blind = [problem for each in embedded[count:] for problem in _blind(run, each, job.settings)]
    return _joined(embedded[:count], width), _joined(embedded[count:], width), blind


def _blind(run: Run, reference: Embedded, settings: Settings) -> Iterator[str]:
    """Why a reference no longer stands for all the people that the run was checked against."""
    now, (failed, total) = reference.input, reference_failures(reference)
    then = run.entry(now.dataset.name)
    if failed > then["failed"]:
        yield (
            f"This could not be checked: {failed:,} of the {total:,} images of {then['name']} are "
            f"unreadable or show no face, where the run had {then['failed']:,}."
        )
    elif now.fingerprint != then["fingerprint"]:
        seen = Memo(settings.cache_folder).get(("content", then["fingerprint"]))
        if seen is None or seen.drop_nulls().join(now.contents(), on="hash", how="anti").height:
            yield (
                f"This could not be checked: {then['name']} has changed since the run, and may "
                "lack people that it had. Restore it, or curate again."
            )


def _joined(parts: Sequence[Embedded], width: int) -> promises.Inputs:
    vectors = Vectors.joined([part.stored.vectors for part in parts], width)
    names = ("source", "identity", "key", "content_hash")
    frames = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
    for part in parts:
        identity, source = pl.coalesce("identity", "key"), pl.lit(part.input.dataset.name)
        frames.append(part.input.items.with_columns(identity, source=source).select(names))
    row = pl.when(pl.Series(vectors.at >= 0)).then(pl.Series(np.arange(len(vectors))))
    return promises.Inputs(pl.concat(frames).with_columns(row=row), vectors)
