"""`curate verify`: hold a run's files against its inputs as they are now."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from curation.datasets.embedding import Embedded, embed
from curation.datasets.reading import check_models, open_datasets, read
from curation.datasets.workers import open_workers
from curation.errors import InputError
from curation.runs.run import Run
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
    except (InputError, pl.exceptions.PolarsError) as error:
        broken["accounted_for"].append(str(error))
        return result
    files = promises.Files(tables[0], tables[1], tables[2], run.settings)
    sources, references = _inputs(run, overrides, run.record["model"])
    broken["budget"] += promises.budget(files)
    broken["accounted_for"] += promises.accounted_for(files, sources)
    broken["separation"] += promises.separation(files, sources)
    broken["no_overlap"] += promises.no_overlap(files, sources, references)
    if (refine := run.record.get("refine")) and refine["used"]:
        first = refine["first_settings"]
        if run.record["drawn"]:
            first = first | {"model": str(run.path / first["model"])}
        inputs = _inputs(run, dict(overrides) | first, refine["first_model"])
        problems = promises.no_overlap(files, *inputs)
        broken["no_overlap"] += [f"By the first round's model: {each}" for each in problems]
    return result


def _inputs(
    run: Run, overrides: Mapping[str, Any], recorded_model: dict[str, Any] | None
) -> tuple[promises.Inputs, promises.Inputs]:
    job = job_of(run, overrides)
    opened = open_datasets(job.sources, reference=False)
    opened += open_datasets(job.references, reference=True)
    model = check_models(opened, job.settings)
    require_same_model(recorded_model, model.fingerprint if model else None)
    with open_workers(job.settings) as workers:
        inputs = [read(each, job.settings, workers, check_colours=True) for each in opened]
        embedded = list(embed(inputs, model, job.settings, workers))
    count, width = len(job.sources), embedded[0].stored.vectors.width
    return _joined(embedded[:count], width), _joined(embedded[count:], width)


def _joined(parts: Sequence[Embedded], width: int) -> promises.Inputs:
    vectors = Vectors.joined([part.stored.vectors for part in parts], width)
    names = ("source", "identity", "key", "content_hash")
    frames = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
    for part in parts:
        identity, source = pl.coalesce("identity", "key"), pl.lit(part.input.dataset.name)
        frames.append(part.input.items.with_columns(identity, source=source).select(names))
    row = pl.when(pl.Series(vectors.at >= 0)).then(pl.Series(np.arange(len(vectors))))
    return promises.Inputs(pl.concat(frames).with_columns(row=row), vectors)
