"""Several embedded datasets as one, in an order that depends only on their content."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.strays import find_strays, people_of
from curation.arrays import Ints, Mask
from curation.datasets.embedding import Embedded
from curation.files.hashing import content_hash, fingerprint
from curation.store.vectors import Vectors


@dataclass(frozen=True)
class Pool:
    """Images identity by identity. Every tie in the steps is broken by this order."""

    parts: Sequence[Embedded]
    order: Ints
    """Each image's row among the parts' items, laid end to end."""
    identities: pl.DataFrame
    """`source`, `identity`, the `part` that it is from, and its place when `listed` by name."""
    groups: IdentityIndex
    vectors: Vectors

    def gather(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Join one array for each part, and put it in the pool's order."""
        return np.concatenate(columns)[self.order] if columns else np.empty(0)

    def column(self, name: str, rows: Ints | slice = slice(None)) -> pl.Series:
        """A text column of the parts' items."""
        columns = [part.input.items[name] for part in self.parts]
        return pl.concat([pl.Series(name, dtype=pl.String), *columns]).gather(self.order[rows])

    def items(self, part: int, rows: Ints) -> pl.DataFrame:
        """Some images of one part, as its reader takes them."""
        before = sum(each.input.items.height for each in self.parts[:part])
        return self.parts[part].input.items[self.order[rows] - before]

    @cached_property
    def part_of(self) -> Ints:
        """Each identity's part."""
        return self.identities["part"].to_numpy().astype(np.int64)

    @cached_property
    def vector_hashes(self) -> np.ndarray:
        return self.gather([part.stored.vector_hashes for part in self.parts])

    @cached_property
    def strays(self) -> Mask:
        """Of references: the images that are unlike the rest of their identity."""
        return find_strays(self.vectors, self.groups)

    @cached_property
    def people(self) -> tuple[Ints, IdentityIndex]:
        return people_of(self.groups, self.strays)

    @cached_property
    def fingerprint(self) -> str:
        """Names the vectors and their grouping, for results that depend on nothing else."""
        arrays = self.vector_hashes, self.groups.starts
        return fingerprint([content_hash(array.data) for array in arrays])


def make_pool(parts: Sequence[Embedded], width: int, *, with_failures: bool) -> Pool:
    """Order identities and their images by content hash, so that names decide only exact ties."""
    empty = {"part": pl.Int32, "identity": pl.String, "key": pl.String, "hash": pl.String}
    frames = [pl.DataFrame(schema=empty | {"failed": pl.Boolean})]
    for index, part in enumerate(parts):
        frames.append(
            part.input.items.select(
                part=pl.lit(index, pl.Int32),
                # In a reference without identities, each image is a person.
                identity=pl.coalesce("identity", "key"),
                key="key",
                hash=pl.col("content_hash").fill_null("~"),
                failed=pl.Series(part.stored.failures >= 0),
            )
        )
    images = pl.concat(frames).with_row_index("row").filter(~pl.col("failed") | with_failures)
    names = pl.Series([part.input.dataset.name for part in parts], dtype=pl.String)
    identities = (
        images.group_by("part", "identity")
        .agg(pl.col("hash").min(), pl.col("row").sort_by("hash", "key"))
        .sort("part", "identity")
        .with_row_index("listed")
        .sort("hash", "listed")
    )
    order = identities["row"].explode().drop_nulls().to_numpy().astype(np.int64)
    return Pool(
        parts,
        order,
        identities.select("identity", "part", "listed", source=names.gather(identities["part"])),
        IdentityIndex.of_sizes(identities["row"].list.len().to_numpy()),
        Vectors.joined([part.stored.vectors for part in parts], width).select(order),
    )
