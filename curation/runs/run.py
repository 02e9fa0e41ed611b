"""A finished run, opened for reading."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from curation.config.settings import Dataset, Settings
from curation.errors import InputError
from curation.runs.schema import FORMAT_VERSION, TABLES

RECORD = "run.json"
REPORT = "report.html"
INPUTS = "inputs"
"""Where a run that draws its own data keeps it."""
REFINED = "refined.safetensors"
"""The model of a second round."""


@dataclass(frozen=True)
class Run:
    """A run folder: `record` is its run.json, and the tables are Polars LazyFrames."""

    path: Path
    record: dict[str, Any]

    @classmethod
    def open(cls, path: str | Path) -> Self:
        path = Path(path).expanduser().resolve()
        try:
            record = json.loads((path / RECORD).read_bytes())
            version, _ = int(record["format_version"]), record["run_id"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is not a run: it has no readable {RECORD}. Name a folder that "
                "`curate clean` or `curate run` wrote."
            ) from None
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}. Upgrade face-curation to open it.")
        return cls(path, record)

    @property
    def manifest(self) -> pl.LazyFrame:
        return self.table("manifest")

    @property
    def images(self) -> pl.LazyFrame:
        return self.table("images")

    @property
    def identities(self) -> pl.LazyFrame:
        return self.table("identities")

    def table(self, name: str) -> pl.LazyFrame:
        path = self.path / f"{name}.parquet"
        try:
            table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            table.select(*TABLES[name]).collect_schema()
        except (OSError, pl.exceptions.PolarsError):
            raise InputError(f"{path} is missing or damaged. Run the curation again.") from None
        return table

    @property
    def settings(self) -> Settings:
        recorded = self.record["settings"]
        if self.record["drawn"] or recorded["model"] == REFINED:
            recorded = recorded | {"model": str(self.path / recorded["model"])}
        return Settings.model_validate(recorded)

    @property
    def sources(self) -> list[Dataset]:
        return [self._dataset(entry) for entry in self.record["sources"]]

    @property
    def references(self) -> list[Dataset]:
        return [self._dataset(entry) for entry in self.record["references"]]

    def entry(self, name: str) -> dict[str, Any]:
        """What run.json says of the source or reference of this name."""
        entries = self.record["sources"] + self.record["references"]
        return next(entry for entry in entries if entry["name"] == name)

    def _dataset(self, entry: dict[str, Any]) -> Dataset:
        # Drawn inputs move with the run, so their paths are relative to it.
        path = str(self.path / entry["path"]) if self.record["drawn"] else entry["path"]
        return Dataset(
            name=entry["name"], path=path, align=entry["align"], colours=entry["colours"]
        )


def owned(folder: Path) -> set[str] | None:
    """The names that a run wrote in `folder`, or None if it is not a run."""
    try:
        record = Run.open(folder).record
    except InputError:
        return None
    names = {RECORD, REPORT, *(f"{name}.parquet" for name in TABLES)}
    if record.get("refine"):
        names.add(REFINED)
    return names | {INPUTS} if record.get("drawn") else names
