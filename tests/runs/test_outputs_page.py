"""docs/outputs.md against the schema and a real run."""

import re
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

from curation.runs.reasons import STATUSES, Reason
from curation.runs.schema import TABLES

PAGE = (Path(__file__).parents[2] / "docs/outputs.md").read_text()


def rows(title):
    section = PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
    return [line for line in section.splitlines() if line.startswith("| `")]


def column_rows(table):
    return [
        f"| `{name}` | {each.dtype} | {each.description} |" for name, each in TABLES[table].items()
    ]


@pytest.mark.parametrize("table", TABLES)
def test_the_columns_are_the_schemas(table):
    expected = column_rows(table)
    assert rows(f"{table}.parquet") == expected, "Paste in:\n" + "\n".join(expected)


def test_every_reason_is_listed():
    expected = [
        f"| `{each.status}` | `{each.name.lower()}` | {each.step} | {each.text} |"
        for each in Reason
    ]
    assert rows("Statuses and reasons") == expected, "Paste in:\n" + "\n".join(expected)
    assert {each.status for each in Reason} == set(STATUSES)


def test_every_key_of_the_record_is_described(planted):
    described = set(re.findall(r"`(\w+)`", "".join(rows("run.json"))))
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
    assert dict(found.schema) == {name: each.dtype for name, each in TABLES[table].items()}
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
