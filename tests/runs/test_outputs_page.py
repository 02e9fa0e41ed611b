"""docs/outputs.md against the schema and a real run."""

import re
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

from curation.runs.reasons import STATUSES, Reason
from curation.runs.schema import TABLES

PAGE = (Path(__file__).parents[2] / "docs/outputs.md").read_text()


def section(title):
    """Its text, with each item of a list on one line."""
    text = PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
    return re.sub(r"\n +(?![ -])", " ", text)


def names(text):
    return re.findall(r"`(\w+)`", text)


def types(title):
    """The columns that a section's list describes."""
    items = re.findall(r"^- (`[\w`, ]+`)(?: \((\w+)\))?: ", section(title), re.M)
    return {name: dtype or "String" for head, dtype in items for name in names(head)}


@pytest.mark.parametrize("table", TABLES)
def test_the_columns_are_the_schemas(table):
    shared, title = types("Shared columns"), f"{table}.parquet"
    listed = names("".join(re.findall(r"\bHas\s[^.:]*", section(title))))
    described = {name: shared[name] for name in (*listed, "run_id", "format_version")}
    assert described | types(title) == {n: str(dtype) for n, dtype in TABLES[table].items()}


def test_every_reason_is_listed():
    expected = []
    for status in STATUSES:
        texts = {each.name.lower(): each.text for each in Reason if each.status == status}
        items = [f"- `{name}`: {text}" for name, text in texts.items()]
        own = list(texts) == [status]
        expected += items if own else [f"- `{status}`", *(f"  {item}" for item in items)]
    found = re.findall(r"^ *- .*", section("Statuses and reasons"), re.M)
    assert found == expected, "Paste in:\n" + "\n".join(expected)
    assert {each.status for each in Reason} == set(STATUSES)


def test_every_key_of_the_record_is_described(planted):
    described = set(names(section("run.json")))
    record = planted.run.record
    assert {
        *record,
        *record["sources"][0],
        *record["references"][0],
        *record["counts"],
    } <= described


@pytest.mark.parametrize("table", ["manifest", "images", "identities"])
def test_the_files_are_plain_and_sorted_as_the_page_says(planted, table):
    path = planted.run.path / f"{table}.parquet"
    file, found = pq.ParquetFile(path), pl.read_parquet(path)
    assert dict(found.schema) == TABLES[table]
    assert {each.physical_type for each in file.schema} <= {
        "BYTE_ARRAY",
        "INT32",
        "FLOAT",
        "BOOLEAN",
    }
    assert found.equals(found.sort("source", "identity", maintain_order=True))
    assert table == "images" or found["label"].drop_nulls().is_sorted()
    assert file.metadata.row_group(0).column(found.columns.index("identity")).statistics.has_min_max
    assert set(found["run_id"]) == {planted.run.record["run_id"]}
