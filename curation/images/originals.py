"""A dataset's files, read again and held to the content that was seen first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from curation.errors import CurationError, InputError
from curation.files.hashing import content_hash
from curation.images.prepare import Preparation
from curation.sources.handover import hand_over
from curation.sources.listing import Located, Reader, fields


def changed_during_run(name: str, how: str) -> CurationError:
    return CurationError(
        f"{name} changed during the run: {how}. Run the command again once it stops changing: "
        "what was embedded so far is kept."
    )


def changed_since_run(name: str, how: str) -> CurationError:
    return InputError(
        f"{name} changed since the run: {how}. Restore it, or run the curation again."
    )


@dataclass(frozen=True)
class Originals:
    """Small and picklable, for workers."""

    name: str
    reader: Reader
    preparation: Preparation
    changed: Callable[[str, str], CurationError] = changed_during_run

    def dealt(self, rows: pl.DataFrame, size: int) -> tuple[Self, Iterator[pl.DataFrame]]:
        """Slices of the rows for workers, and what reads those."""
        reader, slices = hand_over(self.reader, rows, size)
        return replace(self, reader=reader), slices

    def read(self, rows: Located) -> list[bytes | None]:
        """The files of some of a listing's rows, which have the `content_hash` to expect."""
        files = self.reader.read(rows)
        for data, (key, expected) in zip(files, fields(rows, "key", "content_hash"), strict=True):
            if (None if data is None else content_hash(data)) != expected:
                raise self.changed(self.name, f"{key} is not the image it was")
        return files
