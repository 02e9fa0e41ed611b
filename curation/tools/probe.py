"""`curate probe`: fit an ethnicity labeller on a labelled set's embeddings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.inputs import embed_alone
from curation.errors import InputError
from curation.files.guard import Output
from curation.labels import groups
from curation.labels.probe import Probe
from curation.labels.supplied import read_training_labels
from curation.progress import log

IMAGES_PER_PERSON = 5
IMAGES_PER_LABEL = 5_000


def make_probe(
    dataset: Dataset,
    labels: Path | None,
    out: Path,
    settings: EmbedSettings,
    fold: Mapping[str, str],
) -> dict[str, Any]:
    """Fit a probe, save it at `out`, and return its cross-validated scores.

    Args:
        dataset: Images or an embedding table. It need not have identities.
        labels: A file that labels its images or identities. None takes the dataset's own labels.
        out: A new file, or an earlier probe.
        settings: The embedder, which the probe is then tied to.
        fold: Changes to how the labels fold into groups.
    """
    from curation.labels.fitting import FOLDS, fit_probe

    _require_replaceable(out)
    given = read_training_labels(labels) if labels else None
    if given is not None:
        groups.membership(given["ethnicity"].drop_nulls().unique().sort().to_list(), fold)
    inputs = embed_alone(dataset, settings, [Output("--out", out)], {"--labels": labels})
    [embedded] = inputs.all
    items = embedded.items.select("identity", "key", "content_hash", "ethnicity")
    items = items.with_row_index("row")
    if given is not None:
        items = _join(items.drop("ethnicity"), given, f"{labels}", dataset.path)
    usable = items.filter(embedded.embeddings.failures[items["row"].to_numpy()] < 0)
    rows = _choose(usable.drop_nulls("ethnicity"))
    if rows.is_empty():
        raise InputError(
            f"{dataset.path} has no face with an ethnicity label. Pass --labels FILE, with the "
            "columns file (or identity) and ethnicity."
        )

    vectors = embedded.embeddings.vectors[rows["row"].to_numpy()]
    fitted = fit_probe(vectors, rows["ethnicity"].to_numpy(), rows["person"].to_numpy(), fold)
    tie = dict(zip(("embedder", "embedder_fingerprint"), inputs.embedder, strict=True))
    out.parent.mkdir(parents=True, exist_ok=True)
    fitted.probe.model_copy(update=tie).save(out)
    return tie | {
        "path": str(out),
        "images": rows.height,
        "people": rows["person"].n_unique(),
        "classes": list(fitted.probe.classes),
        "folds": FOLDS,
        "balanced_accuracy": fitted.balanced_accuracy,
        "groups": fitted.groups,
        "confusion": fitted.confusion.tolist(),
    }


def _join(items: pl.DataFrame, given: pl.DataFrame, labels: str, source: str) -> pl.DataFrame:
    name = given.columns[0]
    spelt = given
    # A list may name files from a folder above the source, as FairFace's `train/1.jpg` does.
    while not spelt[name].is_in(items[name].implode()).any():
        if not spelt[name].str.contains("/").any():
            raise InputError(
                f"Nothing that {labels} names is in {source}. Its first {name} is "
                f"'{given[name][0]}', and the source's is '{items[name][0]}'. Spell them alike."
            )
        spelt = spelt.with_columns(pl.col(name).str.replace("^[^/]*/", ""))
    joined = items.join(spelt, on=name)
    for twice in joined.filter(pl.col("row").is_duplicated())[name].head(1):
        raise InputError(
            f"Several rows of {labels} could be '{twice}'. Keep only those of {source}."
        )
    if unused := given.height - joined[name].n_unique():
        log.warning(f"{unused:,} of the {given.height:,} rows of {labels} are not in {source}.")
    return joined


def _choose(items: pl.DataFrame) -> pl.DataFrame:
    """Distinct images, a bounded number, in an order that only their content decides."""
    spelt = {label: groups.normalise(label) for label in items["ethnicity"].unique()}
    place = pl.int_range(pl.len())
    return (
        items.with_columns(
            pl.col("ethnicity").replace(spelt), person=pl.coalesce("identity", "key")
        )
        .sort("content_hash", "key")
        .unique("content_hash", keep="first", maintain_order=True)
        .filter(place.over("person") < IMAGES_PER_PERSON)
        .filter(place.over("ethnicity") < IMAGES_PER_LABEL)
    )


def _require_replaceable(out: Path) -> None:
    if out.exists():
        try:
            Probe.read(out)
        except InputError as error:
            raise InputError(f"{out} exists and is not a probe. Name a new .json file.") from error
