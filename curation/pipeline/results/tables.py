"""From verdicts to the rows of a run's Parquet files."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from curation.algorithms.allocation.shortfall import shortfall
from curation.algorithms.measures import portraits
from curation.arrays import Floats, Ints
from curation.config.attributes import STANDARD, origin_column
from curation.datasets.supplied_labels import varying_values
from curation.pipeline.context import Context
from curation.pipeline.limits import group_numbers, rules_of
from curation.pipeline.pool import Pool
from curation.pipeline.results.decided import identity_decisions, image_decisions
from curation.pipeline.results.extended import labels
from curation.pipeline.verdicts import Fates, Verdicts
from curation.runs.attributes import published_names
from curation.runs.reasons import Reason

_REASONS = pl.DataFrame(
    {"status": [each.status for each in Reason], "reason": [each.name.lower() for each in Reason]}
)
_ROWS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Tables:
    pool: Pool
    verdicts: Verdicts
    context: Context

    @cached_property
    def identities(self) -> pl.DataFrame:
        """In the order of their names."""
        index, verdicts = self.pool.index, self.verdicts
        others = published_names(self.context.settings, origins=True)
        return (
            self.pool.identities.hstack(verdicts.labels)
            .hstack(self._columns(verdicts.identities))
            .hstack(self.context.memo.cached(("portraits", self.pool.fingerprint), self._portraits))
            .with_columns(
                decision=identity_decisions(self.pool),
                images=index.sizes,
                clean_images=index.count(verdicts.images.clean),
                selected_images=index.count(verdicts.images.with_status("selected")),
                reference_similarity=self._reference_similarity(),
            )
            .with_columns(label=labels(self.pool, verdicts.identities.with_status("selected")))
            .sort("listed")
            .drop(pl.selectors.by_name(*others.values(), require_all=False))
            .rename(others)
        )

    def images(self) -> Iterator[pl.DataFrame]:
        """In parts, since ten million rows of text are large."""
        verdicts, checks = self.verdicts, self.context.checks
        for rows in np.array_split(self._order, len(self._order) // _ROWS_AT_ONCE + 1):
            fates = verdicts.images[rows]
            heirs = fates.undecided
            fates[heirs] = verdicts.identities[self.pool.index.owner[rows[heirs]]]
            yield (
                self._named(rows)
                .hstack(self._columns(fates))
                .hstack(image_decisions(self.pool, rows))
                .with_columns(
                    copy_checked=verdicts.copy_checked[rows],
                    identity_similarity=verdicts.identity_similarity[rows],
                    reference_similarity=checks[0].nearest_people().score[rows] if checks else None,
                )
            )

    def manifest(self) -> pl.DataFrame:
        pool = self.pool
        rows = self._order[self.verdicts.images.with_status("selected")[self._order]]
        listed = pool.identities["listed"].to_numpy()[pool.index.owner[rows]]
        others = published_names(self.context.settings)
        manifest = self._named(rows).with_columns(
            *self.identities.select("label", *STANDARD, *others.values())[listed],
            centre_similarity=pool.index.centre_similarity(
                pool.vectors, rows, self.verdicts.centres
            ),
            repeat=False,
        )
        for name in self.context.settings.attributes:
            if name not in STANDARD:
                own = varying_values(self.context.inputs.sources, self.context.supplied, name)
                own = own.rename(others, strict=False)
                manifest = manifest.update(own, on=["source", "key"])
        if not (copies := self.context.settings.repeat_central):
            return manifest.sort("label", maintain_order=True)
        central = pl.col("centre_similarity").rank("ordinal", descending=True).over("label") == 1
        repeats = manifest.filter(central).with_columns(repeat=True)
        return pl.concat([manifest, *[repeats] * copies]).sort("label", "key", "repeat")

    def shortfall(self) -> pl.DataFrame:
        """A row for each balanced group."""
        verdicts, settings, count = self.verdicts, self.context.settings, self.pool.index.count
        standing = verdicts.identities.with_status("selected", "over_budget")
        origins = pl.col(*map(origin_column, settings.attributes))
        unlabelled = verdicts.labels.select(pl.any_horizontal(origins.is_null()))
        return shortfall(
            count(verdicts.images.clean) * standing,
            count(verdicts.images.with_status("selected")),
            group_numbers(verdicts.labels, settings),
            rules_of(self.pool, verdicts.labels, settings),
            unseen=~standing & unlabelled.to_series().to_numpy(),
        )

    def _portraits(self) -> pl.DataFrame:
        pool, parts = self.pool, []
        for block in np.array_split(np.arange(len(pool.index)), len(pool.index) // 20_000 + 1):
            [each] = portraits(pool.vectors, pool.index, block, [pool.vectors.at >= 0])
            parts.append(pl.DataFrame({"consistency": each.consistency, "variety": each.variety}))
        return pl.concat(parts)

    def _reference_similarity(self) -> Floats | None:
        if not self.context.checks:
            return None
        fates, now = self.verdicts.identities, self.context.checks[0].nearest(self.verdicts.centres)
        # A leaked identity may have no clean image left, and so no centre.
        return np.where(fates.reason == Reason.CENTRE_NEAR_REFERENCE, fates.score, now.score)

    def _named(self, rows: Ints) -> pl.DataFrame:
        return self.pool.names(rows).with_columns(self.pool.column("content_hash", rows))

    @cached_property
    def _order(self) -> Ints:
        listed = self.pool.identities["listed"].gather(self.pool.index.owner)
        keys = pl.DataFrame([listed, self.pool.column("key")])
        return keys.select(pl.arg_sort_by("listed", "key")).to_series().to_numpy().astype(np.int64)

    def _columns(self, fates: Fates) -> pl.DataFrame:
        table = _REASONS[fates.reason].with_columns(
            score=fates.score,
            threshold=fates.threshold,
            overruled=_REASONS["reason"].extend_constant(None, 1).gather(fates.overruled),
            row=np.arange(len(fates.reason)),
        )
        matched = pl.concat(self._matches(fates), how="diagonal")
        matched = matched.select("row", pl.exclude("row").name.prefix("matched_"))
        return table.join(matched, on="row", how="left", maintain_order="left").drop("row")

    def _matches(self, fates: Fates) -> Iterator[pl.DataFrame]:
        pools = [
            ("sources", self.pool),
            *(("references", c.references) for c in self.context.checks[:1]),
        ]
        for against, pool in pools:
            matched = np.isin(fates.reason, [each for each in Reason if each.against == against])
            rows = np.flatnonzero(matched & (fates.matched_image >= 0))
            yield pool.names(fates.matched_image[rows]).with_columns(row=rows)
            rows = np.flatnonzero(matched & (fates.matched_image < 0))
            identities = pool.identities.select("source", "identity")[fates.matched_identity[rows]]
            yield identities.with_columns(row=rows)
