"""`curate verify`: hold a run's files against its inputs as they are now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from curation.datasets.loaded import LoadedDataset
from curation.errors import InputError
from curation.models.devices import resolve_device
from curation.runs.run import Run
from curation.store.memo import Memo
from curation.store.vectors import Vectors
from curation.tools import promises
from curation.tools.reopen import reopened
from curation.tools.waived import Exceptions, describe

PROMISES = ("budget", "separation", "no_overlap", "accounted_for")


@dataclass(frozen=True)
class Verification:
    broken: dict[str, list[str]]
    """For each promise, the ways in which it is broken."""
    overlap_checked: bool
    waived: dict[str, list[str]] = field(default_factory=dict)
    """For a promise, the exceptions that people's decisions made to it."""

    @property
    def ok(self) -> bool:
        return not any(self.broken.values())


def verify(run: Run, overrides: Mapping[str, Any]) -> Verification:
    """Check promises 1 to 4. Images that the store lacks are embedded again."""
    broken: dict[str, list[str]] = {promise: [] for promise in PROMISES}
    result = Verification(broken, bool(run.references))
    try:
        tables = [run.table(name).collect() for name in ("manifest", "images", "identities")]
        decisions, waivers = run.decisions.collect(), run.waivers.collect()
        changed = run.changed_files()
    except (InputError, pl.exceptions.PolarsError) as error:
        for promise in PROMISES:
            broken[promise].append(f"This could not be checked. {error}")
        return result
    if changed:
        broken["accounted_for"].append(f"Changed since it was written: {', '.join(changed)}.")
    here = run.settings.model_copy(update={"device": "auto", "scheduler": None} | dict(overrides))
    gpu = "cuda" if resolve_device(here.local_device) == "cuda" else None
    exceptions = Exceptions.of(waivers, decisions)
    files = promises.RunTables(
        tables[0], tables[1], tables[2], run.settings, decisions, exceptions, gpu
    )
    for waiver in waivers.iter_rows(named=True):
        promise = "separation" if waiver["matched_identity"] else "no_overlap"
        result.waived.setdefault(promise, []).append(describe(waiver))
    sources, references, blind = _inputs(run, overrides, run.record["model"])
    sources = sources.regrouped(files.images)
    broken["budget"] += promises.budget(files)
    broken["accounted_for"] += promises.accounted_for(files, sources)
    broken["separation"] += promises.unchecked(files, sources)
    broken["no_overlap"] += [*promises.unchecked(files, sources), *blind] if run.references else []
    near = list(promises.separation(files, sources))
    overlap = list(promises.no_overlap(files, sources, references))
    if (near or overlap) and (sources.reduced or references.reduced):
        # This store may lack the close calls that the run decided in float32.
        return verify(run, {**overrides, "precision": "fp32"})
    broken["separation"] += near
    broken["no_overlap"] += overlap
    if (refine := run.record.get("refine")) and refine["used"]:
        model = run.whereabouts.of_file("model", refine["first_settings"]["model"]).path
        first = refine["first_settings"] | {"model": model}
        inputs = _inputs(run, dict(overrides) | first, refine["first_model"])
        problems = promises.no_overlap(files, inputs[0].regrouped(files.images), inputs[1])
        broken["no_overlap"] += [f"By the first round's model: {each}" for each in problems]
    return result


def _inputs(
    run: Run, overrides: Mapping[str, Any], recorded_model: dict[str, Any] | None
) -> tuple[promises.CurrentData, promises.CurrentData, list[str]]:
    with reopened(run, overrides, recorded_model) as context:
        inputs = context.inputs.embedded(context.settings, context.workers)
    width = inputs.sources[0].embeddings.vectors.width
    blind = [problem for each in inputs.references for problem in _blind(run, each, context.memo)]
    return _joined(inputs.sources, width), _joined(inputs.references, width), blind


def _blind(run: Run, now: LoadedDataset, memo: Memo) -> Iterator[str]:
    """Why a reference no longer stands for all the people that the run was checked against."""
    (failed, total), then = now.failures, run.entry(now.name)
    if failed > then["failed"]:
        yield (
            f"This could not be checked: {failed:,} of the {total:,} images of {then['name']} are "
            f"unreadable or show no face, where the run had {then['failed']:,}."
        )
    elif now.fingerprint != then["fingerprint"]:
        seen = memo.get(("content", then["fingerprint"]))
        if seen is None or seen.drop_nulls().join(now.contents(), on="hash", how="anti").height:
            yield (
                f"This could not be checked: {then['name']} has changed since the run, and may "
                f"lack people that it had. {run.whereabouts.origin(now.name)}"
            )


def _joined(parts: Sequence[LoadedDataset], width: int) -> promises.CurrentData:
    vectors = Vectors.joined([part.embeddings.vectors for part in parts], width)
    names = ("source", "identity", "key", "content_hash")
    frames = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
    for part in parts:
        identity, source = pl.coalesce("identity", "key"), pl.lit(part.name)
        frames.append(part.items.with_columns(identity, source=source).select(names))
    row = pl.when(pl.Series(vectors.at >= 0)).then(pl.Series(np.arange(len(vectors))))
    reduced = any(part.embeddings.reduced.any() for part in parts)
    return promises.CurrentData(pl.concat(frames).with_columns(row=row), vectors, reduced)
