"""The one check, made before any work, that what a command writes spares what it reads.

It compares real paths, so no link, list or glob hides an input from it.
"""

import errno
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Self

from curation.errors import InputError
from curation.files.urls import Place, Url


@dataclass(frozen=True)
class Output:
    """A file or a folder that a command writes."""

    option: str
    path: Place
    replaces: Collection[str] = ()
    """The files of an earlier output in the folder, relative to it. Any others there are kept."""
    required: bool = True
    """False for a cache, which may be read-only."""


@dataclass(frozen=True)
class Footprint:
    """Where a dataset really lies on this machine."""

    name: str = ""
    folders: Collection[str] = ()
    """Whatever is put in these becomes part of it."""
    files: Collection[str] = ()
    """What it reads outside those."""
    pattern: tuple[str, str] | None = None
    """A folder, and the glob that picks files in it."""

    @classmethod
    def of(cls, name: str, paths: Iterable[str], pattern: tuple[str, str] | None = None) -> Self:
        real_folder = cache(os.path.realpath)
        folders: set[str] = set()
        files: set[str] = set()
        for path in paths:
            # A list may name millions of files, in far fewer folders.
            folder, _, base = path.rpartition("/")
            plain = base not in ("", "..") and not os.path.islink(path)  # noqa: PTH114
            real = f"{real_folder(folder)}/{base}" if plain else os.path.realpath(path)
            (folders if os.path.isdir(real) else files).add(real)  # noqa: PTH112
        return cls(name, folders, files, pattern and (real_folder(pattern[0]), pattern[1]))

    @classmethod
    def of_url(cls, url: str) -> Self:
        """Where a dataset lies among URLs, which are compared as they are spelt."""
        path = str(_url_as_path(url))
        if wild := re.search(r"/[^/]*[*?\[]", path):
            return cls(url, {path}, pattern=(path[: wild.start()] or "/", path[wild.start() + 1 :]))
        return cls(url, {path})

    def takes_in(self, path: Path) -> bool:
        """Whether the next listing would look at something written there."""
        if any(str(each) in self.folders for each in (path, *path.parents)):
            return True
        if self.pattern is None or not path.is_relative_to(self.pattern[0]):
            return False
        for part, wild in zip(
            path.relative_to(self.pattern[0]).parts, self.pattern[1].split("/"), strict=False
        ):
            if part.startswith(".") or not fnmatch(part, wild):
                return False
            if wild == "**":
                break
        return True

    def lies_in(self, path: Path) -> bool:
        inside = f"{path}{os.sep}"
        return str(path) in self.files or any(
            each.startswith(inside) for paths in (self.folders, self.files) for each in paths
        )


def guard(
    outputs: Iterable[Output],
    datasets: Iterable[Footprint] = (),
    files: Mapping[str, str | Path | None] | None = None,
) -> None:
    """Refuse outputs that would change an input or each other, or that cannot be written.

    Args:
        files: The single files that are read, such as models and labels, by their option.
    """
    outputs = list(outputs)
    places = [(each, real_path(each.path)) for each in outputs if isinstance(each.path, Path)]
    urls = [(each, _url_as_path(each.path)) for each in outputs if isinstance(each.path, Url)]
    for dataset in datasets:
        _spare(dataset, places)
        if "://" in dataset.name:
            _spare(Footprint.of_url(dataset.name), urls)
    for option, file in (files or {}).items():
        for output, place in places if file else ():
            real = real_path(str(file))
            if real.is_relative_to(place) and (
                real == place or real.relative_to(place).as_posix() in output.replaces
            ):
                raise _refusal(output, f"would replace {option} {file}")
    for (inner, place), (outer, around) in permutations(places, 2):
        if place.is_relative_to(around):
            raise InputError(
                f"{inner.option} would write {inner.path} in what {outer.option} writes, "
                f"{outer.path}. Give each a place of its own."
            )
    for output, place in places:
        nearest = next(folder for folder in place.parents if folder.exists())
        if output.required and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"Cannot write in {nearest}. Choose another {output.option}.")


def real_path(path: str | Path) -> Path:
    """The path with its links followed. It need not exist."""
    try:
        Path(path).stat()
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise InputError(f"Cannot use {path}: {error.strerror}. Check the path.") from None
    return Path(require_text(os.path.realpath(path)))


def require_text(path: str) -> str:
    """Paths go into JSON, Parquet and HTML, which hold only text."""
    if (shown := os.fsencode(path).decode(errors="backslashreplace")) != path:
        raise InputError(f"The path {shown} has a byte that is not UTF-8. Rename it.")
    return path


def _spare(dataset: Footprint, places: list[tuple[Output, Path]]) -> None:
    for output, place in places:
        if dataset.takes_in(place):
            raise _refusal(output, f"is inside {dataset.name}")
        if dataset.lies_in(place):
            raise _refusal(output, f"holds files of {dataset.name}")


def _url_as_path(url: str | Url) -> Path:
    """Without its protocol, since one store goes by several."""
    return Path("/", str(url).rpartition("://")[2])


def _refusal(output: Output, conflict: str) -> InputError:
    return InputError(
        f"{output.option} would write {output.path}, which {conflict}. Inputs are only ever read: "
        f"choose another {output.option}."
    )
