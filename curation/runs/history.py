"""What a recipe's runs took in and gave, also those that `keep` has removed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from curation.errors import InputError
from curation.files.urls import Place, Url
from curation.runs.mirror import LATEST, followed
from curation.runs.reasons import CLEAN, NOT_LOOKED_AT
from curation.runs.record import RECORD, Json, RunRecord, parse_record

REJECTED = "rejected-"
REMOVED = "removed"
"""The folder with the run.json of each removed run, as NAME.json."""
RUN_NAME = re.compile(rf"(?:{REJECTED})?\d{{8}}T\d{{6}}\.\d{{3}}Z")
HEADS = ("time (UTC)", "input", "yield", "change", "selected", "identities", "outcome")


@dataclass(frozen=True)
class PastRun:
    location: Place
    record: RunRecord
    removed: bool

    @property
    def rejected(self) -> bool:
        return is_rejected(self.location)

    @property
    def time(self) -> str:
        """As text that sorts."""
        return self.location.name.removeprefix(REJECTED)


def is_rejected(run: Place) -> bool:
    return run.name.startswith(REJECTED)


def looked_at(images: Mapping[str, int]) -> int:
    """`images` are counts by status."""
    return sum(images.values()) - images.get(NOT_LOOKED_AT, 0)


def clean_share(images: Mapping[str, int]) -> float:
    """The yield. It counts clean images, selected or not, so a full budget does not lower it."""
    return sum(images.get(status, 0) for status in CLEAN) / max(looked_at(images), 1)


def yield_of(record: RunRecord) -> float:
    return clean_share(record["counts"]["images"])


def headline(record: RunRecord, previous: RunRecord | None) -> str:
    """The yield, its change, and the size of the manifest."""
    counts, now = record["counts"], yield_of(record)
    change = ""
    if previous and f"{now:.1%}" != f"{(before := yield_of(previous)):.1%}":
        change = f", {'up' if now > before else 'down'} from {before:.1%}"
    return (
        f"Yield {now:.1%}{change}. Selected {counts['images']['selected']:,} images of "
        f"{counts['identities']['selected']:,} identities."
    )


def past_runs(root: Place) -> list[PastRun]:
    """The runs in a recipe's folder, oldest first."""
    if isinstance(root, Url):
        files = set(root.files())
    else:
        found = [*root.glob(f"*/{RECORD}"), *root.glob(f"{REMOVED}/*.json")]
        files = {file.relative_to(root).as_posix() for file in found}
    names = {match[0] for file in files if (match := RUN_NAME.search(file))}
    runs = []
    for name in names:
        removed = f"{name}/{RECORD}" not in files
        file = root / (f"{REMOVED}/{name}.json" if removed else f"{name}/{RECORD}")
        # One damaged run must not hide the rest.
        with suppress(InputError, OSError):
            data = file.read_bytes() if isinstance(file, Path) else file.read()
            runs.append(PastRun(root / name, parse_record(data, file), removed))
    return sorted(runs, key=lambda run: run.time)


def latest_name(root: Place) -> str:
    link = root / LATEST
    return (link.resolve() if isinstance(link, Path) else followed(link)).name


def history(root: Place) -> list[Json]:
    """One row a run, oldest first. `change` is in the yield, since the published run before."""
    rows, before, latest = [], None, latest_name(root)
    for run in past_runs(root):
        counts, now = run.record["counts"], yield_of(run.record)
        rows.append(
            {
                "run": run.location.name,
                "path": None if run.removed else str(run.location),
                "created": run.record["created"],
                "run_id": run.record["run_id"],
                "input_images": sum(counts["images"].values()),
                "input_identities": sum(counts["identities"].values()),
                "yield": now,
                "change": None if before is None else now - before,
                "selected_images": counts["images"]["selected"],
                "selected_identities": counts["identities"]["selected"],
                "outcome": "rejected" if run.rejected else "published",
                "latest": run.location.name == latest,
                "removed": run.removed,
            }
        )
        before = before if run.rejected else now
    return rows


def cells(row: Json) -> tuple[str, ...]:
    """A row in words, under `HEADS`."""
    return (
        row["created"][:19].replace("T", " "),
        f"{row['input_images']:,}",
        f"{row['yield']:.1%}",
        "" if row["change"] is None else f"{100 * row['change']:+z.1f}",
        f"{row['selected_images']:,}",
        f"{row['selected_identities']:,}",
        ", ".join([row["outcome"], *(flag for flag in ("latest", "removed") if row[flag])]),
    )
