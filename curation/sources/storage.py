"""Files on a local disk or behind an fsspec URL: finding, describing and opening them."""

import errno
import glob
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import xxhash

from curation import extras
from curation.errors import InputError
from curation.files.guard import Footprint
from curation.sources.kinds import is_litter, is_output, suffix_kind
from curation.sources.listing import MAX_IMAGE_BYTES

MISSING = -1
"""The size of what is not a readable file, such as a broken link."""
_FILES_OWN_FAULT = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.ELOOP)


class Entry(NamedTuple):
    name: str
    size: int
    stamp: int


@dataclass(frozen=True)
class Disk:
    """The files under a local folder. Names are relative to `root`, or absolute."""

    root: str

    def path(self, name: str) -> str:
        return name if name.startswith("/") else f"{self.root.rstrip('/')}/{name}"

    def open(self, name: str) -> BinaryIO:
        return open(self.path(name), "rb")  # noqa: PTH123 (a Path costs as much as the read)

    def read_files(self, names: Sequence[str]) -> list[bytes | None]:
        """Whole files. A failing disk raises, so that it is never taken for bad images."""
        found: list[bytes | None] = []
        for name in names:
            try:
                with self.open(name) as file:
                    fits = os.fstat(file.fileno()).st_size <= MAX_IMAGE_BYTES
                    found.append(file.read() if fits else None)
            except OSError as error:
                if error.errno not in _FILES_OWN_FAULT:
                    raise
                found.append(None)
        return found

    def describe(self, names: Iterable[str]) -> list[Entry]:
        return [self._entry(name) for name in names]

    def is_folder(self, name: str) -> bool:
        return Path(self.path(name)).is_dir()

    def exists(self) -> bool:
        return os.path.lexists(self.root)

    def match(self, pattern: str) -> list[str]:
        return glob.glob(pattern, root_dir=self.root, recursive=True)  # noqa: PTH207

    def footprint(self, path: str, names: Iterable[str]) -> Footprint:
        """Where some of its files and folders really are. `path` is what named them."""
        pattern = _absolute(path).removeprefix(self.root).lstrip("/")
        is_glob = pattern and not os.path.lexists(self.path(pattern))
        return Footprint.of(path, map(self.path, names), (self.root, pattern) if is_glob else None)

    def walk(self, name: str, links: list[str]) -> Iterator[Entry]:
        """The files under a folder, less litter, runs and exports. It adds its links to `links`."""
        top = Path(self.path(name)).resolve()
        pending = [(name, frozenset(_inode(above) for above in top.parents))]
        while pending:
            folder, above = pending.pop()
            inode = _inode(Path(self.path(folder)))
            if inode in above:  # A link back up the tree.
                continue
            with os.scandir(self.path(folder)) as scan:
                children = [child for child in scan if not is_litter(child.name)]
            if folder and is_output({child.name for child in children}):
                continue
            for child in children:
                inner = f"{folder}/{child.name}" if folder else child.name
                if child.is_symlink():
                    links.append(inner)
                if child.is_symlink() and not os.path.exists(child):  # noqa: PTH110
                    if suffix_kind(inner) not in ("image", "other"):
                        raise InputError(
                            f"The link {child.path} leads nowhere, so images may be missing. "
                            "Restore its target or remove it."
                        )
                    yield Entry(inner, MISSING, 0)
                elif child.is_dir():
                    pending.append((inner, above | {inode}))
                else:
                    yield self._entry(inner)

    def _entry(self, name: str) -> Entry:
        try:
            found = os.stat(self.path(name))  # noqa: PTH116
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno in (errno.EIO, errno.ESTALE):
                raise
            return Entry(name, MISSING, 0)
        # ctime too, because copying tools restore mtime.
        stamp = _stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        return Entry(name, found.st_size if stat.S_ISREG(found.st_mode) else MISSING, stamp)


@dataclass(frozen=True)
class Remote(Disk):
    """The files under an fsspec URL. Credentials come from that file system's own settings."""

    def open(self, name: str) -> BinaryIO:
        # The default read-ahead of 50 MB would make a scattered sample fetch whole archives.
        return self._files().open(self.path(name), "rb", block_size=2 << 20)

    def read_files(self, names: Sequence[str]) -> list[bytes | None]:
        # Unlike `cat`, `cat_ranges` takes no name for a glob, and it fetches side by side too.
        paths = [self.path(name) for name in names]
        whole = [None] * len(paths)
        found = self._files().cat_ranges(paths, whole, whole, on_error="return")
        for data in found:
            if isinstance(data, Exception) and not isinstance(data, FileNotFoundError):
                raise OSError(str(data)) from data
        return [None if isinstance(data, Exception) else data for data in found]

    def is_folder(self, name: str) -> bool:
        return self._files().isdir(self.path(name))

    def exists(self) -> bool:
        self._files().invalidate_cache()  # Or a changed source would keep its old stamps.
        return self._files().exists(self.root)

    def match(self, pattern: str) -> list[str]:
        return [self._relative(path) for path in self._files().glob(self.path(pattern))]

    def footprint(self, path: str, names: Iterable[str]) -> Footprint:
        return Footprint(path)

    def walk(self, name: str, links: list[str]) -> Iterator[Entry]:
        found = self._files().find(self.path(name), detail=True)
        files = {self._relative(path): info for path, info in found.items()}
        for inner in without_litter(files):
            yield _remote_entry(inner, files[inner])

    def _entry(self, name: str) -> Entry:
        try:
            return _remote_entry(name, self._files().info(self.path(name)))
        except FileNotFoundError:
            return Entry(name, MISSING, 0)

    def _relative(self, path: str) -> str:
        return path.removeprefix(self._files()._strip_protocol(self.root)).lstrip("/")

    def _files(self) -> Any:
        import fsspec

        if self.root.startswith("s3://"):
            extras.require("s3")
        try:
            return fsspec.url_to_fs(self.root)[0]
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {self.root}: {error}") from error


def locate(path: str) -> tuple[Disk, list[str]]:
    """The root that keys are relative to, and the files and folders that `path` names in it."""
    path = path.removeprefix("file://")
    if not path.strip():
        raise InputError("A dataset's path is empty. Give a folder, a file, a glob or a URL.")
    place = Remote if "://" in path else Disk
    path = path.rstrip("/") if place is Remote else _absolute(path)
    if place(path).exists():  # Checked first, since real names hold brackets too.
        if place(path).is_folder(""):
            return place(path), [""]
        root, _, name = path.rpartition("/")
        return place(root or "/"), [name]
    cuts = [slash.start() for slash in re.finditer(r"(?<![:/])/", path)]
    if re.search(r"[*?\[]", path):
        wild = re.search(r"[*?]|$", path)
        for cut in reversed(cuts):
            disk = place(path[:cut] or "/")
            if wild and cut < wild.start() and disk.exists():
                if names := sorted(without_litter(disk.match(path[cut + 1 :]))):
                    return disk, names
                break
        raise InputError(f"Nothing matches {path}. Check the pattern.")
    raise InputError(f"{path} does not exist. Check the path.")


def without_litter(names: Collection[str]) -> list[str]:
    """For flat lists of paths, what `Disk.walk` does folder by folder."""
    beside: dict[str, set[str]] = {}
    for name in names:
        if name.endswith((".json", ".parquet")):
            folder, _, base = name.rpartition("/")
            beside.setdefault(folder, set()).add(base)
    outputs = tuple(f"{folder}/" for folder in beside if folder and is_output(beside[folder]))
    kept = [name for name in names if not is_litter(name) and not name.endswith("/")]
    return [name for name in kept if not name.startswith(outputs)] or kept


def _absolute(path: str) -> str:
    return str(Path(path.removeprefix("file://")).expanduser().absolute())


def _remote_entry(name: str, info: dict[str, Any]) -> Entry:
    marks = ("ETag", "etag", "generation", "LastModified", "mtime", "created", "blob_id")
    mark = next((str(info[key]) for key in marks if info.get(key)), "")
    return Entry(name, info["size"], _stamp(info["size"], mark))


def _inode(folder: Path) -> tuple[int, int]:
    found = folder.stat()
    return found.st_dev, found.st_ino


def _stamp(*facts: object) -> int:
    return xxhash.xxh3_64_intdigest(repr(facts).encode())
