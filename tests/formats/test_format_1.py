"""Everything that users stored with format 1 opens, whole."""

import json

import polars as pl
import pytest

import curation
from tests.review.visitor import Visitor

LATEST = "runs/nightly/latest"
THIN = {"model": "thin.safetensors", "align": "never", "precision": "fp32", "cache": "store"}


@pytest.mark.parametrize("folder", [LATEST, "table-run"])
def test_a_run_opens_with_every_row_and_key(format_1, folder):
    run = curation.open_run(folder)
    for file in run.path.glob("*.parquet"):
        stored = pl.read_parquet(file)
        assert run.table(file.stem).select(stored.columns).collect().equals(stored)
    for key, value in json.loads((run.path / "run.json").read_text()).items():
        assert run.record[key] == value
    assert curation.verify(run).ok


def test_every_command_reads_a_run(format_1):
    [leaked] = curation.explain(LATEST, "White/Female/13", show_reference=True)
    assert (leaked["status"], leaked["matched_identity"]) == ("reference_overlap", "Real_Person_0")
    assert curation.diff(LATEST, LATEST)["images"]["stayed"] == 33
    [kept] = curation.sweep(LATEST, ["identity"], [0.5])["kept"]["identity"]
    assert kept["selected"] == {"identities": 10, "images": 33}
    exported = curation.export(LATEST, "export", format="recordio")
    assert (exported["num_classes"], exported["num_image"]) == (10, 33)
    assert not list((format_1 / "export").glob("*/"))


def test_the_catalog_runs_on_the_store_and_embeds_nothing(format_1):
    old = curation.open_run(LATEST)
    new = curation.run("nightly", out="again")
    datasets = new.record["sources"] + new.record["references"]
    assert [each["newly_embedded"] for each in datasets] == [0, 0]
    assert new.record["gates"].items() >= old.record["gates"].items()
    assert new.record["counts"]["identities"].items() >= old.record["counts"]["identities"].items()


def test_the_store_lists_all_that_it_held(format_1, cli):
    held = json.loads(cli("cache", "--cache", "store", "--json")[1])
    assert [each["images"] for each in held["models"]] == [67]
    assert [each["images"] for each in held["datasets"]] == [58, 9, 57]


def test_a_table_is_curated_as_it_was(format_1):
    old = curation.open_run("table-run").images.select("key", "status").collect()
    new = curation.clean("table.parquet", "table-run", quality="off", cache="store")
    assert new.images.select("key", "status").collect().equals(old)


def test_a_probe_labels_as_one_fitted_now(format_1):
    curation.probe("generated", "new.json", **THIN)
    labels = [
        curation.clean("real", "run", labeller=probe, quality="off", **THIN)
        .identities.select("ethnicity", pl.col("ethnicity_confidence").round(2))
        .collect()
        for probe in ("probe.json", "new.json")
    ]
    assert labels[0]["ethnicity"].null_count() == 0
    assert labels[0].equals(labels[1])


def test_a_run_gives_its_reference_matches(format_1):
    matches = curation.open_run(LATEST).table("reference_matches").collect()
    assert matches["matched_identity"].to_list() == ["Real_Person_0"] * 5
    assert matches["key"].null_count() == 1


@pytest.mark.parametrize(
    "edit", [lambda rows: rows[1:], lambda rows: rows.with_columns(pl.col("label") * 2)]
)
def test_an_edited_manifest_is_refused(format_1, edit):
    manifest = format_1 / LATEST / "manifest.parquet"
    edit(pl.read_parquet(manifest)).write_parquet(manifest)
    with pytest.raises(curation.InputError, match="has changed"):
        curation.export(LATEST, "again", format="folders")


def test_a_run_keeps_the_cleaning_that_it_had(format_1):
    run = curation.open_run(LATEST)
    assert list(run.neighbour_thresholds.values()) == [0.3]
    assert (run.settings.near_copy_threshold, run.settings.second_person_threshold) == (1, 0)


def test_a_run_that_moved_with_its_grown_data_is_verified_and_exported(format_1, monkeypatch):
    moved = format_1.rename(format_1.with_name("moved"))
    monkeypatch.chdir(moved)
    photo = next(moved.glob("generated/**/*.jpg"))
    photo.with_name("new.jpg").write_bytes(photo.read_bytes() + b"\0")
    assert curation.open_run(LATEST).settings.cache == moved / "store"
    assert curation.verify(LATEST).ok
    assert curation.export(LATEST, "again", format="folders", real="real")["real_images"] == 9


def test_views_join_both_formats_and_name_no_real_person(format_1):
    curation.run("nightly")
    views = curation.open_runs("runs")
    sql = "SELECT format_version, latest, count(*) FROM images GROUP BY ALL ORDER BY ALL"
    assert views.duckdb().sql(sql).fetchall() == [(1, False, 58), (2, True, 58)]
    for table in (views.images, views.identities):
        assert "Real_Person" not in table.collect().write_csv()
    row = views.manifest.collect().row(0, named=True)
    assert curation.read_image(row["run"], row).size == (112, 112)


def test_a_run_is_reviewed_and_curated_again(format_1):
    visitor = Visitor(curation.open_run("runs/nightly/latest"))
    [card, *_] = visitor.cards("identities?status=duplicate_identity")
    assert "base64" in card.markup and visitor.cards("queue?check=duplicates")
    visitor.press(card, "k")
    assert visitor.apply() is None and visitor.card("changes", card.name)
