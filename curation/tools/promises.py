"""Promises 1 to 4, checked again by plain arithmetic that shares no search code with the steps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from curation.algorithms.identity_index import IdentityIndex
from curation.algorithms.strays import find_strays
from curation.arrays import Floats, Rows
from curation.config.settings import Settings
from curation.runs.reasons import CLEAN, STATUSES
from curation.store.vectors import Vectors
from curation.tools.brute_force import best_matches
from curation.tools.waived import Exceptions

ROUNDING = 2e-6
"""Float32 sums in another order differ by about this much."""
BLOCK = 4096
_IDENTITY = ["source", "identity"]
_IMAGE = [*_IDENTITY, "key"]

Problems = Iterator[str]


@dataclass(frozen=True)
class RunTables:
    manifest: pl.DataFrame
    images: pl.DataFrame
    identities: pl.DataFrame
    settings: Settings
    decisions: pl.DataFrame
    exceptions: Exceptions
    gpu: str | None = None
    """The torch device to multiply on."""


@dataclass(frozen=True)
class CurrentData:
    """Datasets as they are now: `source`, `identity`, `key`, `content_hash`, and `row` in
    `vectors`, which is null for an image without an embedding."""

    items: pl.DataFrame
    vectors: Vectors
    reduced: bool = False
    """Some could be embedded again more exactly."""

    def regrouped(self, images: pl.DataFrame) -> "CurrentData":
        """With the images that a run merged or moved under their new identities."""
        moved = images.select("source", "key", identity="moved_from", home="identity").drop_nulls()
        items = self.items.join(moved, on=_IMAGE, how="left", maintain_order="left")
        items = items.with_columns(identity=pl.coalesce("home", "identity"))
        return replace(self, items=items.drop("home"))

    def rows_of(self, images: pl.DataFrame) -> pl.DataFrame:
        return self.items.join(images, on=_IMAGE, how="semi").drop_nulls("row").sort(_IMAGE)

    def centres(self, rows: pl.DataFrame) -> tuple[list[str], Floats]:
        """Of the identities of some of `rows_of`, which are in the order of their identities."""
        owner = rows.select(pl.struct(_IDENTITY).rle_id()).to_series().to_numpy()
        names = rows.select(_IDENTITY).unique(maintain_order=True)
        sums = np.zeros((names.height, self.vectors.width), np.float32)
        for start in range(0, rows.height, BLOCK):
            here, firsts = np.unique(owner[start : start + BLOCK], return_index=True)
            block = self.vectors[rows["row"][start : start + BLOCK].to_numpy()]
            sums[here] += np.add.reduceat(block, firsts)
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
        return [f"{source}: {identity}" for source, identity in names.iter_rows()], sums


def budget(files: RunTables) -> Problems:
    manifest, settings = files.manifest, files.settings
    if manifest.height > settings.budget:
        yield f"The manifest has {manifest.height:,} images, over a budget of {settings.budget:,}."
    sizes = manifest.group_by(_IDENTITY).agg(size=pl.col("key").n_unique())
    yield from _any(sizes.filter(pl.col("size") < settings.min_images), "have too few images")
    cap = settings.max_images or settings.budget
    yield from _any(sizes.filter(pl.col("size") > cap), "have more than max-images")
    if sizes.height > (settings.max_identities or settings.budget):
        yield f"The manifest has {sizes.height:,} identities, which is over max-identities."
    if (
        manifest.height < settings.budget
        and settings.balance != "images"
        and not settings.source_caps
    ):
        spare = files.images.filter(status="over_budget")
        growable = sizes.filter(pl.col("size") < cap).join(spare, on=_IDENTITY, how="semi")
        yield from _any(growable, "have clean images left, though the budget is not full")


def accounted_for(files: RunTables, sources: CurrentData) -> Problems:
    manifest, images, identities = files.manifest, files.images, files.identities
    inputs, distinct = sources.items, files.manifest.filter(~pl.col("repeat"))
    selected = images.filter(status="selected")
    classes = manifest.select(*_IDENTITY, "label").unique()
    counted = (
        images.group_by(_IDENTITY)
        .agg(images=pl.len(), selected_images=(pl.col("status") == "selected").sum())
        .cast({"images": pl.Int32, "selected_images": pl.Int32})
    )
    miscounted = counted.join(identities, on=counted.columns, how="anti")
    misjudged = (pl.col("status") == "selected") != (pl.col("selected_images") > 0)
    has_vector, moved = inputs.drop_nulls("row"), images.drop_nulls("moved_from")
    emptied = moved.select("source", identity="moved_from")
    decided = files.decisions.filter(outcome="applied")
    for rows, problem in (
        (_not_in(inputs, images), "are in the sources but have no row in images.parquet"),
        (_not_in(images, inputs), "have a row in images.parquet but are not in the sources"),
        (_repeated(images, _IMAGE), "have more than one row in images.parquet"),
        (
            images.filter(~pl.col("status").is_in(list(STATUSES)).fill_null(False)),
            "have no valid status",
        ),
        (_not_in(selected, distinct), "are marked selected but are not in the manifest"),
        (_not_in(manifest, selected), "are in the manifest but are not marked selected"),
        (_repeated(distinct, _IMAGE), "are in the manifest twice"),
        (_not_in(manifest, has_vector, "content_hash"), "have changed or gone since the run"),
        (_repeated(identities, _IDENTITY), "have more than one row in identities.parquet"),
        (miscounted, "are missing or miscounted in identities.parquet"),
        (
            identities.join(
                pl.concat([counted.select(_IDENTITY), emptied]), on=_IDENTITY, how="anti"
            ),
            "have no images",
        ),
        (
            _undecided(moved.with_columns(identity="moved_from"), decided.drop_nulls("target")),
            "were moved without a decision",
        ),
        (
            _not_in(manifest, _undecided(manifest, decided.filter(action="drop"))),
            "are in the manifest though a decision drops them",
        ),
        (identities.filter(misjudged), "have the wrong status"),
        (_repeated(classes, _IDENTITY), "have two labels"),
    ):
        yield from _any(rows, problem)
    if classes["label"].sort().to_list() != list(range(classes.height)):
        yield "The labels are not 0 to C-1, one for each identity."


def unchecked(files: RunTables, sources: CurrentData) -> Problems:
    """Why the centres of the manifest's identities cannot be computed as the run had them."""
    clean = files.images.filter(pl.col("status").is_in(CLEAN))
    clean = clean.join(files.manifest, on=_IDENTITY, how="semi")
    lost = _not_in(clean, sources.items.drop_nulls("row"), "content_hash")
    yield from _any(lost, "have changed or gone, so this could not be checked")


def separation(files: RunTables, sources: CurrentData) -> Problems:
    threshold = files.settings.identity_threshold
    for kind, images in _views(files):
        names, centres = sources.centres(sources.rows_of(images))
        best, nearest = best_matches(
            centres, centres, "verify separation", files.gpu, skip_self=True
        )
        places = {name: place for place, name in enumerate(names)}
        for name in files.exceptions.partners.keys() & places.keys():
            scores = centres @ centres[at := places[name]]
            scores[[at, *(places.get(each, at) for each in files.exceptions.partners[name])]] = -1
            best[at], nearest[at] = scores.max(), scores.argmax()
        if over := _over(best, threshold):
            yield (
                f"{len(over):,} identities have centres of their {kind} images over {threshold:g}, "
                f"such as {names[over[0]]} and {names[nearest[over[0]]]} at {best[over[0]]:.4f}."
            )


def no_overlap(files: RunTables, sources: CurrentData, references: CurrentData) -> Problems:
    """Names only synthetic identities and images, never the real person."""
    real = references.rows_of(references.items)
    if real.is_empty():
        return
    real = _people(real, references)
    _, real_centres = references.centres(real)
    settings, exceptions = files.settings, files.exceptions
    owners = {
        "centre": real.unique(_IDENTITY, maintain_order=True)["individual"],
        "image": real["individual"],
    }
    waived: dict[tuple[str, bool], set[str]] = defaultdict(set)
    rows = sources.rows_of(files.manifest)
    keys = [f"{source}: {key}" for source, key in rows.select("source", "key").iter_rows()]
    images = sources.vectors.select(rows["row"].to_numpy())
    real_images = references.vectors.select(real["row"].to_numpy())
    checks: list[tuple[str, list[str], Rows, str, Rows, float]] = [
        (
            f"centres of {kind} images",
            *sources.centres(sources.rows_of(view)),
            "centre",
            real_centres,
            settings.overlap_threshold,
        )
        for kind, view in _views(files)
    ]
    checks.append(("images", keys, images, "centre", real_centres, settings.overlap_threshold))
    checks.append(("images", keys, images, "image", real_images, settings.copy_threshold))
    for what, names, queries, target, gallery, threshold in checks:
        best, _ = best_matches(queries, gallery, "verify overlap", files.gpu)
        over = []
        for at in _over(best, threshold):
            if account := exceptions.account(
                names[at], whole=what != "images", copy=target == "image"
            ):
                waived[account] |= {
                    owners[target][n]
                    for n in _all_over(queries[at : at + 1][0], gallery, threshold)
                }
            else:
                over.append(at)
        if over:
            yield (
                f"{len(over):,} {what} are over {threshold:g} against a reference {target}, "
                f"such as {names[over[0]]} at {best[over[0]]:.4f}."
            )
    yield from exceptions.too_wide(waived)


def _people(real: pl.DataFrame, references: CurrentData) -> pl.DataFrame:
    """Each image that is unlike the rest of its identity becomes an identity.

    To a waiver, it is an `individual` of its own only where most of its identity's images are so.
    """
    # In the order of a run's pool, on which a sample and any tie depend.
    first = pl.col("content_hash").min().over(_IDENTITY)
    real = real.sort(first, *_IDENTITY, "content_hash", "key")
    sizes = real.select(pl.struct(_IDENTITY).rle().struct.field("len")).to_series().to_numpy()
    vectors = references.vectors.select(real["row"].to_numpy())
    strays = pl.Series(find_strays(vectors, IdentityIndex.of_sizes(sizes.astype(np.int64))))
    real, stray = real.with_columns(stray=strays), pl.col("stray")
    own = pl.when(stray).then(pl.format("{}\0{}", "identity", "key")).otherwise("identity")
    within = pl.when(stray.mean().over(_IDENTITY) > 0.5).then(own).otherwise("identity")
    individual = pl.format("{}: {}", "source", within)
    return real.with_columns(identity=own, individual=individual).sort(_IMAGE)


def _views(files: RunTables) -> list[tuple[str, pl.DataFrame]]:
    clean = files.images.filter(pl.col("status").is_in(CLEAN)).select(_IMAGE)
    clean = clean.join(files.manifest, on=_IDENTITY, how="semi")
    return [("clean", clean), ("selected", files.manifest)]


def _over(scores: Floats, threshold: float) -> list[int]:
    return np.flatnonzero(scores > threshold + ROUNDING).tolist()


def _all_over(query: Floats, gallery: Rows, threshold: float) -> list[int]:
    blocks = (gallery[left : left + BLOCK] @ query for left in range(0, len(gallery), BLOCK))
    return _over(np.concatenate(list(blocks)), threshold)


def _not_in(rows: pl.DataFrame, others: pl.DataFrame, *also: str) -> pl.DataFrame:
    return rows.join(others, on=[*_IMAGE, *also], how="anti")


def _undecided(images: pl.DataFrame, decisions: pl.DataFrame) -> pl.DataFrame:
    """The images that none of the decisions is about, on their own or by their identity."""
    images = images.join(decisions.filter(pl.col("key").is_null()), on=_IDENTITY, how="anti")
    return images.join(decisions, on=["source", "key"], how="anti")


def _repeated(rows: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    return rows.filter(pl.struct(columns).is_duplicated())


def _any(rows: pl.DataFrame, problem: str) -> Problems:
    if rows.height:
        what, name = ("images", "key") if "key" in rows.columns else ("identities", "identity")
        source, example = rows.select("source", name).sort("source", name).row(0)
        yield f"{rows.height:,} {what} {problem}, such as {source}: {example}."
