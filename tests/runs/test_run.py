"""A run can be shared as it is, and nothing reads one that was changed."""

import json
import shutil
from pathlib import Path

import duckdb
import polars as pl
import pytest

import curation
from curation import InputError
from curation.outputs.dataset import RunDataset
from tests.planted import People, unit

NAME = "Real_Name"


@pytest.fixture
def run(curate):
    people = People()
    pool, real = people.crowd(6), people.crowd(3, prefix=NAME)
    pool["leak"] = people.near(unit(real[f"{NAME}001"].sum(axis=0)), 0.85, 4)
    return curate(pool, real, holdout=2)


def test_only_the_owners_file_names_real_people(run):
    for name in ("manifest", "images", "identities"):
        assert NAME not in run.table(name).collect().write_csv()
    assert NAME not in (run.path / "run.json").read_text() + (run.path / "report.html").read_text()
    assert (run.path / "reference_matches.parquet").stat().st_mode & 0o077 == 0
    for name, count in (("identities", 1), ("images", 4)):
        named = run.named(name).filter(status="reference_overlap").collect()
        assert named["matched_identity"].to_list() == [f"{NAME}001"] * count


def test_a_shared_run_opens_without_the_names(run):
    (run.path / "reference_matches.parquet").unlink()
    assert curation.explain(run, "leak")[0]["status"] == "reference_overlap"
    assert curation.verify(run).ok
    with pytest.raises(InputError, match="names are in"):
        curation.explain(run, "leak", show_reference=True)


@pytest.mark.parametrize(
    "file", ["manifest.parquet", "images.parquet", "identities.parquet", "run.json"]
)
def test_every_reader_refuses_a_changed_file(run, cli, tmp_path, file):
    whole = shutil.copytree(run.path, tmp_path / "whole")
    if file == "run.json":
        (run.path / file).write_text(json.dumps(run.record | {"run_id": "0"}))
    else:
        pl.read_parquet(run.path / file)[1:].write_parquet(run.path / file)
    out = ("--out", tmp_path / "out")
    for command in (
        ("export", run.path, "--format", "recordio", *out),
        ("validation", run.path, *out),
        ("train", run.path, *out),
        ("explain", run.path, "p000"),
        ("diff", whole, run.path),
        ("sweep", run.path),
    ):
        status, _, message = cli(*command)
        assert (status, f"has changed since it was written: {file}" in message) == (2, True)
    for reader in (curation.open_run, RunDataset):
        with pytest.raises(InputError, match="has changed"):
            reader(run)
    assert file in curation.verify(run).broken["accounted_for"][0]


def test_a_record_saved_with_other_white_space_is_the_same(run):
    (run.path / "run.json").write_text(
        json.dumps(run.record, indent=8, sort_keys=True), newline="\r\n"
    )
    assert curation.open_run(run).record == run.record


def test_the_changelogs_join_gives_the_old_columns(run, monkeypatch):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    monkeypatch.chdir(run.path.parent)
    joined = duckdb.sql(changelog.split("```")[1].removeprefix("sql")).pl()
    assert joined.sort("key").equals(run.named("images").sort("key").collect())
