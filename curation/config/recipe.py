"""What to curate, and how: a recipe as the catalog declares it, and the job that it becomes."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from curation.config.named_models import NAMED
from curation.config.settings import FILE_SETTINGS, Dataset, Settings, Strict
from curation.config.training import TrainOptions
from curation.errors import InputError, suggest
from curation.files.guard import real_path, require_text

_MODEL_NAMES = (*NAMED, "deepface", "none")
OWN_LATEST = "latest"
"""As `extend`, a recipe's own latest run."""


class Schedule(Strict):
    cron: str
    """When `curate serve` runs the recipe, such as `0 2 * * *`."""
    timezone: str = "UTC"
    """The IANA time zone of the cron line, such as Europe/Madrid."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in (zones := available_timezones()):
            raise ValueError(f"'{zone}' is not a time zone. {suggest(zone, zones)}")
        return zone


class Gates(Strict):
    """Limits on a result. A run that breaks one fails, and replaces no earlier run."""

    min_identities: int | None = Field(None, ge=1)
    """The fewest identities in the manifest."""
    max_overlap: float | None = Field(None, ge=0, le=1)
    """The largest share of input images that may be dropped as `reference_overlap`."""
    max_unreadable: float | None = Field(None, ge=0, le=1)
    """The largest share of input images that may be `unreadable` or `no_face`."""
    max_yield_fall: float | None = Field(None, ge=0, le=1)
    """How far the yield may be below that of the recipe's latest run: 0.05 is five points."""


class Refine(Strict):
    """A second round: fine-tune the model on the first result, then curate again with it."""

    pairs: str
    """Validation pairs. The second round is used unless it scores worse on them."""
    images: str | None = None
    """Where the images of the pairs are, unless the file holds them."""
    train: TrainOptions = TrainOptions()


class Job(Strict):
    """Everything that a run needs."""

    name: str = "clean"
    description: str = ""
    sources: tuple[Dataset, ...]
    references: tuple[Dataset, ...] = ()
    settings: Settings = Settings()
    gates: Gates = Gates()
    keep: int | None = Field(None, ge=1)
    """How many of the recipe's published runs stay on disk. Default: all."""
    refine: Refine | None = None
    schedule: Schedule | None = None
    notify: tuple[str, ...] = ()
    """The Prefect notification blocks that are told when a served run fails."""
    drawn: bool = False
    """Draw the demo's faces and curate those, with the demo's model."""
    carried: dict[str, str] = {}
    """Inputs to copy into the run, so that it can be verified anywhere, by their name there."""

    def recorded(self, path: str) -> str:
        """A path as the run's record gives it."""
        for name, original in self.carried.items():
            if Path(path).is_relative_to(original):
                return (name / Path(path).relative_to(original)).as_posix()
        return path

    @field_validator("settings")
    @classmethod
    def _balanced_if_asked(cls, settings: Settings) -> Settings:
        """Here, since only now are a recipe's settings and the flags together."""
        if settings.names_groups and "balance" not in settings.model_fields_set:
            return settings.model_copy(update={"balance": "identities"})
        return settings

    @field_validator("notify")
    @classmethod
    def _block_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", name):
                raise ValueError(
                    f"'{name}' does not name a Prefect block. Give its type and its name in "
                    "lower case, such as slack-webhook/data-team."
                )
        return names

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.settings.check_together()
        if not self.sources and not self.drawn:
            raise ValueError("name at least one source: a folder, an archive or a table.")
        if self.settings.false_alarm_rate and not (self.references or self.drawn):
            raise ValueError("false-alarm-rate is about overlap, so it needs a reference.")
        seen: dict[str, str] = {}
        for role, datasets in (("source", self.sources), ("reference", self.references)):
            for dataset in datasets:
                if earlier := seen.get(dataset.path):
                    raise ValueError(
                        f"{dataset.path} is given as a {earlier} and again as a {role}, so "
                        "every identity would match itself. Give it once."
                    )
                seen[dataset.path] = role
        names = [source.name for source in self.sources]
        for name in set(self.settings.source_caps) - set(names):
            raise ValueError(
                f"source-caps names an unknown source '{name}'. {suggest(name, names)}"
            )
        return self


def locate(path: str | Path, base: Path) -> str:
    """An absolute path, or a URL as it is."""
    if not str(path).strip():
        raise InputError("A path is empty. Is a shell variable unset?")
    text = require_text(str(path)).removeprefix("file://")
    if "://" in text:
        return text.rstrip("/")
    full = base / os.path.expanduser(text)  # noqa: PTH111 (Path's raises on an unknown user)
    # The last part stays as typed: a link called `casia` should not take its target's name.
    return str(real_path(full) if full.name == ".." else real_path(full.parent) / full.name)


def with_located_files(settings: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """Make the paths among some settings absolute, so that a run's record works anywhere."""
    located = dict(settings)
    for name in ("cache", *FILE_SETTINGS):
        if not isinstance(value := settings.get(name), str | Path):
            continue
        path = Path(locate(value, base))
        # A mistyped model name stays as it is, for the message that suggests the right one.
        is_file = value not in _MODEL_NAMES and (path.exists() or path.suffix)
        located[name] = str(path if is_file or name in ("cache", "labels", "decisions") else value)
    if isinstance(run := settings.get("extend"), str | Path):
        located["extend"] = run if run == OWN_LATEST else locate(run, base)
    return located


def name_datasets(paths: list[str]) -> list[Dataset]:
    """Name each dataset after its file or folder, with enough parents to tell them apart."""

    def name(path: str, depth: int) -> str:
        parts = [part for part in PurePosixPath(Path(path).as_posix()).parts if "*" not in part]
        joined = "/".join(parts[-depth:])
        for ending in (".gz", ".tgz", ".tar", ".zip", ".rec", ".lmdb", ".csv", ".parquet"):
            joined = joined.removesuffix(ending)
        return joined

    def distinct_name(path: str) -> str:
        others = set(paths) - {path}
        for depth in range(1, len(Path(path).parts)):
            if all(name(other, depth) != name(path, depth) for other in others):
                return name(path, depth)
        return path

    return [Dataset(name=distinct_name(path), path=path) for path in paths]
