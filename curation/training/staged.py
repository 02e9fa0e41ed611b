"""Training crops gathered once into a local file.

Shuffled reads then cost a JPEG decode at most, whether the sources were compressed archives,
remote, or large photos that need detection.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from curation.arrays import FACE_SIZE, Floats, Ints, Pixels
from curation.errors import CurationError
from curation.files.atomic import replacing
from curation.files.hashing import content_hash
from curation.images.decode import decode

SHAPE = (FACE_SIZE, FACE_SIZE, 3)
RAW_SIZE = FACE_SIZE * FACE_SIZE * 3
ENTRY = np.dtype(
    [("label", "i8"), ("hash", "S32"), ("start", "i8"), ("size", "i8"), ("landmarks", "f4", (5, 2))]
)


class Crop(NamedTuple):
    label: int
    pixels: Pixels
    original: bytes | None
    """A file that decodes to exactly these pixels, if there is one."""
    landmarks: Floats

    def stored(self) -> bytes:
        """A small JPEG as it is. Otherwise bare pixels, which cost nothing to decode."""
        data = self.original or b""
        return data if data[:2] == b"\xff\xd8" and len(data) < RAW_SIZE else self.pixels.tobytes()


@dataclass(frozen=True)
class StagedFaces:
    path: Path
    starts: Ints
    sizes: Ints
    labels: Ints
    landmarks: Floats

    @classmethod
    def open(cls, path: Path) -> Self | None:
        """None unless `write` finished."""
        if not (path.exists() and _index(path).exists()):
            return None
        entries = np.load(_index(path))
        # By content, so that the order of storage changes nothing.
        entries = entries[np.lexsort((entries["hash"], entries["label"]))]
        # Classes whose every image failed leave no gap.
        labels = np.unique(entries["label"], return_inverse=True)[1]
        return cls(path, entries["start"], entries["size"], labels, entries["landmarks"])

    def read(self, rows: Ints) -> Pixels:
        pixels = np.empty((len(rows), *SHAPE), np.uint8)
        with self.path.open("rb", buffering=0) as file:
            for face, start, size in zip(pixels, self.starts[rows], self.sizes[rows], strict=True):
                file.seek(start)
                data = file.read(size)
                if len(data) == RAW_SIZE:
                    face[:] = np.frombuffer(data, np.uint8).reshape(SHAPE)
                elif decoded := decode(data):
                    face[:] = decoded.pixels
                else:
                    raise CurationError(f"{self.path} is damaged. Delete it and train again.")
        return pixels


def write(path: Path, crops: Iterable[Crop]) -> None:
    """Only the owner can read the file, which may hold real people."""
    with replacing(path) as scratch, scratch.open("wb") as file:

        def append(crop: Crop) -> tuple[object, ...]:
            data, start = crop.stored(), file.tell()
            return crop.label, content_hash(data), start, file.write(data), crop.landmarks

        entries = np.fromiter(map(append, crops), ENTRY)
    with replacing(_index(path)) as scratch:
        np.save(scratch, entries)


def _index(path: Path) -> Path:
    return path.with_suffix(".npy")
