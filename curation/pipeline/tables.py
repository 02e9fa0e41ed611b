"""From verdicts to the rows of a run's Parquet files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from curation.algorithms.allocation.shortfall import shortfall
from curation.arrays import Floats, Ints
from curation.images import quality
from curation.pipeline.overlap import OverlapCheck
from curation.pipeline.pool import Pool
from curation.pipeline.settle import Selection
from curation.pipeline.stages import State
from curation.runs.schema import STATUS
from curation.runs.verdicts import NEAR_IDENTITY, NEAR_REFERENCE, Reason, Verdicts

_NAMES = pl.Series([reason.name.lower() for reason in Reason] + list(quality.REASONS))
_STATUSES = pl.Series([STATUS[reason] for reason in Reason])
_ROWS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Tables:
    state: State
    selection: Selection
    references: Pool
    screens: Sequence[OverlapCheck]

    @cached_property
    def identities(self) -> pl.DataFrame:
        """In the order of their names, and so of their labels."""
        pool, verdicts = self.state.pool, self._identity_verdicts
        table = pool.identities.hstack(self.state.labels).hstack(self._columns(verdicts))
        selected = pl.col("status") == "selected"
        return (
            table.with_columns(
                images=pool.groups.sizes,
                clean_images=pool.groups.count(self.selection.images.open),
                selected_images=pool.groups.count(self._image_verdicts.reason == Reason.SELECTED),
                reference_similarity=self._reference_similarity(),
            )
            .sort("listed")
            .with_columns(label=pl.when(selected).then(selected.cum_sum().cast(pl.Int32) - 1))
        )

    def images(self) -> Iterator[pl.DataFrame]:
        """In parts, since ten million rows of text are large."""
        for rows in np.array_split(self._order, len(self._order) // _ROWS_AT_ONCE + 1):
            verdicts = Verdicts(*(column[rows] for column in vars(self._image_verdicts).values()))
            nearest = self.screens[0].nearest_centres().score[rows] if self.screens else None
            yield (
                self._named(rows)
                .hstack(self._columns(verdicts))
                .with_columns(
                    copy_checked=self.selection.copy_checked[rows],
                    identity_similarity=self.state.identity_similarity[rows],
                    reference_similarity=nearest,
                )
            )

    def manifest(self) -> pl.DataFrame:
        pool = self.state.pool
        rows = self._order[self._image_verdicts.reason[self._order] == Reason.SELECTED]
        listed = pool.identities["listed"].to_numpy()[pool.groups.owner[rows]]
        manifest = self._named(rows).with_columns(
            *self.identities.select("label", "ethnicity")[listed],
            centre_similarity=self._centre_similarity(rows),
            repeat=False,
        )
        if not (copies := self.state.settings.repeat_central):
            return manifest
        central = pl.col("centre_similarity").rank("ordinal", descending=True).over("label") == 1
        repeats = manifest.filter(central).with_columns(repeat=True)
        return pl.concat([manifest, *[repeats] * copies]).sort("label", "key", "repeat")

    @cached_property
    def shortfall(self) -> pl.DataFrame:
        """A row for each balanced group."""
        state, reason = self.state, self._identity_verdicts.reason
        standing = np.isin(reason, (Reason.SELECTED, Reason.NO_ROOM))
        return shortfall(
            state.pool.groups.count(self.selection.images.open) * standing,
            state.pool.groups.count(self._image_verdicts.reason == Reason.SELECTED),
            state.group,
            state.rules,
            unseen=~standing & state.labels["ethnicity_origin"].is_null().to_numpy(),
        )

    def _reference_similarity(self) -> Floats | None:
        if not self.screens:
            return None
        verdicts, now = (
            self._identity_verdicts,
            self.screens[0].nearest(self.selection.roster.centres),
        )
        # A leaked identity may have no clean image left, and so no centre.
        return np.where(verdicts.reason == Reason.CENTRE_NEAR_REFERENCE, verdicts.score, now.score)

    def _centre_similarity(self, rows: Ints) -> Floats:
        pool = self.state.pool
        return pool.groups.centre_similarity(pool.vectors, rows, self.selection.roster.centres)

    def _named(self, rows: Ints) -> pl.DataFrame:
        pool = self.state.pool
        return pool.identities.select("source", "identity")[pool.groups.owner[rows]].with_columns(
            pool.column("key", rows), pool.column("content_hash", rows)
        )

    @cached_property
    def _order(self) -> Ints:
        pool = self.state.pool
        listed = pool.identities["listed"].gather(pool.groups.owner)
        order = pl.DataFrame([listed, pool.column("key")]).select(pl.arg_sort_by("listed", "key"))
        return order.to_series().to_numpy().astype(np.int64)

    @cached_property
    def _identity_verdicts(self) -> Verdicts:
        verdicts = self.selection.identities.copy()
        verdicts.give(self.state.pool.groups.count(self.selection.chosen) > 0, Reason.SELECTED)
        verdicts.give(self.selection.held_out, Reason.HELD_OUT)
        return verdicts

    @cached_property
    def _image_verdicts(self) -> Verdicts:
        """A clean image shares its identity's fate, unless there was no room for it."""
        verdicts, identities = self.selection.images.copy(), self._identity_verdicts
        owner = self.state.pool.groups.owner
        spare = ~self.selection.chosen & (identities.reason == Reason.SELECTED)[owner]
        rows = np.flatnonzero(verdicts.open & ~spare)
        verdicts.give(rows, *(column[owner[rows]] for column in vars(identities).values()))
        return verdicts

    def _columns(self, verdicts: Verdicts) -> pl.DataFrame:
        low_quality = verdicts.reason == Reason.LOW_QUALITY
        reason = np.where(low_quality, len(Reason) + verdicts.match, verdicts.reason)
        matched = pl.concat(self._matches(verdicts), how="diagonal")
        table = pl.DataFrame(
            {
                "status": _STATUSES.gather(verdicts.reason),
                "reason": _NAMES.gather(reason),
                "score": verdicts.score,
                "threshold": verdicts.threshold,
                "row": np.arange(len(reason)),
            }
        )
        return table.join(matched, on="row", how="left", maintain_order="left").drop("row")

    def _matches(self, verdicts: Verdicts) -> Iterator[pl.DataFrame]:
        sources, references = self.state.pool, self.references
        for pool, is_image, reasons in (
            (sources, True, [Reason.SAME_IMAGE]),
            (sources, False, NEAR_IDENTITY),
            (references, True, [Reason.COPY_OF_REFERENCE, *NEAR_REFERENCE]),
        ):
            rows = np.flatnonzero(np.isin(verdicts.reason, reasons))
            match = verdicts.match[rows]
            identities = pool.identities[pool.groups.owner[match] if is_image else match]
            columns = {
                "row": rows,
                "matched_source": identities["source"],
                "matched_identity": identities["identity"],
            }
            if is_image:
                whole = np.isin(verdicts.reason[rows], NEAR_REFERENCE)
                whole[whole] = ~references.strays[match[whole]]
                keys = pool.column("key", match).scatter(np.flatnonzero(whole), None)
                columns["matched_key"] = keys
            yield pl.DataFrame(columns)
