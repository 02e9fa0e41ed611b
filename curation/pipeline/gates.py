"""A recipe's limits on its result, and where a run goes that breaks one."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from curation.config.recipe import Gates, Job
from curation.errors import GateError
from curation.files.guard import Output, real_path
from curation.files.urls import Place
from curation.pipeline.runner import Runner
from curation.progress import log
from curation.runs.history import REJECTED, is_rejected, looked_at, yield_of
from curation.runs.privacy import with_withheld
from curation.runs.reasons import DROPPED, NOT_LOOKED_AT
from curation.runs.record import RunRecord
from curation.runs.run import Run
from curation.runs.upload import publishing_run, run_outputs
from curation.runs.wording import printable

EXAMPLES = 3
_SHARES = {
    "max_overlap": (["reference_overlap"], "Check what the generator was trained or prompted on"),
    "max_unreadable": (["unreadable", "no_face"], "Replace or remove those files"),
}


class BrokenGate(NamedTuple):
    gate: str
    problem: str
    statuses: Sequence[str]
    """Of the images that are to blame."""
    fix: str


def outputs_of(job: Job, out: Place) -> list[Output]:
    """The folders that a job may write."""
    folders = [out] if job.gates == Gates() else [out, _rejected(out)]
    return [output for folder in folders for output in run_outputs(folder)]


def enforce_gates(job: Job, folder: Path, out: Place, latest: Run | None, runner: Runner) -> None:
    """If the run in `folder` breaks a gate, publish it beside `out` and raise."""
    if job.gates == Gates():
        return
    try:
        run = Run.unchecked(folder)
        runner("gates", partial(check_gates, job.gates, run, latest, _rejected(out)))
    except GateError as error:
        with publishing_run(error.folder) as beside:
            for entry in folder.iterdir():
                entry.rename(beside / entry.name)
        raise


def check_gates(gates: Gates, run: Run, latest: Run | None, kept_at: Place) -> None:
    """Raise, with all that an operator needs to know, if the run breaks a gate."""
    lines = []
    for broken in broken_gates(gates, run.record, latest):
        lines.append(f"The run breaks a gate: {broken.problem}.")
        lines += _losses(run, broken.statuses)
        lines.append(f"{broken.fix}, or change {broken.gate} in the catalog.")
    if lines:
        lines.append(f"`latest` is unchanged. The rejected run is in {kept_at}")
        raise GateError("\n".join(map(printable, lines)), kept_at)
    log.info(f"gates: passed {', '.join(gates.model_dump(exclude_none=True))}.")


def outcome_stands(gates: Gates, run: Run, latest: Run | None) -> bool:
    """Whether these gates would decide on an earlier run as its own did."""
    return bool(broken_gates(gates, run.record, latest)) == is_rejected(run.location)


def broken_gates(gates: Gates, record: RunRecord, latest: Run | None) -> list[BrokenGate]:
    images, identities = record["counts"]["images"], record["counts"]["identities"]["selected"]
    losses, broken = [status for status in DROPPED if status != NOT_LOOKED_AT], []
    if gates.min_identities and identities < gates.min_identities:
        problem = f"min_identities is {gates.min_identities:,}, and it has {identities:,}"
        limited = record["counts"]["identities"]["over_budget"]
        fix = f"Make room for {limited:,} that are over_budget" if limited else "Add identities"
        broken.append(BrokenGate("min_identities", problem, losses, fix))
    for gate, (statuses, fix) in _SHARES.items():
        share = sum(images[status] for status in statuses) / looked_at(images)
        if (limit := getattr(gates, gate)) is not None and share > limit:
            problem = f"{gate} is {limit:g}, and its share of such images is {share:.4f}"
            broken.append(BrokenGate(gate, problem, statuses, fix))
    if latest and (limit := gates.max_yield_fall) is not None:
        before, now = yield_of(latest.record), yield_of(record)
        if round(before - now, 9) > limit:
            problem = f"max_yield_fall is {limit:g}, and yield fell from {before:.1%} to {now:.1%}"
            fix = "See in the report what went wrong and fix the source"
            broken.append(BrokenGate("max_yield_fall", problem, losses, fix))
    return broken


def _losses(run: Run, statuses: Sequence[str]) -> Iterator[str]:
    """A line for each source that has such images, the worst first."""
    images = with_withheld(run, run.images).filter(pl.col("status").is_in(statuses))
    # An image that is like a real person may bear their name.
    examples = pl.col("key").filter(~pl.col("suspect")).sort().head(EXAMPLES)
    counts = images.group_by("source", "status").agg(pl.len(), examples).collect()
    counts = counts.sort("len", "source", "status", descending=[True, False, False])
    for (source,), rows in counts.group_by("source", maintain_order=True):
        kinds = ", ".join(f"{row['len']:,} {row['status']}" for row in rows.to_dicts())
        keys = [key for some in rows["key"].to_list() for key in some][:EXAMPLES]
        yield (
            f"  {source} lost {rows['len'].sum():,} of {run.entry(source)['images']:,} images "
            f"({kinds}){', such as ' if keys else ''}{', '.join(keys)}."
        )


def _rejected(out: Place) -> Place:
    out = real_path(out) if isinstance(out, Path) else out
    return out.with_name(f"{REJECTED}{out.name}")
