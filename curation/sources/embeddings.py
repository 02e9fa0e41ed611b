"""What every container of embeddings is opened as."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import polars as pl

from curation.arrays import Floats, unit
from curation.errors import InputError
from curation.files.guard import Footprint
from curation.sources.listing import as_reference, tidy_labels

MAX_WIDTH = 16_384
BATCH_VALUES = 1 << 20
COLUMNS = ("identity", "key", "ethnicity", "gender", "content_hash")


class TablePart(Protocol):
    @property
    def where(self) -> str:
        """What messages call it."""

    def items(self) -> pl.DataFrame:
        """`key`, and any others of COLUMNS, as strings."""

    def batches(self) -> Iterator[Floats]: ...


@dataclass(frozen=True)
class EmbeddingTable:
    """One table, in one file or in parts.

    Attributes:
        stamp: Changes whenever the files may have.
        metadata: What `write_table` was given, over all parts. Empty for other tools' tables.
    """

    kind: ClassVar[str] = "embeddings"
    parts: tuple[TablePart, ...]
    reference: bool
    stamp: str
    width: int
    rows: int
    metadata: dict[str, Any] = field(default_factory=dict)
    footprint: Footprint = field(default_factory=Footprint)

    def items(self) -> pl.DataFrame:
        """Each row's `identity`, `key`, `ethnicity`, `gender` and `content_hash`."""
        items = pl.concat(map(self._items_of, self.parts), how="diagonal")
        if items["key"].n_unique() < items.height:
            row = (~items["key"].is_first_distinct()).arg_true()[0]
            which = "an earlier key" if self.reference else f"the key '{items['key'][row]}'"
            where = self.parts[0].where if len(self.parts) == 1 else self.footprint.name
            raise InputError(
                f"{where}: row {row} repeats {which}. Remove the repeated rows, or give each "
                "image a key of its own, such as its path."
            )
        return as_reference(items) if self.reference else tidy_labels(items)

    def batches(self) -> Iterator[Floats]:
        """The embeddings as unit rows, in the order of `items`, a few megabytes at a time."""
        for part in self.parts:
            yield from part.batches()

    def _items_of(self, part: TablePart) -> pl.DataFrame:
        given = part.items()
        absent = {name: pl.lit(None, pl.String) for name in COLUMNS if name not in given}
        items = given.with_columns(**absent).select(*COLUMNS, pl.exclude(COLUMNS))
        for name in ("key",) if self.reference else ("identity", "key"):
            for row in items[name].is_null().arg_true().head(1):
                raise InputError(
                    f"{part.where}: row {row} has no {name}. Fill it in or remove the row."
                )
        return items


def check_width(width: int, where: str) -> int:
    if not 0 < width <= MAX_WIDTH:
        raise InputError(
            f"{where}: row 0 has an embedding of {width} values, outside 1 to {MAX_WIDTH:,}. "
            "Remove the row or embed its image again."
        )
    return width


def refuse_rows(bad: Any, where: str, first: int, cause: str) -> None:
    """`bad` is a mask over the rows from `first` on."""
    if bad.any():
        raise InputError(
            f"{where}: row {first + int(bad.argmax())} has {cause}. "
            "Remove the row or embed its image again."
        )


def unit_rows(values: np.ndarray, where: str, first: int) -> Floats:
    with np.errstate(all="ignore"):
        single = values.astype(np.float32, copy=False)
        squares = np.einsum("nd,nd->n", single, single)
    if ((squares > 1e-20) & (squares < 1e20)).all():
        return unit(single)
    broken = ~np.isfinite(values).all(axis=1)
    refuse_rows(broken, where, first, "NaN, null or infinity in its embedding")
    largest = np.abs(values).max(axis=1, keepdims=True).astype(np.float64)
    refuse_rows(largest == 0, where, first, "an embedding of zeros")
    # A power of two rescales exactly, so the other rows come out as they would in any batch.
    return unit(np.ldexp(values.astype(np.float64), -np.frexp(largest)[1]).astype(np.float32))
