"""The steps that give verdicts. Each leaves its input as it was, so it can be run again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from curation.algorithms.allocation import coverage
from curation.algorithms.allocation.allocate import Rules, allocate
from curation.algorithms.clustering import main_clusters, stranger_cut
from curation.arrays import Floats, Ints, Mask
from curation.config.settings import Settings
from curation.errors import InputError
from curation.files.hashing import content_hash
from curation.images import quality
from curation.models.devices import resolve_device
from curation.pipeline.overlap import OverlapCheck, drop_overlap, drop_small
from curation.pipeline.pool import Pool
from curation.pipeline.roster import Roster
from curation.pipeline.settle import Selection
from curation.progress import track
from curation.runs.verdicts import NEAR_REFERENCE, Reason, Verdicts
from curation.store.memo import Memo
from curation.store.shards import FAILURES


@dataclass(frozen=True)
class State:
    """The verdicts so far, in the pool's order."""

    pool: Pool
    settings: Settings
    images: Verdicts
    identities: Verdicts
    identity_similarity: Floats
    """Each image against the rest of its identity."""
    stranger_cuts: dict[str, dict[str, Any]]
    labels: pl.DataFrame = field(default_factory=pl.DataFrame)
    roster: Roster | None = None
    separation: dict[str, Any] = field(default_factory=dict)

    def copy(self) -> "State":
        images, identities = self.images.copy(), self.identities.copy()
        roster = self.roster and replace(
            self.roster, identities=identities, centres=self.roster.centres.copy()
        )
        return replace(self, images=images, identities=identities, roster=roster)

    @property
    def group(self) -> Ints:
        """Each identity's place among the balanced groups, or -1."""
        places = {group: place for place, group in enumerate(self.settings.group_shares)}
        group = group_name(self.settings).replace_strict(places, default=-1, return_dtype=pl.Int64)
        return self.labels.with_columns(group=group)["group"].to_numpy()

    @property
    def rules(self) -> Rules:
        settings, names = self.settings, [part.input.dataset.name for part in self.pool.parts]
        return Rules(
            budget=settings.budget,
            min_images=settings.min_images,
            max_images=settings.max_images,
            max_identities=settings.max_identities,
            repeats=settings.repeat_central,
            balance=settings.balance,
            shares=list(settings.group_shares.values()),
            source_caps={names.index(name): cap for name, cap in settings.source_caps.items()},
            group_names=list(settings.group_shares),
        )


def group_name(settings: Settings) -> pl.Expr:
    """An identity's group, as `shares` spells it."""
    if settings.by_gender:
        return pl.concat_str("ethnicity", "gender", separator="_")
    return pl.col("ethnicity")


def clean(pool: Pool, settings: Settings) -> State:
    groups = pool.groups
    images = _broken_images(pool, settings)
    _drop_repeats(pool, images)
    distinct = images.open
    sizes = groups.count(distinct)
    clusters = _clusters(pool, distinct, settings)
    inside, similarity = clusters["inside"].to_numpy(), clusters["similarity"].to_numpy()
    # An identity too small for DBSCAN is judged only if it is large enough to be kept.
    judged = distinct & (sizes >= min(settings.min_samples, settings.min_images))[groups.owner]
    outside = judged & ~inside
    images.give(outside, Reason.OUTSIDE_CLUSTER, similarity[outside], settings.neighbour_threshold)

    cuts, clustered = {}, inside & (sizes >= settings.min_samples)[groups.owner]
    for index, part in enumerate(pool.parts):
        cut, origin = settings.stranger_cut, "set"
        if cut is None:
            identities = np.flatnonzero(pool.part_of == index)
            cut, origin = stranger_cut(pool.vectors, groups, inside, identities), "measured"
        if cut is None:
            cut, origin = settings.neighbour_threshold, "too few identities to measure"
        far = clustered & (pool.part_of == index)[groups.owner] & (similarity <= np.float32(cut))
        images.give(far, Reason.NO_NEARER_THAN_STRANGERS, similarity[far], cut)
        cuts[part.input.dataset.name] = {"value": cut, "origin": origin}
    return State(pool, settings, images, Verdicts.blank(len(groups)), similarity, cuts)


def with_earlier_overlap(state: State, earlier: Selection) -> State:
    """Fine-tuning teaches a model that a leaked identity is not its real person, so whatever
    the first model found stays out."""
    state = state.copy()
    for now, then in ((state.images, earlier.images), (state.identities, earlier.identities)):
        rows = np.isin(then.reason, (*NEAR_REFERENCE, Reason.COPY_OF_REFERENCE))
        now.give(rows, *(column[rows] for column in vars(then).values()))
    return state


def de_overlap(state: State, screens: Sequence[OverlapCheck]) -> State:
    state = state.copy()
    drop_overlap(state.pool.groups, screens, state.images, state.identities)
    drop_small(state.pool.groups, state.images, state.identities, state.settings.min_images)
    return state


def separate(state: State, margin: float) -> State:
    state, pool, settings = state.copy(), state.pool, state.settings
    entrants = int(state.identities.open.sum())
    centres = pool.groups.centres(pool.vectors, state.images.open)
    threshold = settings.identity_threshold - margin
    roster = Roster(state.identities, centres, threshold, _search_device(settings))
    sizes, listed = pool.groups.count(state.images.open), pool.identities["listed"].to_numpy()
    shares = state.rules.shares if settings.balance == "identities" else ()
    result = roster.separate(sizes, listed, state.group, shares)
    separation = {
        "candidates": entrants,
        "kept": int(result.kept.sum()),
        "upper_bound": int(result.upper_bound),
        "keep_first": int(result.keep_first),
        "exact": bool(result.exact),
    }
    return replace(state, roster=roster, separation=separation)


def sample(state: State, screens: Sequence[OverlapCheck]) -> Selection:
    state, pool, settings = state.copy(), state.pool, state.settings
    assert state.roster is not None
    centres, group, rules = state.roster.centres, state.group, state.rules
    standing = np.flatnonzero(state.identities.open)
    if len(standing) and settings.holdout >= len(standing):
        raise InputError(
            f"--holdout {settings.holdout} would leave nothing of the {len(standing):,} clean, "
            "separated identities. Lower it."
        )

    @cache
    def priority() -> Ints:
        # Identities let back in while settling come last.
        ranks = len(standing) + np.arange(len(centres))
        ranks[standing] = coverage.priority(centres[standing], settings.choose)
        return ranks

    selection = Selection(
        pool.vectors,
        pool.vector_hashes,
        pool.groups,
        screens,
        state.images,
        state.roster,
        lambda available: allocate(available, group, pool.part_of, rules, priority),
        settings.min_images,
        settings.holdout,
        central_first=settings.repeat_central > 0 or settings.max_images == 1,
    )
    selection.settle()
    return selection


def _search_device(settings: Settings) -> str:
    # With a cluster, `device` describes the workers.
    return resolve_device("auto" if settings.scheduler else settings.device)


def _broken_images(pool: Pool, settings: Settings) -> Verdicts:
    """For a low-quality image, `match` is the place of its fault in `quality.REASONS`."""
    images = Verdicts.blank(len(pool.vectors))
    judged = [quality.judge(part.stored.measures, settings.quality) for part in pool.parts]
    fault, value = (pool.gather(column) for column in zip(*judged, strict=True))
    images.give(fault >= 0, Reason.LOW_QUALITY, value[fault >= 0], match=fault[fault >= 0])
    failures = pool.gather([part.stored.failures for part in pool.parts])
    for code, failure in enumerate(FAILURES):
        images.give(failures == code, Reason[failure.upper()])
    return images


def _drop_repeats(pool: Pool, images: Verdicts) -> None:
    """Within an identity, equal files and equal vectors count once."""
    owner, hashes = pool.groups.owner, pool.column("content_hash")
    # The pool is sorted by content, so equal files are neighbours.
    same_file = (hashes == hashes.shift()).fill_null(False).to_numpy() & (
        np.diff(owner, prepend=-1) == 0
    )
    first = np.maximum.accumulate(np.where(same_file, 0, np.arange(len(owner))))
    repeats = np.flatnonzero(same_file & images.open)
    images.give(repeats, Reason.SAME_IMAGE, 1, match=first[repeats])

    rows = np.flatnonzero(images.open)
    table = pl.DataFrame({"row": rows, "owner": owner[rows], "vector": pool.vector_hashes[rows]})
    table = table.filter(pl.col("vector").is_duplicated())
    first = table.select(pl.col("row").min().over("owner", "vector")).to_series().to_numpy()
    rows = table["row"].to_numpy()
    images.give(rows[rows != first], Reason.SAME_IMAGE, 1, match=first[rows != first])


def _clusters(pool: Pool, where: Mask, settings: Settings) -> pl.DataFrame:
    how: dict[str, Any] = {
        "cleaner": settings.cleaner,
        "threshold": settings.neighbour_threshold,
        "min_samples": settings.min_samples,
    }

    def cluster() -> pl.DataFrame:
        with track("clean", int(where.sum())) as advance:
            found = main_clusters(pool.vectors, pool.groups, where, **how, advance=advance)
        return pl.DataFrame(vars(found))

    key = "clusters", pool.fingerprint, content_hash(where.data), how
    return Memo(settings.cache_folder).cached(key, cluster)
