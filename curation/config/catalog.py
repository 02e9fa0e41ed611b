"""data_catalog.yaml: named datasets, references, models and recipes."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import field_validator

from curation.config.messages import Location, validated
from curation.config.recipe import (
    OWN_LATEST,
    Gates,
    Job,
    Refine,
    Schedule,
    locate,
    with_located_files,
)
from curation.config.settings import Align, Colours, Dataset, Depth, Settings, Strict
from curation.config.yaml_file import YamlFile
from curation.errors import InputError, suggest
from curation.files.urls import Place, as_place

DEFAULT_FILE = "data_catalog.yaml"
REVIEWED = "decisions.csv"
"""Where the review site writes, beside a recipe's runs."""
DEMO = "demo"
DEMO_SETTINGS: dict[str, Any] = {
    "model": DEMO,
    "align": "never",
    "labeller": "none",
    "quality": "off",  # Flat, pale drawings would pass for blown-out photos.
    "device": "cpu",
    "precision": "fp32",
    "budget": 400,
}


class DatasetEntry(Strict):
    path: str
    """A folder, file, glob or URL. A relative path starts at the catalog's folder."""
    align: Align | None = None
    colours: Colours | None = None
    identity_depth: Depth | None = None
    description: str = ""


class ModelEntry(Strict):
    path: str
    """A checkpoint, an ONNX file, or one of the built-in names."""
    channel_order: Literal["auto", "rgb", "bgr"] = "auto"
    scaling: Literal["auto", "signed", "unit", "raw"] = "auto"
    description: str = ""


class Recipe(Strict):
    description: str = ""
    sources: list[str] = []
    references: list[str] = []
    settings: dict[str, Any] = {}
    schedule: Schedule | None = None
    gates: Gates = Gates()
    keep: int | None = None
    notify: list[str] = []
    refine: Refine | None = None
    drawn: bool = False
    """Curate the demo's drawn faces instead of sources."""

    @field_validator("sources", "references", "notify", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return names if isinstance(names, list) else [names]

    @field_validator("schedule", mode="before")
    @classmethod
    def _bare_cron(cls, schedule: Any) -> Any:
        return {"cron": schedule} if isinstance(schedule, str) else schedule


class Declared(Strict):
    """The file's content."""

    runs: str = "runs"
    """Where each recipe's runs go, in a folder of its name: a path or an fsspec URL."""
    settings: dict[str, Any] = {}
    """Defaults for every recipe."""
    datasets: dict[str, DatasetEntry] = {}
    references: dict[str, DatasetEntry] = {}
    models: dict[str, ModelEntry] = {}
    recipes: dict[str, Recipe] = {}

    @field_validator("datasets", "references", "models", mode="before")
    @classmethod
    def _bare_paths(cls, entries: Any) -> Any:
        if not isinstance(entries, dict):
            return entries
        return {name: {"path": e} if isinstance(e, str) else e for name, e in entries.items()}


class Catalog:
    """A checked catalog. Its datasets are looked for only when a recipe runs."""

    def __init__(self, file: YamlFile) -> None:
        self.path, self._file = file.path, file
        self._declared = declared = validated(Declared, file.content, file.place)
        self.recipes = declared.recipes
        for name in declared.datasets.keys() & declared.references.keys():
            self._refuse(("references", name), "a dataset has this name too. Rename one.")
        for name in self.recipes:
            if not re.fullmatch(r"\w[\w .+-]*", name):
                self._refuse(
                    ("recipes", name),
                    "a recipe's name becomes a folder, so use letters, digits, dots and dashes.",
                )
            for gate in file.blanks(("recipes", name, "gates")):
                self._refuse(
                    ("recipes", name, "gates", gate),
                    "this gate has no value, so it would stop nothing. Give one, or remove it.",
                )
            self.job(name)

    @classmethod
    def load(cls, path: str | Path | None = None) -> Self:
        """Read the named file, or data_catalog.yaml here. With neither, only `demo` exists."""
        file = Path(path or DEFAULT_FILE).expanduser().absolute()
        if path or file.exists():
            return cls(YamlFile.read(file))
        return cls(YamlFile(file, {"recipes": {DEMO: {"drawn": True}}}))

    def runs(self, recipe: str) -> Place:
        """The folder of a recipe's runs."""
        return as_place(locate(self._declared.runs, self.path.parent)) / recipe

    def job(self, name: str, overrides: Mapping[str, Any] | None = None) -> Job:
        """A recipe, with `overrides` laid over its settings. Their paths start here."""
        recipe = self.recipes.get(name, Recipe(drawn=True) if name == DEMO else None)
        if recipe is None:
            where = self.path if self.path.exists() else f"{self.path}, which does not exist"
            raise InputError(
                f"There is no recipe '{name}' in {where}. {suggest(name, self.recipes)}"
            )
        base, refine = self.path.parent, recipe.refine
        if refine:
            paths = {key: getattr(refine, key) for key in ("pairs", "images")}
            refine = refine.model_copy(update={k: p and locate(p, base) for k, p in paths.items()})
        values = dict(recipe) | {
            "name": name,
            "sources": self._datasets(name, "sources", self._declared.datasets),
            "references": self._datasets(name, "references", self._declared.references),
            "settings": self._settings(name, recipe, overrides or {}),
            "refine": refine,
        }
        if overrides:  # Without them, the recipe was checked as the catalog loaded.
            return validated(Job, values, lambda _: f"{name}, with {', '.join(overrides)} changed")
        return validated(Job, values, lambda at: self._file.place(("recipes", name, *at)))

    def _datasets(self, recipe: str, role: str, entries: dict[str, DatasetEntry]) -> list[Dataset]:
        datasets = []
        for name in getattr(self.recipes.get(recipe), role, []):
            if name not in entries:
                section = "datasets" if role == "sources" else role
                problem = f"'{name}' is not declared under {section}. {suggest(name, entries)}"
                self._refuse(("recipes", recipe, role), problem)
            entry, path = entries[name], locate(entries[name].path, self.path.parent)
            own = entry.model_dump(exclude={"path", "description"})
            datasets.append(Dataset(name=name, path=path, **own))
        return datasets

    def _settings(self, name: str, recipe: Recipe, overrides: Mapping[str, Any]) -> Settings:
        # A catalog's defaults describe real data.
        declared = self._declared.settings
        defaults = DEMO_SETTINGS if recipe.drawn else self._layer(declared, self.path.parent)
        own, given = (
            self._layer(recipe.settings, self.path.parent),
            self._layer(overrides, Path.cwd()),
        )

        def place(at: Location) -> str:
            if at and at[0] in given:
                return str(at[0])
            shared = at and at[0] not in own
            return self._file.place(
                ("settings", *at) if shared else ("recipes", name, "settings", *at)
            )

        values = defaults | own | given
        # Or the next scheduled run would undo what was decided.
        reviewed = Path(locate(self._declared.runs, self.path.parent), name, REVIEWED)
        if "decisions" not in values and os.path.isfile(reviewed):  # noqa: PTH113 (never raises)
            values["decisions"] = reviewed
        if values.get("extend") == OWN_LATEST:
            values["extend"] = str(self.runs(name) / OWN_LATEST)
        if entry := self._declared.models.get(str(values.get("model"))):
            how = entry.model_dump(include={"channel_order", "scaling"}, exclude_unset=True)
            values = how | values | with_located_files({"model": entry.path}, self.path.parent)
        return validated(Settings, values, place)

    def _layer(self, settings: Mapping[str, Any], base: Path) -> dict[str, Any]:
        """Settings may be spelt as on the command line, with dashes."""
        values = {key.replace("-", "_"): value for key, value in settings.items()}
        named = (
            {"model": values["model"]} if str(values.get("model")) in self._declared.models else {}
        )
        return with_located_files(values, base) | named

    def _refuse(self, location: Location, problem: str) -> None:
        raise InputError(f"{self._file.place(location)}: {problem}")
