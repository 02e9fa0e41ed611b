"""The labels file: CSV or Parquet, with a row for each identity or image."""

from pathlib import Path

import polars as pl

from curation.errors import InputError
from curation.labels.groups import normalise
from curation.progress import log
from curation.sources import listing
from curation.sources.user_table import parse_table

COLUMNS = {
    "source": ("dataset",),
    "identity": (*listing.IDENTITY_NAMES, "id"),
    "ethnicity": listing.ETHNICITY_NAMES,
    "gender": listing.GENDER_NAMES,
}
KEY_NAMES = ("file", "path", "filename", "file_name", "image", "image_path")
NO_LABEL = ("n/a", "#n/a", "na", "nan", "null", "none", "unknown", "-", "?")


def read_labels(path: Path) -> pl.DataFrame:
    """Each identity's `source` (null for any), `identity`, unfolded `ethnicity` and `gender`."""
    rows = _read(path, COLUMNS, needed=("identity",))
    if rows["ethnicity"].is_null().all():
        log.warning(f"{path} gives genders only. Ethnicities go in a column called ethnicity.")
    return _one_each(rows, ["source", "identity"], path).select(*COLUMNS)


def read_training_labels(path: Path) -> pl.DataFrame:
    """`ethnicity`, and `key` if the file names images or else `identity`."""
    rows = _read(path, {"key": KEY_NAMES} | COLUMNS, needed=("ethnicity",))
    for name in ("key", "identity"):
        if rows[name].is_not_null().any():
            return _one_each(rows, [name], path).select(name, "ethnicity")
    raise InputError(f"{path} does not say whom it labels. Add a column called file or identity.")


def _read(path: Path, columns: dict[str, tuple[str, ...]], needed: tuple[str, ...]) -> pl.DataFrame:
    """The rows that hold a label."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the labels {path}: {error.strerror}.") from error
    given = parse_table(data, str(path), columns, optional=set(columns) - set(needed))
    given = given.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    rows = listing.tidy_labels(given)
    odd = given["gender"].filter(rows["gender"].is_null()).drop_nulls()
    if len(odd):
        log.warning(f"{path}: {len(odd):,} genders, such as '{odd[0]}', are not female or male.")
    spelt = {
        label: None if label in NO_LABEL else normalise(label)
        for label in rows["ethnicity"].drop_nulls().unique()
    }
    rows = rows.with_columns(
        pl.col("ethnicity").replace_strict(spelt, default=None, return_dtype=pl.String),
        pl.selectors.by_name("identity", "key", require_all=False)
        .str.replace_all("\\", "/", literal=True)
        .str.strip_prefix("./")
        .str.strip_chars_end("/"),
    ).filter(pl.col("ethnicity").is_not_null() | pl.col("gender").is_not_null())
    if rows.is_empty():
        raise InputError(f"{path} holds no labels. Put them in a column called ethnicity.")
    return rows


def _one_each(rows: pl.DataFrame, by: list[str], path: Path) -> pl.DataFrame:
    """Merge rows that agree, as a file with a row for each image has. Refuse rows that do not."""
    name = by[-1]
    for line in rows.filter(pl.col(name).is_null())["line"].head(1):
        raise InputError(f"{path}, line {line}: the {name} is empty. Fill it in or remove the row.")
    for label in ("ethnicity", "gender"):
        distinct = rows.drop_nulls(label).unique([*by, label], keep="first", maintain_order=True)
        torn = distinct.filter(pl.len().over(by) > 1).sort(by, maintain_order=True)
        if torn.height:
            first, second = torn.head(2).to_dicts()
            raise InputError(
                f"{path} gives '{first[name]}' the {label} '{first[label]}' on line "
                f"{first['line']} and '{second[label]}' on line {second['line']}. Keep one."
            )
    labels = pl.col("ethnicity", "gender").drop_nulls().first()
    return rows.group_by(by, maintain_order=True).agg(labels)
