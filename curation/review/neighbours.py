"""Which identities are nearest to each other, from the stored embeddings."""

import numpy as np
import polars as pl

from curation.algorithms.measures import nearest_other, some
from curation.algorithms.search.gallery import Gallery
from curation.arrays import Ints
from curation.review.snapshot import Snapshot
from curation.runs.privacy import IDENTITY
from curation.runs.reasons import CLEAN

SAMPLE = 2000


class Neighbours:
    def __init__(self, snapshot: Snapshot) -> None:
        members = snapshot.images.filter("member").select(*IDENTITY, "key", "content_hash")
        names, centres = snapshot.loading.result().library.centres(members)
        stored = np.asarray(centres.any(axis=1))
        self.centres = centres if stored.all() else centres[stored]
        self.identities = names.filter(stored).join(
            snapshot.identities, on=IDENTITY, maintain_order="left"
        )

    def of(self, identity: int, count: int) -> pl.DataFrame:
        """The identities nearest to a handle's, with their `similarity` to it."""
        if (row := self.identities["id"].index_of(identity)) is None:
            return self.identities.clear().with_columns(similarity=0.0)
        scored = self.identities.with_columns(similarity=self.centres @ self.centres[row])
        others = scored.filter(pl.col("id") != identity).top_k(count, by="similarity")
        return others.sort("similarity", descending=True)

    def closest_pairs(self, count: int) -> pl.DataFrame:
        """About so many separated identities that come nearest to another, with that other."""
        kept = np.flatnonzero(self.identities["status"].is_in(CLEAN).to_numpy())
        centres, every = self.centres[kept], np.arange(len(kept))
        rows = some(every, SAMPLE)
        others, scores = nearest_other(centres[rows], rows, centres, every)
        if len(rows) < len(kept):
            # The sample says how near the closest are, and a high floor makes the search quick.
            floor = float(np.quantile(scores, 1 - min(2 * count / len(kept), 1)))
            links = np.hstack([np.empty((2, 0), int), *Gallery(centres).links(floor)])
            rows, others = np.hstack([links, links[::-1]])
            scores = np.einsum("nd,nd->n", centres[rows], centres[others])
        found = others >= 0
        pairs = self._named(kept[rows[found]], "").hstack(
            self._named(kept[others[found]], "matched_")
        )
        return pairs.with_columns(score=scores[found]).sort("score").unique(IDENTITY, keep="last")

    def _named(self, rows: Ints, prefix: str) -> pl.DataFrame:
        return self.identities.select(pl.col(IDENTITY).name.prefix(prefix))[rows]
