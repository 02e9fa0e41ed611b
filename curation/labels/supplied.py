"""The labels file: CSV or Parquet, with a row for each identity or image."""

from pathlib import Path

import polars as pl

from curation.errors import InputError
from curation.labels.groups import normalise
from curation.progress import log
from curation.sources import listing
from curation.sources.delimited import find_column, heading, read_rows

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
    if _is_parquet(path):
        given = _parquet_rows(path, columns, needed)
    else:
        given = read_rows(path, columns, optional=set(columns) - set(needed))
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


def _is_parquet(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PAR1"
    except OSError as error:
        raise InputError(f"Cannot read the labels {path}: {error.strerror}.") from error


def _parquet_rows(
    path: Path, columns: dict[str, tuple[str, ...]], needed: tuple[str, ...]
) -> pl.DataFrame:
    """The same shape as `read_rows` gives, with rows counted from 1 as lines."""
    try:
        table = pl.scan_parquet(path, glob=False)
        schema = table.collect_schema()
        headings = [heading(name) for name in schema]
        wanted = []
        for key, others in columns.items():
            place = find_column(headings, key, others, str(path))
            if place is None and key in needed:
                raise InputError(f"{path} has no column called '{key}', only {schema.names()}.")
            column = pl.lit(None) if place is None else pl.nth(place)
            text = column.cast(pl.String).str.strip_chars()
            if place is not None and schema.dtypes()[place].is_float():
                text = text.str.strip_suffix(".0")  # pandas makes floats of integers with gaps.
            wanted.append(text.replace("", None).alias(key))
        return table.select(pl.int_range(1, pl.len() + 1).alias("line"), *wanted).collect()
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path} as a table of labels: {cause}") from error
