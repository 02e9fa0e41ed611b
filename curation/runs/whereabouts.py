"""Where a run's inputs are now, since a run and its data get moved.

Only the place is found here. Whoever reads an input holds its content to the run's hashes.
"""

import glob
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from curation.config.recipe import locate, with_located_files
from curation.errors import InputError, suggest
from curation.runs.record import RECORD, RunRecord

MODELS = ("model", "detector")
Locate: TypeAlias = Mapping[str, str | Path] | Iterable[str]
"""Paths by the name of a source, a reference, `model` or `detector`, or texts as NAME=PATH."""


class TracedPath(NamedTuple):
    path: str
    origin: str
    """Completes "The path comes from"."""


@dataclass(frozen=True)
class Whereabouts:
    """Of the inputs of the run in `folder`. What the user has `located` comes first."""

    folder: Path
    record: RunRecord
    located: Mapping[str, str]

    def of_file(self, setting: str, recorded: str) -> TracedPath:
        """Where the file of a setting is now."""
        found = self._find(recorded)
        # The run carries a fine-tuned model, so `--locate` then means the first round's.
        carried = found.path != recorded and not Path(recorded).is_absolute()
        if setting in MODELS and setting not in self._datasets and not carried:
            return self._located(setting) or found
        return found

    def of_dataset(self, name: str) -> TracedPath:
        recorded = self._datasets[name]
        if "://" not in recorded and not Path(recorded).is_absolute():
            return self._located(name) or TracedPath(str(self.folder / recorded), RECORD)
        return self._located(name) or self._find(recorded)

    def of_store(self, recorded: str) -> Path | None:
        """A lost store is made again where it was, or else in the default place (None)."""
        store = Path(self._find(f"{recorded}/datasets/*/location.txt").path).parents[2]
        return store if store.is_dir() or os.access(store.parent, os.W_OK) else None

    def origin(self, name: str) -> str:
        """For a message: where an input's path came from, and how to give another."""
        path, origin = self._inputs[name]
        return (
            f"The path {path} comes from {origin}. If {name} is elsewhere, pass "
            f"--locate {shlex.quote(f'{name}=PATH')}."
        )

    @contextmanager
    def tracing_paths(self) -> Iterator[None]:
        """Add its `origin` to an error about one of the run's inputs."""
        try:
            yield
        except InputError as error:
            named = {found.path: name for name, found in self._inputs.items()}
            if not (paths := [path for path in named if "/" in path and path in str(error)]):
                raise
            origin = self.origin(named[max(paths, key=len)])
            raise InputError(f"{str(error).removesuffix(f' {origin}')} {origin}") from error

    @property
    def _inputs(self) -> dict[str, TracedPath]:
        models = {name: self.of_file(name, self.record["settings"][name]) for name in MODELS}
        return models | {name: self.of_dataset(name) for name in self._datasets}

    @property
    def _datasets(self) -> dict[str, str]:
        entries = self.record["sources"] + self.record["references"]
        return {each["name"]: each["path"] for each in entries}

    def _located(self, name: str) -> TracedPath | None:
        return TracedPath(self.located[name], "--locate") if name in self.located else None

    def _find(self, recorded: str) -> TracedPath:
        if not Path(recorded).is_absolute():
            # A URL, a model's name, or an input that the run carries.
            carried = "://" not in recorded and (self.folder / recorded).exists()
            return TracedPath(str(self.folder / recorded) if carried else recorded, RECORD)
        for path in _candidates(recorded, self.folder, self.record.get("written_in")):
            if _exists(path):
                moved = f"{recorded} in {RECORD}, taken to have moved with the run"
                return TracedPath(path, RECORD if path == recorded else moved)
        return TracedPath(recorded, RECORD)


def input_names(record: RunRecord) -> list[str]:
    return [*(each["name"] for each in record["sources"] + record["references"]), *MODELS]


def located_paths(given: Locate, names: list[str]) -> dict[str, str]:
    """Check what `--locate` was given, and make its paths absolute."""
    texts = [given] if isinstance(given, str) else given
    pairs = given.items() if isinstance(given, Mapping) else (_split(t, names) for t in texts)
    located: dict[str, str] = {}
    for name, value in pairs:
        if name not in names:
            raise InputError(f"--locate: the run has no input '{name}'. {suggest(name, names)}")
        if name in located:
            raise InputError(f"--locate names '{name}' twice. Give it one path.")
        path = locate(value, Path.cwd())
        if name in MODELS:
            path = with_located_files({name: value}, Path.cwd())[name]
        if Path(path).is_absolute() and not _exists(path):
            raise InputError(f"{path}, from --locate {name}, does not exist. Check the path.")
        located[name] = path
    return located


def _split(text: str, names: list[str]) -> tuple[str, str]:
    if "=" not in text:
        raise InputError(f"--locate {text} needs a name, as NAME=PATH. {suggest(text, names)}")
    # A name may hold "=" too, as `seed=1` does.
    known = [name for name in names if text.startswith(f"{name}=")]
    name = max(known, key=len, default=text.partition("=")[0])
    return name, text[len(name) + 1 :]


def _candidates(recorded: str, folder: Path, written_in: str | None) -> Iterator[str]:
    # First, because a new project may have taken the old one's place.
    if written_in:
        yield os.path.normpath(folder.parent / os.path.relpath(recorded, written_in))
    yield recorded
    if not written_in:
        # Format 1 does not say where it was written, so each end of the path is tried above it.
        parts = Path(recorded).parts
        for start in range(1, len(parts)):
            if not glob.has_magic(parts[start]):
                yield from (str(above.joinpath(*parts[start:])) for above in folder.parents)


def _exists(path: str) -> bool:
    return Path(path).exists() or any(glob.iglob(path, recursive=True))  # noqa: PTH207
