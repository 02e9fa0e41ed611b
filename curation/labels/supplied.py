"""The labels file: CSV or Parquet, with a row for each identity or image."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from curation.config.attributes import PREFIX, STANDARD, as_given, value_column
from curation.errors import InputError, suggest
from curation.labels.values import spelt
from curation.progress import log
from curation.sources import listing
from curation.sources.user_table import headings_of, parse_table

COLUMNS = {
    "source": ("dataset",),
    "identity": (*listing.IDENTITY_NAMES, "id"),
    "ethnicity": listing.ETHNICITY_NAMES,
    "gender": listing.GENDER_NAMES,
}
KEY_NAMES = ("file", "path", "filename", "file_name", "image", "image_path")


def read_labels(path: Path, attributes: Sequence[str] = ()) -> pl.DataFrame:
    """Each identity's `source` (null for any), unfolded `ethnicity`, `gender` and attributes."""
    labels = list(dict.fromkeys([*STANDARD, *attributes]))
    rows, unused = _read(path, COLUMNS, labels, needed=["identity"])
    if unused:
        log.warning(
            f"These columns of {path} are not used: {', '.join(unused)}. To balance by one, name "
            "it with --balance-by. Ethnicities go in a column called ethnicity."
        )
    columns = ["source", "identity", *map(value_column, labels)]
    return _one_each(rows, columns[:2], labels, path).select(columns)


def read_training_labels(path: Path, attributes: Sequence[str] = ("ethnicity",)) -> pl.DataFrame:
    """`key` if the file names images or else `identity`, then the attributes."""
    rows, unused = _read(path, {"key": KEY_NAMES} | COLUMNS, attributes, needed=[])
    for attribute in attributes:
        if rows[value_column(attribute)].is_null().all():
            hint = suggest(attribute, unused) if unused else "Add a column of that name."
            raise InputError(f"{path} gives no {attribute}. {hint}")
    for name in ("key", "identity"):
        if rows[name].is_not_null().any():
            return _one_each(rows, [name], attributes, path)
    raise InputError(f"{path} does not say whom it labels. Add a column called file or identity.")


def _read(
    path: Path, columns: dict[str, tuple[str, ...]], labels: Sequence[str], needed: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """The rows that hold a label, and the headings that were passed over."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the labels {path}: {error.strerror}.") from error
    columns = columns | as_given([each for each in labels if each not in STANDARD])
    # A column that is asked for as an attribute is not also the source or the identity.
    for key in ("source", "identity"):
        columns[key] = tuple(name for name in columns[key] if PREFIX + name not in columns)
    optional = set(columns) - set(needed)
    given = parse_table(data, str(path), columns, optional=optional)
    given = given.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    known = {*KEY_NAMES, *columns, *(name for names in columns.values() for name in names)}
    unused = [h for h in headings_of(data, str(path), columns, optional) if h and h not in known]
    rows = given.with_columns(
        *(spelt(given[value_column(each)], each) for each in labels),
        pl.selectors.by_name("identity", "key", require_all=False)
        .str.replace_all("\\", "/", literal=True)
        .str.strip_prefix("./")
        .str.strip_chars_end("/"),
    )
    if len(odd := given["gender"].filter(rows["gender"].is_null()).drop_nulls()):
        log.warning(f"{path}: {len(odd):,} genders, such as '{odd[0]}', are not female or male.")
    rows = rows.filter(pl.any_horizontal(pl.col(*map(value_column, labels)).is_not_null()))
    if rows.is_empty():
        others = f", or name one of its own ({', '.join(unused)})" if unused else ""
        raise InputError(
            f"{path} holds no labels. Put them in a column called {' or '.join(labels)}{others}."
        )
    return rows, unused


def _one_each(rows: pl.DataFrame, by: list[str], labels: Sequence[str], path: Path) -> pl.DataFrame:
    """Merge rows that agree, as a file with a row for each image has. Refuse rows that do not."""
    name = by[-1]
    for line in rows.filter(pl.col(name).is_null())["line"].head(1):
        raise InputError(f"{path}, line {line}: the {name} is empty. Fill it in or remove the row.")
    for attribute in labels:
        label = value_column(attribute)
        distinct = rows.drop_nulls(label).unique([*by, label], keep="first", maintain_order=True)
        torn = distinct.filter(pl.len().over(by) > 1).sort(by, maintain_order=True)
        if torn.height:
            first, second = torn.head(2).to_dicts()
            raise InputError(
                f"{path} gives '{first[name]}' the {attribute} '{first[label]}' on line "
                f"{first['line']} and '{second[label]}' on line {second['line']}. Keep one."
            )
    values = pl.col(*map(value_column, labels)).drop_nulls().first()
    return rows.group_by(by, maintain_order=True).agg(values)
