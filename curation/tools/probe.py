"""`curate probe`: fit a labeller of some attributes on a labelled set's embeddings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from curation.config.attributes import value_column
from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.inputs import embed_alone
from curation.errors import InputError
from curation.files.guard import Output
from curation.labels import groups
from curation.labels.probe import ProbeFile
from curation.labels.supplied import read_training_labels
from curation.labels.values import own_values, spelt
from curation.progress import log

IMAGES_PER_PERSON = 5
IMAGES_PER_LABEL = 5_000


def make_probe(
    dataset: Dataset,
    labels: Path | None,
    out: Path,
    settings: EmbedSettings,
    fold: Mapping[str, str],
    attributes: Sequence[str],
) -> dict[str, Any]:
    """Fit a probe for each attribute, save them at `out`, and return cross-validated scores.

    `columns` has each attribute's scores. The first one's stand at the top as well.

    Args:
        dataset: Images or an embedding table. It need not have identities.
        labels: A file that labels its images or identities. None takes the dataset's own labels.
        out: A new file, or an earlier probe.
        settings: The embedder, which the probe is then tied to.
        fold: Changes to how ethnicities fold into groups.
        attributes: The columns to learn.
    """
    from curation.labels.fitting import FOLDS, fit_probe

    _require_replaceable(out)
    given = read_training_labels(labels, attributes) if labels else None
    if given is not None and "ethnicity" in given:
        groups.membership(given["ethnicity"].drop_nulls().unique().sort().to_list(), fold)
    outputs, own = [Output("--out", out)], () if labels else attributes
    inputs = embed_alone(dataset, settings, outputs, {"--labels": labels}, own)
    [embedded] = inputs.all
    values = (spelt(own_values(embedded.items, each), each) for each in own)
    items = embedded.items.select("identity", "key", "content_hash", *values).with_row_index("row")
    if given is not None:
        items = _join(items, given, f"{labels}", dataset.path)
    usable = items.filter(embedded.embeddings.failures[items["row"].to_numpy()] < 0)
    probes, scores = [], {}
    for attribute in attributes:
        rows = _choose(usable.with_columns(value=value_column(attribute)).drop_nulls("value"))
        if rows.is_empty():
            raise InputError(
                f"No face of {dataset.path} has its {attribute} labelled. Pass --labels FILE, with "
                f"the columns file (or identity) and {attribute}."
            )
        vectors = embedded.embeddings.vectors[rows["row"].to_numpy()]
        people = rows["person"].to_numpy()
        fitted = fit_probe(vectors, rows["value"].to_numpy(), people, fold, attribute)
        probes.append(fitted.probe)
        scores[attribute] = {
            "images": rows.height,
            "people": rows["person"].n_unique(),
            "classes": list(fitted.probe.classes),
            "folds": FOLDS,
            "balanced_accuracy": fitted.balanced_accuracy,
            "groups": fitted.groups,
            "confusion": fitted.confusion.tolist(),
        }
    name, fingerprint = inputs.embedder
    out.parent.mkdir(parents=True, exist_ok=True)
    ProbeFile(embedder=name, embedder_fingerprint=fingerprint, probes=probes).save(out)
    tie = {"embedder": name, "embedder_fingerprint": fingerprint, "path": str(out)}
    return tie | scores[attributes[0]] | {"columns": scores}


def _join(items: pl.DataFrame, given: pl.DataFrame, labels: str, source: str) -> pl.DataFrame:
    name = given.columns[0]
    named = given
    # A list may name files from a folder above the source, as FairFace's `train/1.jpg` does.
    while not named[name].is_in(items[name].implode()).any():
        if not named[name].str.contains("/").any():
            raise InputError(
                f"Nothing that {labels} names is in {source}. Its first {name} is "
                f"'{given[name][0]}', and the source's is '{items[name][0]}'. Spell them alike."
            )
        named = named.with_columns(pl.col(name).str.replace("^[^/]*/", ""))
    joined = items.join(named, on=name)
    for twice in joined.filter(pl.col("row").is_duplicated())[name].head(1):
        raise InputError(
            f"Several rows of {labels} could be '{twice}'. Keep only those of {source}."
        )
    if unused := given.height - joined[name].n_unique():
        log.warning(f"{unused:,} of the {given.height:,} rows of {labels} are not in {source}.")
    return joined


def _choose(items: pl.DataFrame) -> pl.DataFrame:
    """Distinct images, a bounded number, in an order that only their content decides."""
    place = pl.int_range(pl.len())
    return (
        items.with_columns(person=pl.coalesce("identity", "key"))
        .sort("content_hash", "key")
        .unique("content_hash", keep="first", maintain_order=True)
        .filter(place.over("person") < IMAGES_PER_PERSON)
        .filter(place.over("value") < IMAGES_PER_LABEL)
    )


def _require_replaceable(out: Path) -> None:
    if out.exists():
        try:
            ProbeFile.read(out)
        except InputError as error:
            raise InputError(f"{out} exists and is not a probe. Name a new .json file.") from error
