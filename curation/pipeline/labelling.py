"""The label step: each identity's ethnicity, as supplied or else from a model."""

import json
from collections.abc import Sequence

import numpy as np
import polars as pl

from curation.arrays import Floats, Ints
from curation.config.settings import Settings
from curation.datasets.embedding import cropper, missing_rows
from curation.datasets.reading import Images, Input
from curation.datasets.workers import Workers
from curation.errors import InputError
from curation.labels import Labeller, open_labeller
from curation.labels.groups import decide, fold
from curation.pipeline.pool import Pool
from curation.pipeline.stages import State
from curation.progress import counted, log
from curation.store.embedding_cache import EmbeddingCache

CENTRAL_IMAGES = 3
FACES_PER_BATCH = 16
_IDENTITY = ["source", "identity"]


def supplied_labels(sources: Sequence[Input], settings: Settings) -> pl.DataFrame:
    """Each identity's `ethnicity_fine`, `ethnicity` and `gender`, null where none is supplied."""
    labels = pl.concat(map(_own_labels, sources))
    if settings.labels:
        labels = _overridden(labels, settings)
    groups = {
        label: fold(label, settings.fold) for label in labels["ethnicity"].unique().drop_nulls()
    }
    return labels.with_columns(
        ethnicity_fine="ethnicity",
        ethnicity=pl.col("ethnicity").replace_strict(groups, default=None, return_dtype=pl.String),
    )


def labeller_for(
    sources: Sequence[Input], supplied: pl.DataFrame, settings: Settings, embedder: str | None
) -> Labeller | None:
    """Load the labeller, unless no identity could use it."""
    unlabelled = set(supplied.filter(pl.col("ethnicity").is_null())["source"].unique())
    if settings.labeller == "deepface":
        unlabelled &= {each.dataset.name for each in sources if isinstance(each, Images)}
    if not unlabelled:
        return None
    return open_labeller(settings.labeller, device=settings.device, model_fingerprint=embedder)


def label(
    state: State, supplied: pl.DataFrame, labeller: Labeller | None, workers: Workers
) -> pl.DataFrame:
    """The label columns of identities.parquet, in the pool's order.

    The model sees only identities that are still standing, so never one like a real person.
    """
    pool, settings, centrality = state.pool, state.settings, state.identity_similarity
    labels = pool.identities.select(_IDENTITY).join(
        supplied, on=_IDENTITY, how="left", maintain_order="left"
    )
    labels = labels.drop(_IDENTITY).with_columns(
        ethnicity_origin=pl.when(pl.col("ethnicity").is_not_null()).then(pl.lit("supplied")),
        ethnicity_confidence=pl.lit(None, pl.Float32),
        ethnicity_probabilities=pl.lit(None, pl.String),
    )
    if labeller is None:
        return labels
    wanted = labels["ethnicity"].is_null().to_numpy() & state.identities.open
    if labeller.reads == "faces":
        wanted = wanted & np.array([isinstance(p.input, Images) for p in pool.parts])[pool.part_of]
    rows = pool.groups.rows(np.flatnonzero(wanted), state.images.open)
    if not len(rows):
        return labels
    owner = pool.groups.owner[rows]
    rows = rows[np.lexsort((-centrality[rows], owner))]
    rows = rows[np.arange(len(rows)) - np.searchsorted(owner, owner) < CENTRAL_IMAGES]

    identities, firsts, counts = np.unique(pool.groups.owner[rows], True, False, True)
    each = _probabilities(pool, rows, labeller, settings, workers)
    mean = (np.add.reduceat(each, firsts) / counts[:, None]).astype(np.float32)
    decided = decide(mean, labeller.classes, settings.fold, settings.label_confidence)
    rounded = mean.astype(np.float64).round(4).tolist()
    decided = decided.with_columns(
        identity=identities,
        ethnicity_origin=pl.lit(f"model:{labeller.name}"),
        ethnicity_probabilities=pl.Series(
            [json.dumps(dict(zip(labeller.classes, row, strict=True))) for row in rounded]
        ),
    )
    labels = labels.with_columns(identity=np.arange(labels.height))
    return labels.update(decided, on="identity").sort("identity").drop("identity")


def _probabilities(
    pool: Pool, rows: Ints, labeller: Labeller, settings: Settings, workers: Workers
) -> Floats:
    if labeller.reads == "embeddings":
        blocks = np.array_split(rows, len(rows) // 8192 + 1)
        return np.concatenate([labeller.probabilities(pool.vectors[block]) for block in blocks])

    width = len(labeller.classes)
    probabilities = np.empty((len(rows), width), np.float32)
    for index, part in enumerate(pool.parts):
        here = pool.part_of[pool.groups.owner[rows]] == index
        if not (isinstance(images := part.input, Images) and here.any()):
            continue
        # The model is slow, so its answers are stored by content just as embeddings are.
        keys = labeller.fingerprint, images.preparation.fingerprint
        space = EmbeddingCache(settings.cache_folder, *keys, width)
        hashes = pool.items(index, rows[here])["content_hash"]
        items = images.items.filter(pl.col("content_hash").is_in(hashes.implode()))
        missing = missing_rows(items, space.find(items["content_hash"]))
        if missing.height:
            crops = workers.map(cropper(images), missing.iter_slices(FACES_PER_BATCH))
            title = f"label {images.dataset.name}"
            crops = counted(crops, title, missing.height, lambda batch: len(batch.hashes))
            batches = (each.through(labeller.probabilities, width) for each in crops)
            space.write(batches, {"name": labeller.name}, {"precision": "fp32"})
        probabilities[here] = space.require(hashes).vectors[:]
    return probabilities


def _own_labels(source: Input) -> pl.DataFrame:
    """Where an identity's images disagree, most of them decide."""
    labels = source.items.select(pl.col("identity").unique())
    for name in ("ethnicity", "gender"):
        votes = source.items.group_by("identity", name).len().drop_nulls(name)
        winners = votes.sort("len", name, descending=[True, False]).unique("identity", keep="first")
        labels = labels.join(winners.drop("len"), on="identity", how="left")
    return labels.with_columns(source=pl.lit(source.dataset.name))


def _overridden(labels: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    from curation.labels.supplied import read_labels

    assert settings.labels is not None
    given = read_labels(settings.labels).with_row_index("row")
    for_any = given.filter(pl.col("source").is_null()).drop("source")
    matched = pl.concat(
        [
            labels.select(_IDENTITY).join(for_any, on="identity"),
            labels.select(_IDENTITY).join(given, on=_IDENTITY),
        ]
    )
    twice = matched.filter(pl.col("row").is_duplicated())
    if twice.height:
        raise InputError(
            f"{settings.labels} labels the identity '{twice['identity'][0]}', which several "
            "sources have. Add a source column to say which is meant."
        )
    unused = given.join(matched, on="row", how="anti")
    if unused.height:
        problem = (
            f"{unused.height:,} of the {given.height:,} identities in {settings.labels} are in no "
            f"source, such as '{unused['identity'][0]}'. The sources' identities look like "
            f"'{labels['identity'].min()!s}'."
        )
        # A spreadsheet drops leading zeros, which would otherwise lose labels silently.
        bare = labels.join(matched, on=_IDENTITY, how="anti")["identity"].str.strip_chars_start("0")
        mangled = unused["identity"].is_in(bare.implode()).any()
        if mangled or unused.height == given.height:
            raise InputError(f"{problem} Spell them the same way, leading zeros included.")
        log.warning(problem)
    return labels.update(matched.drop("row").unique(_IDENTITY, keep="last"), on=_IDENTITY)
