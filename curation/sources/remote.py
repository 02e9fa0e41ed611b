"""Files behind an fsspec URL, in time that grows linearly and with many requests under way."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from posixpath import dirname
from typing import Any, BinaryIO, TypeVar

from curation import extras
from curation.errors import InputError
from curation.files.guard import Footprint
from curation.progress import log, track
from curation.sources.kinds import is_litter, without_litter
from curation.sources.storage import MISSING, Disk, Entry, stamp_of

REQUESTS_AT_ONCE = 64
WORTH_LISTING = 8
"""So many files of one folder are described by listing it: 1,000 names come in one request."""

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Remote(Disk):
    """Credentials come from the file system's own settings."""

    def _open(self, name: str) -> BinaryIO:
        # The default read-ahead of 50 MB would make a scattered sample fetch whole archives.
        return self._files().open(self.path(name), "rb", block_size=2 << 20)

    def read_files(self, names: Sequence[str]) -> list[bytes | None]:
        # Unlike `cat`, `cat_ranges` takes no name for a glob, and it fetches side by side too.
        # Without a range, s3fs first looks each size up, by scanning its list of the folder.
        paths = [self.path(name) for name in names]
        starts, ends = [0] * len(paths), [None] * len(paths)
        found = self._files().cat_ranges(paths, starts, ends, on_error="return")
        for data in found:
            if isinstance(data, Exception) and not isinstance(data, FileNotFoundError):
                raise OSError(str(data)) from data
        return [None if isinstance(data, Exception) else data for data in found]

    def describe(self, names: Iterable[str]) -> list[Entry]:
        names = list(names)
        counts = Counter(map(dirname, names))
        full = [folder for folder in counts if counts[folder] >= WORTH_LISTING]
        listed = chain.from_iterable(self._ask(partial(self._list, needed=False), full, "folders"))
        known = {entry.name: entry for entry in listed if entry.size != MISSING or entry.is_folder}
        rest = list(set(names) - set(known))
        known |= zip(rest, self._ask(self._entry, rest, "files"), strict=True)
        return [known[name] for name in names]

    def is_folder(self, name: str) -> bool:
        return self._files().isdir(self.path(name))

    def exists(self) -> bool:
        self._files().invalidate_cache()  # Or a changed source would keep its old stamps.
        return self._files().exists(self.root)

    def match(self, pattern: str) -> list[str]:
        root = self._files()._strip_protocol(self.root)
        found = self._files().glob(self.path(pattern))
        self._files().invalidate_cache()
        return [path.removeprefix(root).lstrip("/") for path in found]

    def footprint(self, path: str, names: Iterable[str]) -> Footprint:
        return Footprint(path)

    def walk(self, folders: Iterable[str], links: list[str]) -> Iterator[Entry]:
        """A level at a time, since s3fs's `find` is serial, and quadratic in the folders."""
        files: dict[str, Entry] = {}
        level = list(folders)
        if level:
            log.info(f"Listing {self.root}")
        while level:
            entries = list(chain.from_iterable(self._ask(self._list, level, "folders")))
            files |= {entry.name: entry for entry in entries if not entry.is_folder}
            level = [e.name for e in entries if e.is_folder and not is_litter(e.name)]
        return (files[name] for name in without_litter(files))

    def _ask(self, ask: Callable[[str], Answer], names: list[str], unit: str) -> Iterator[Answer]:
        if not names:
            return
        threads = ThreadPoolExecutor(REQUESTS_AT_ONCE if self._files().async_impl else 1)
        with threads, track("list", len(names), unit) as advance:
            for start in range(0, len(names), step := 64 * REQUESTS_AT_ONCE):
                for answer in threads.map(ask, names[start : start + step]):
                    yield answer
                    advance(1)
        self._files().invalidate_cache()  # Or each later look-up would scan these lists.

    def _list(self, folder: str, *, needed: bool = True) -> list[Entry]:
        try:
            found = self._files().ls(self.path(folder), detail=True)
        except (FileNotFoundError, PermissionError):
            if needed:
                raise
            return []
        if any(info["type"] == "directory" and info["name"].endswith("/") for info in found):
            # A key with two slashes in a row, which `ls` cannot follow.
            found = self._files().find(self.path(folder), detail=True).values()
        root = self._files()._strip_protocol(self.root)
        entries = (_as_entry(info["name"].removeprefix(root).lstrip("/"), info) for info in found)
        return [entry for entry in entries if len(entry.name.rstrip("/")) > len(folder)]

    def _entry(self, name: str) -> Entry:
        try:
            return _as_entry(name, self._files().info(self.path(name)))
        except FileNotFoundError:
            return Entry(name, MISSING, 0)

    def _files(self) -> Any:
        import fsspec

        options = {}
        if self.root.startswith("s3://"):
            extras.require("s3")
            own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = {"max_pool_connections": REQUESTS_AT_ONCE} | own
        try:
            return fsspec.url_to_fs(self.root, **options)[0]
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {self.root}: {error}") from error


def _as_entry(name: str, info: dict[str, Any]) -> Entry:
    if info["type"] == "directory":
        return Entry(name.rstrip("/"), MISSING, 0, is_folder=True)
    marks = ("ETag", "etag", "generation", "LastModified", "mtime", "created", "blob_id")
    mark = next((str(info[key]) for key in marks if info.get(key)), "")
    return Entry(
        name, MISSING if info["size"] is None else info["size"], stamp_of(info["size"], mark)
    )
