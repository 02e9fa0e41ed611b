"""Several embedded datasets as one, in an order that depends only on their content."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from curation.algorithms.identity_index import IdentityIndex
from curation.arrays import Ints
from curation.datasets.loaded import LoadedDataset
from curation.files.hashing import content_hash, fingerprint
from curation.pipeline.rulings import Rulings
from curation.store.vectors import Vectors


@dataclass(frozen=True)
class Pool:
    """Images identity by identity. Every tie in the steps is broken by this order."""

    datasets: Sequence[LoadedDataset]
    order: Ints
    """Each image's row among the datasets' items, laid end to end."""
    identities: pl.DataFrame
    """`source`, `identity`, its `dataset` by number, and its place when `listed` by name."""
    index: IdentityIndex
    vectors: Vectors
    rulings: Rulings
    regrouped_from: tuple["Pool", Ints] | None = None

    @property
    def as_listed(self) -> "Pool":
        """The pool without rulings. What is computed on it outlasts a change of decisions."""
        return self.regrouped_from[0] if self.regrouped_from else self

    @cached_property
    def origin(self) -> Ints:
        """Each image's row in `as_listed`."""
        return self.regrouped_from[1] if self.regrouped_from else np.arange(len(self.order))

    def gather(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Join one array for each dataset, and put it in the pool's order."""
        return np.concatenate(columns)[self.order]

    def column(self, name: str, rows: Ints | slice = slice(None)) -> pl.Series:
        """A text column of the datasets' items."""
        return pl.concat(each.items[name] for each in self.datasets).gather(self.order[rows])

    def names(self, rows: Ints) -> pl.DataFrame:
        """The `source`, `identity` and `key` of some images."""
        identities = self.identities.select("source", "identity")[self.index.owner[rows]]
        return identities.with_columns(self.column("key", rows))

    @cached_property
    def dataset_of(self) -> Ints:
        """Each identity's dataset."""
        return self.identities["dataset"].to_numpy().astype(np.int64)

    @property
    def closeness(self) -> float:
        """How near its threshold a score must be for float32 to be needed to decide it."""
        return max((each.margin for each in self.datasets if each.originals), default=0)

    @cached_property
    def vector_hashes(self) -> np.ndarray:
        return self.gather([each.embeddings.vector_hashes for each in self.datasets])

    @cached_property
    def fingerprint(self) -> str:
        """Names the vectors and their grouping, for results that depend on nothing else."""
        arrays = self.vector_hashes, self.index.starts
        return fingerprint([content_hash(array.data) for array in arrays])


def make_pool(datasets: Sequence[LoadedDataset], *, with_failures: bool) -> Pool:
    """Order identities and their images by content hash, so that names decide only exact ties."""
    images = pl.concat(
        each.items.select(
            dataset=pl.lit(number, pl.Int32),
            # In a reference without identities, each image is a person.
            identity=pl.coalesce("identity", "key"),
            key="key",
            hash=pl.col("content_hash").fill_null("~"),
            failed=pl.Series(each.embeddings.failures >= 0),
        )
        for number, each in enumerate(datasets)
    )
    identities = (
        images.with_row_index("row")
        .filter(~pl.col("failed") | with_failures)
        .group_by("dataset", "identity")
        .agg(pl.col("hash").min(), pl.col("row").sort_by("hash", "key"))
        .sort("dataset", "identity")
        .with_row_index("listed")
        .sort("hash", "listed")
    )
    order = identities["row"].explode().drop_nulls().to_numpy().astype(np.int64)
    names = pl.Series([each.name for each in datasets]).gather(identities["dataset"])
    vectors = [each.embeddings.vectors for each in datasets]
    return Pool(
        datasets,
        order,
        identities.select("identity", "dataset", "listed", source=names),
        IdentityIndex.of_sizes(identities["row"].list.len().to_numpy()),
        Vectors.joined(vectors, vectors[0].width).select(order),
        Rulings.blank(len(order), identities.height),
    )
