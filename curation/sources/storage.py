"""Files on a local disk: finding, describing and opening them."""

import errno
import glob
import io
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import xxhash

from curation.errors import InputError
from curation.files.guard import Footprint
from curation.sources.concatenated import Concatenated
from curation.sources.kinds import is_litter, is_output, suffix_kind
from curation.sources.listing import MAX_IMAGE_BYTES

MISSING = -1
"""The size of what is not there, or is not a file."""
DANGLING = -2
"""The size of a link that leads nowhere, or out of its archive."""
_FILES_OWN_FAULT = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.ELOOP)


class Entry(NamedTuple):
    name: str
    size: int
    stamp: int
    is_folder: bool = False


@dataclass(frozen=True)
class Disk:
    """The files under a local folder. Names are relative to `root`, or absolute."""

    root: str
    joined: tuple[tuple[Entry, ...], ...] = ()
    """Files that were cut into pieces. The name of the first piece opens the whole."""

    def path(self, name: str) -> str:
        return name if name.startswith("/") else f"{self.root.rstrip('/')}/{name}"

    def open(self, name: str) -> BinaryIO:
        for pieces in self.joined:
            if pieces[0].name == name:
                parts = [(partial(self._open, piece.name), piece.size) for piece in pieces]
                return io.BufferedReader(Concatenated(parts))
        return self._open(name)

    def _open(self, name: str) -> BinaryIO:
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
        pattern = absolute(path).removeprefix(self.root).lstrip("/")
        is_glob = pattern and not os.path.lexists(self.path(pattern))
        return Footprint.of(path, map(self.path, names), (self.root, pattern) if is_glob else None)

    def walk(self, folders: Iterable[str], links: list[str]) -> Iterator[Entry]:
        """The files under folders, less litter, runs and exports. It adds the links to `links`."""
        pending = [
            (name, frozenset(map(_inode, Path(self.path(name)).resolve().parents)))
            for name in folders
        ]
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
                    if suffix_kind(inner) not in ("image", "npy", "npz", "other"):
                        raise InputError(
                            f"The link {child.path} leads nowhere, so images may be missing. "
                            "Restore its target or remove it."
                        )
                    yield Entry(inner, DANGLING, 0)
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
            return Entry(name, DANGLING if os.path.islink(self.path(name)) else MISSING, 0)  # noqa: PTH114
        # ctime too, because copying tools restore mtime.
        stamp = stamp_of(found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        size = found.st_size if stat.S_ISREG(found.st_mode) else MISSING
        return Entry(name, size, stamp, stat.S_ISDIR(found.st_mode))


def absolute(path: str) -> str:
    return str(Path(path.removeprefix("file://")).expanduser().absolute())


def _inode(folder: Path) -> tuple[int, int]:
    found = folder.stat()
    return found.st_dev, found.st_ino


def stamp_of(*facts: object) -> int:
    return xxhash.xxh3_64_intdigest(repr(facts).encode())
