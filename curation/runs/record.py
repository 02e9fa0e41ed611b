"""run.json. docs/outputs.md says what each key means."""

import json
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from curation.errors import InputError
from curation.files.hashing import file_hash, fingerprint
from curation.runs.schema import FORMAT_VERSION

RECORD = "run.json"

Json = dict[str, Any]
"""What another part of the package describes: settings, a model, a table's metadata."""
Role = Literal["sources", "references"]
Level = Literal["images", "identities"]


class DatasetRecord(TypedDict):
    name: str
    path: str
    """Relative to the run, if the run carries it."""
    align: Literal["auto", "always", "never"] | None
    colours: Literal["auto", "natural", "swapped"] | None
    identity_depth: NotRequired[int | None]
    kind: str
    fingerprint: str
    images: int
    identities: int
    newly_embedded: int
    close_calls: NotRequired[int]
    preparation: Json | None
    table: Json | None
    runtimes: list[Json]
    measures: Json
    # Only of a source:
    selected_images: NotRequired[int]
    selected_identities: NotRequired[int]
    share: NotRequired[float]
    neighbour_threshold: NotRequired[Json]
    stranger_cut: NotRequired[Json]
    # Only of a reference:
    failed: NotRequired[int]
    strays: NotRequired[int]
    people_fingerprint: NotRequired[str]


class SeparationRecord(TypedDict, total=False):
    candidates: int
    kept: int
    upper_bound: int
    keep_first: int
    exact: bool


class Counts(TypedDict):
    images: dict[str, int]
    """By status, as are `identities`."""
    identities: dict[str, int]
    manifest_rows: int
    images_per_identity: Json
    groups: dict[str, dict[Level, int]]


class OverlapChance(TypedDict):
    """The shares of strangers that trip each check. None where nothing tripped it."""

    identities: float
    same_people: float
    """The share whose centre is over 0.7."""
    images: float | None
    copies: float | None
    threshold: float
    """The overlap threshold at which chance costs 2% of the identities."""


class ChanceRecord(TypedDict):
    overlap: OverlapChance | None
    duplicate_pairs: float
    """The share of pairs of strangers over the identity threshold."""
    matching_pairs: float
    """The same at 0.3."""
    pairs_measured_on: Role
    identity_threshold: float
    """The lowest, from the run's own up, at which chance costs at most 2% of the identities."""


class Rate(TypedDict):
    of: Level
    status: str
    rate: float
    low: float
    high: float


class FindingRecord(TypedDict):
    severity: Literal["serious", "minor", "note"]
    text: str
    headline: str
    """The first sentence of `text`."""
    section: str
    """Of the report."""


class RefineRecord(TypedDict):
    pairs: str
    images: str | None
    train: Json
    used: bool
    accuracy_before: float
    accuracy_after: float
    first_model: Json | None
    first_settings: Json


class DecisionsRecord(TypedDict):
    applied: dict[str, int]
    """By action."""
    not_applied: dict[str, int]
    """By outcome."""
    waived: dict[Literal["overlapping_identities", "overlapping_images", "pairs"], int]


class ExtensionRecord(TypedDict):
    run_id: str
    fingerprint: str
    """Of its selection."""
    identities: int
    images: int
    identities_kept: int
    images_kept: int
    relabelled: int


class RunRecord(TypedDict):
    """A plain dict, which users index. Format 1 lacks the keys that are not required."""

    format_version: int
    run_id: str
    recipe: str
    created: str
    version: str
    written_in: NotRequired[str]
    drawn: bool
    settings: Json
    gates: Json
    model: Json | None
    labeller: Json | None
    refine: RefineRecord | None
    margin: float
    overlap_checked: bool
    chance_similarity: NotRequired[float | None]
    sources: list[DatasetRecord]
    references: list[DatasetRecord]
    separation: SeparationRecord
    counts: Counts
    decisions: NotRequired[DecisionsRecord | None]
    extends: NotRequired[ExtensionRecord | None]
    chance: NotRequired[ChanceRecord]
    findings: NotRequired[list[FindingRecord]]
    preview: NotRequired[list[Rate] | None]
    notes: list[str]
    seconds: dict[str, float]
    files: NotRequired[dict[str, str]]
    checksum: NotRequired[str]


def parse_record(data: bytes | None, where: object) -> RunRecord:
    try:
        record = json.loads(data or b"")
        version, _ = int(record["format_version"]), record["run_id"]
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{where} is not a run: it has no readable {RECORD}. Name a folder that "
            "`curate clean` or `curate run` wrote."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{where} has format {version}. Upgrade face-curation to open it.")
    return record


def save_record(folder: Path, record: RunRecord) -> None:
    """Write run.json, with checksums of itself and of every other file that the run wrote."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / RECORD)
    record["files"] = {path.relative_to(folder).as_posix(): file_hash(path) for path in paths}
    record["checksum"] = checksum(record)
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def checksum(record: RunRecord) -> str:
    return fingerprint({key: value for key, value in record.items() if key != "checksum"})
