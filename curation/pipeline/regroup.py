"""Lay decisions and an extended run over a pool."""

from dataclasses import replace

import numpy as np
import polars as pl

from curation.algorithms.identity_index import IdentityIndex
from curation.decisions.extension import Extension
from curation.pipeline.pool import Pool
from curation.pipeline.rulings import Marks, Rulings

_IDENTITY = ["source", "identity"]


def regroup(pool: Pool, decisions: pl.DataFrame, extension: Extension | None) -> Pool:
    """The pool with its rulings, and with merged and moved images under their new identities.

    Identities keep their numbers, so one that was merged away is still there, and empty.
    """
    if decisions.is_empty() and not extension:
        return pool
    rulings = Rulings.blank(len(pool.order), len(pool.index))
    numbers = pool.identities.select(_IDENTITY).with_row_index("number")
    homes = numbers.select("source", home="identity", to="number")
    decisions = decisions.filter(pl.col("outcome").is_null())
    decisions = decisions.join(homes, on=["source", "home"], how="left")
    rows = np.arange(len(pool.order))
    images = pool.names(rows).with_columns(pool.column("content_hash"), number=rows)

    whole = decisions.filter(pl.col("key").is_null()).join(numbers, on=_IDENTITY)
    single = decisions.join(images.select("source", "key", "number"), on=["source", "key"])
    _mark(rulings.identities, whole, rulings.home)
    _mark(rulings.images, single, owner := rulings.home[pool.index.owner])
    if extension:
        images = images.with_columns(pool.identities["identity"].gather(owner), owner=owner)
        _mark_earlier(rulings, images, extension.selection)

    origin = np.argsort(owner, kind="stable")
    return replace(
        pool,
        order=pool.order[origin],
        index=IdentityIndex.of_sizes(np.bincount(owner, minlength=len(pool.index))),
        vectors=pool.vectors.select(origin),
        rulings=replace(rulings, images=rulings.images[origin], copies=rulings.copies[origin]),
        regrouped_from=(pool, origin),
    )


def _mark(marks: Marks, rows: pl.DataFrame, owner: np.ndarray) -> None:
    kept, regrouped = rows.filter(action="keep"), rows.drop_nulls("to")
    marks.kept[kept["number"].to_numpy()] = True
    marks.noted[kept.drop_nulls("note")["number"].to_numpy()] = True
    marks.dropped[rows.filter(action="drop")["number"].to_numpy()] = True
    marks.regrouped[regrouped["number"].to_numpy()] = True
    owner[regrouped["number"].to_numpy()] = regrouped["to"].to_numpy()


def _mark_earlier(rulings: Rulings, images: pl.DataFrame, earlier: pl.DataFrame) -> None:
    """A name alone does not make the same identity: it must still have one of its images."""
    same = images.join(earlier, on=[*_IDENTITY, "key", "content_hash"])
    rulings.copies[same.filter(reason="copy_of_reference")["number"].to_numpy()] = True
    same = same.filter(pl.col("reason") != "copy_of_reference")
    owner = same["owner"].to_numpy()
    # What only a decision let in must go again when that decision is taken back.
    rulings.images.earlier[same["number"].to_numpy()] = ~same["image_overruled"].to_numpy()
    rulings.identities.earlier[owner] = True
    rulings.label[owner] = same["label"].fill_null(-1).to_numpy()
    rulings.seniority[owner] = 2 - same["identity_overruled"].to_numpy()
