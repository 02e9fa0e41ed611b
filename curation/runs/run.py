"""A finished run, opened for reading."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import polars as pl

from curation.config.settings import FILE_SETTINGS, Dataset, Settings
from curation.errors import InputError
from curation.files.guard import real_path
from curation.files.hashing import file_hash
from curation.files.urls import Place, Url, as_place
from curation.images.prepare import Preparation
from curation.runs import format_1
from curation.runs.in_use import hold
from curation.runs.matches import with_names
from curation.runs.mirror import followed, mirrored
from curation.runs.record import RECORD, DatasetRecord, RunRecord, checksum, parse_record
from curation.runs.schema import MATCHES, NOTES, OUTCOMES, PRIVATE, TABLES, WAIVERS
from curation.runs.whereabouts import Locate, Whereabouts, input_names, located_paths


@dataclass(frozen=True)
class Run:
    """A run folder: `record` is its run.json, and the tables are Polars LazyFrames."""

    path: Path
    """Its folder, which for a run at a `url` is this machine's copy."""
    record: RunRecord
    url: Url | None = None
    located: Mapping[str, str] = field(default_factory=dict)
    """Where the user says that some of its inputs are, by their names."""
    cache: Path | None = None
    """Where the user says that its store is."""

    @classmethod
    def open(cls, run: "Run | str | Place", locate: Locate = ()) -> Self:
        """Open a run whose files are as it wrote them."""
        opened = cls.unchecked(run, locate)
        if changed := opened.changed_files():
            raise InputError(
                f"{opened.location} has changed since it was written: {', '.join(changed)}. "
                "Restore the run, or curate again. To change a manifest, work on a copy outside "
                "the run."
            )
        return opened

    @classmethod
    def unchecked(cls, run: "Run | str | Place", locate: Locate = ()) -> Self:
        """A `Run` is read again, and keeps what it was told to `locate`."""
        place, earlier, cache = (
            (run.location, run.located, run.cache)
            if isinstance(run, Run)
            else (as_place(run), {}, None)
        )
        url = followed(place) if isinstance(place, Url) else None
        path = mirrored(url) if url else real_path(str(place))
        try:
            data = (path / RECORD).read_bytes()
        except OSError:
            data = None
        record = parse_record(data, path)
        located = {**earlier, **located_paths(locate, input_names(record))}
        opened = cls(path, record, url, located, cache)
        hold(path, opened)
        return opened

    def released(self) -> Self:
        """A copy that does not keep the run in use, and so takes no file descriptor."""
        return replace(self)

    @property
    def location(self) -> Place:
        """Where the run is published."""
        return self.url or self.path

    def changed_files(self) -> list[str]:
        """Which of the record and the shared tables are no longer as the run wrote them."""
        if self.record["format_version"] == 1:
            return (
                [] if format_1.is_consistent(self.table, self.record) else ["its tables disagree"]
            )
        if self.record.get("checksum") != checksum(self.record):
            return [RECORD]
        files = [f"{name}.parquet" for name in TABLES if name not in PRIVATE]
        return [
            file for file in files if file in self.record["files"] and not self._is_intact(file)
        ]

    def _is_intact(self, file: str) -> bool:
        try:
            return file_hash(self.path / file) == self.record["files"][file]
        except FileNotFoundError:
            return False

    @property
    def manifest(self) -> pl.LazyFrame:
        return self.table("manifest")

    @property
    def images(self) -> pl.LazyFrame:
        return self.table("images")

    @property
    def identities(self) -> pl.LazyFrame:
        return self.table("identities")

    @property
    def decisions(self) -> pl.LazyFrame:
        """Each decision with its outcome. This and `waivers` are empty for a run without any."""
        table = self._decided(OUTCOMES)
        with suppress(InputError):  # For anyone but its owner, the notes stay withheld.
            notes = self._decided(NOTES).select("note").collect().to_series()
            table = table.with_columns(note=pl.when(pl.col("note").is_not_null()).then(notes))
        return table

    @property
    def waivers(self) -> pl.LazyFrame:
        return self._decided(WAIVERS)

    def _decided(self, name: str) -> pl.LazyFrame:
        if self.record.get("decisions"):
            return self.table(name)
        return pl.LazyFrame(schema=TABLES[name])

    def named(self, name: str) -> pl.LazyFrame:
        """`images` or `identities`, with the names of the real people that were matched."""
        return with_names(self.table(name), self.table(MATCHES))

    def table(self, name: str) -> pl.LazyFrame:
        path = self.path / f"{name}.parquet"
        if name == MATCHES and self.record["format_version"] == 1:
            return format_1.reference_matches(self.table)
        # A run is shared without these, so they are checked only when they are needed.
        if name in PRIVATE and "files" in self.record:
            if self.url and not path.exists():
                raise InputError(
                    f"{PRIVATE[name]} are never uploaded to {self.url}. Ask for them on the "
                    "machine, and as the user, that made the run."
                )
            if not os.access(path, os.R_OK):
                raise InputError(f"{PRIVATE[name]} are in {path}, which you cannot read.")
            if not self._is_intact(path.name):
                raise InputError(f"{path} has changed since it was written. Curate again.")
        try:
            table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            if self.record["format_version"] == 1:
                table = format_1.with_later_columns(table, name)
            table.select(*TABLES[name]).collect_schema()
        except (OSError, pl.exceptions.PolarsError):
            raise InputError(
                f"{self.location / path.name} is missing or damaged. Run the curation again."
            ) from None
        return table

    @property
    def whereabouts(self) -> Whereabouts:
        return Whereabouts(self.path, self.record, self.located)

    @property
    def settings(self) -> Settings:
        """As recorded, with each file where it is now."""
        recorded = format_1.SETTINGS | self.record["settings"]
        now: dict[str, object] = {
            name: self.whereabouts.of_file(name, recorded[name]).path
            for name in FILE_SETTINGS
            if recorded.get(name)
        }
        if self.cache or recorded["cache"]:
            now["cache"] = self.cache or self.whereabouts.of_store(recorded["cache"])
        return Settings.model_validate(recorded | now)

    @property
    def neighbour_thresholds(self) -> dict[str, float]:
        """What each source was cleaned at. Format 1 has only the setting."""
        setting = {"value": self.record["settings"]["neighbour_threshold"]}
        return {
            each["name"]: each.get("neighbour_threshold", setting)["value"]
            for each in self.record["sources"]
        }

    @property
    def sources(self) -> list[Dataset]:
        return [self._dataset(entry) for entry in self.record["sources"]]

    @property
    def references(self) -> list[Dataset]:
        return [self._dataset(entry) for entry in self.record["references"]]

    def entry(self, name: str) -> DatasetRecord:
        """What run.json says of the source or reference of this name."""
        entries = self.record["sources"] + self.record["references"]
        return next(entry for entry in entries if entry["name"] == name)

    def preparation(self, name: str, detector: str | None = None) -> Preparation | None:
        """How the run cropped a dataset. None for an embedding table.

        Args:
            detector: Where the run's detector is now. It is still held to the run's hash of it.
        """
        if (recorded := self.entry(name)["preparation"]) is None:
            return None
        if used := recorded["detector"]:
            recorded = recorded | {
                "detector": detector or self.whereabouts.of_file("detector", used).path
            }
        return Preparation.model_validate(recorded)

    def _dataset(self, entry: DatasetRecord) -> Dataset:
        name, path = entry["name"], self.whereabouts.of_dataset(entry["name"]).path
        return Dataset(
            name=name,
            path=path,
            align=entry["align"],
            colours=entry["colours"],
            identity_depth=entry.get("identity_depth"),
        )


def owned(folder: Path) -> set[str] | None:
    """The files that a run wrote in `folder`, or None if it is not a run."""
    try:
        record = Run.unchecked(folder).record
    except InputError:
        return None
    drawn = (file.relative_to(folder).as_posix() for file in folder.glob("inputs/**/*.*"))
    return {RECORD, *(record.get("files") or format_1.files(drawn, record))}
