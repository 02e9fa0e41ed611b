"""A file or a folder in an object store, which has neither links, locks nor renames."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from curation import extras
from curation.errors import CurationError, InputError
from curation.files.hashing import fingerprint

FILES_AT_ONCE = 8


@dataclass(frozen=True)
class Url:
    """An fsspec URL. Credentials come from the file system's own settings."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self.text}/{name}")

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        return Url(self.text.rpartition("/")[0])

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def read(self) -> bytes | None:
        """None unless it is a file."""
        with self._reached() as (system, path):
            try:
                return system.cat_file(path) if system.info(path)["type"] == "file" else None
            except FileNotFoundError:
                return None

    def write(self, data: bytes) -> None:
        """A reader gets the old content or the new."""
        with self._reached() as (system, path):
            system.pipe_file(path, data)

    def files(self) -> dict[str, str]:
        """The files at any depth, each with a stamp that changes whenever its bytes may have."""
        with self._reached() as (system, path):
            found = system.find(path, detail=True)
        inside = {
            name.removeprefix(f"{path}/"): fingerprint(facts)
            for name, facts in found.items()
            if name.startswith(f"{path}/")
        }
        # A key is any text. These would leave the folder that they are copied into.
        return {name: inside[name] for name in inside if not {"", ".."} & set(name.split("/"))}

    def glob(self, pattern: str) -> list["Url"]:
        with self._reached() as (system, path):
            found = system.glob(f"{path}/{pattern}")
        return [self / name.removeprefix(f"{path}/") for name in found]

    def download(self, name: str, file: Path) -> bool:
        """False if it has gone."""
        with self._reached() as (system, path):
            try:
                system.get_file(f"{path}/{name}", str(file))
            except FileNotFoundError:
                return False
        return True

    def upload(self, folder: Path, names: Iterable[str]) -> None:
        with self._reached() as (system, path):
            _each(lambda name: system.put_file(str(folder / name), f"{path}/{name}"), names)

    def copy(self, pairs: Iterable[tuple[str, str]]) -> None:
        with self._reached() as (system, path):
            _each(lambda pair: system.cp_file(*(f"{path}/{name}" for name in pair)), pairs)

    def remove(self, names: Iterable[str]) -> None:
        with self._reached() as (system, path):
            _each(lambda name: system.rm_file(f"{path}/{name}"), names)

    @contextmanager
    def _reached(self) -> Iterator[tuple[Any, str]]:
        system, path = _file_system(self.text)
        system.invalidate_cache()
        try:
            yield system, path
        except PermissionError as error:
            raise InputError(
                f"Permission is denied at {self}: {error}. Check the credentials and their rights."
            ) from error
        except Exception as error:  # Each file system has exceptions of its own.
            raise CurationError(
                f"Using {self} failed: {error or type(error).__name__}. Check that it can be "
                "reached, then run again."
            ) from error


Place: TypeAlias = Path | Url


def as_place(location: str | Place) -> Place:
    """A URL of this machine's disk becomes a path, so that the guard sees it as one."""
    if isinstance(location, Url):
        return location
    if "://" not in str(location):
        return Path(location).expanduser()
    if "::" in str(location):
        raise InputError(f"{location} chains file systems. For a run, give one plain URL.")
    system, path = _file_system(str(location))
    return Path(path) if getattr(system, "local_file", False) else Url(str(location).rstrip("/"))


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    if url.startswith("s3://"):
        extras.require("s3")
    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {url}: {error}") from error


def _each(work: Callable[[Any], object], items: Iterable[Any]) -> None:
    with ThreadPoolExecutor(FILES_AT_ONCE) as threads:
        list(threads.map(work, items))
