"""A recipe's limits on its result, and where a run goes that breaks one."""

from pathlib import Path

from curation.config.recipe import Gates, Job
from curation.errors import GateError
from curation.files.guard import Output, real_path
from curation.files.urls import Place
from curation.runs.reasons import NOT_LOOKED_AT
from curation.runs.record import RunRecord
from curation.runs.run import Run
from curation.runs.upload import publishing_run, run_outputs


def outputs_of(job: Job, out: Place) -> list[Output]:
    """The folders that a job may write."""
    folders = [out] if job.gates == Gates() else [out, _rejected(out)]
    return [output for folder in folders for output in run_outputs(folder)]


def enforce_gates(gates: Gates, folder: Path, out: Place) -> None:
    """If the run in `folder` breaks a gate, publish it beside `out` and raise."""
    if not (broken := broken_gates(gates, Run.unchecked(folder).record)):
        return
    with publishing_run(rejected := _rejected(out)) as beside:
        for entry in folder.iterdir():
            entry.rename(beside / entry.name)
    raise GateError(f"The run breaks a gate: {'; '.join(broken)}. It is in {rejected}.", rejected)


def broken_gates(gates: Gates, record: RunRecord) -> list[str]:
    images, broken = record["counts"]["images"], []
    identities = record["counts"]["identities"]["selected"]
    if gates.min_identities and identities < gates.min_identities:
        broken.append(f"min_identities is {gates.min_identities:,}, and it has {identities:,}")
    for gate, statuses in (
        ("max_overlap", ["reference_overlap"]),
        ("max_unreadable", ["unreadable", "no_face"]),
    ):
        share = sum(images[status] for status in statuses) / (
            sum(images.values()) - images[NOT_LOOKED_AT]
        )
        if (limit := getattr(gates, gate)) is not None and share > limit:
            broken.append(f"{gate} is {limit:g}, and its share of such images is {share:.4f}")
    return broken


def _rejected(out: Place) -> Place:
    out = real_path(out) if isinstance(out, Path) else out
    return out.with_name(f"rejected-{out.name}")
