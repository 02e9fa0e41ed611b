"""--candidates and --preview."""

import numpy as np
import polars as pl
import pytest

import curation
from curation import InputError
from curation.pipeline.results.preview import interval
from curation.runs.summary import summarise
from tests.decisions.oracle import write_decisions
from tests.planted import People


def looked_at(run):
    return run.images.filter(pl.col("status") != "not_looked_at").collect()


def test_candidates_are_all_that_is_embedded_and_no_store_changes_them(drawn, thin, tmp_path):
    def clean(name, **settings):
        settings |= thin | {"quality": "off"}
        return curation.clean(drawn / "synthetic", tmp_path / name, drawn / "reference", **settings)

    run = clean("run", candidates=4)
    [source], seen = run.record["sources"], looked_at(run)
    assert seen.group_by("identity").n_unique()["content_hash"].to_list() == [4] * 67
    assert source["newly_embedded"] == 4 * 67 and run.images.collect().height == source["images"]
    assert run.record["counts"]["identities"]["reference_overlap"] == 3
    assert curation.verify(run).ok and curation.sweep(run, ["identity"], [0.4])
    assert clean("whole").record["sources"][0]["newly_embedded"] > 250
    assert clean("again", candidates=4).images.collect().equals(run.images.collect())


def test_a_preview_estimates_the_whole_and_is_no_training_set(curate, tmp_path):
    people = People()
    pool = people.crowd(400, 6)
    for images in list(pool.values())[::4]:
        images[0] = people.person()
    run = curate(pool, preview=120)
    assert looked_at(run)["identity"].n_unique() == 120 and curation.verify(run).ok
    [outliers] = [each for each in run.record["preview"] if each["status"] == "outlier"]
    assert 0.02 < outliers["low"] < 100 / 2400 < outliers["high"] < 0.07
    assert "not a training set" in summarise(run) and "Duplicates grow" in summarise(run)
    assert "This is a preview" in (run.path / "report.html").read_text()
    with pytest.raises(InputError, match="only a preview"):
        curation.export(run, tmp_path / "export", format="folders")


def test_intervals_cover_the_truth_when_whole_identities_fail_together():
    rng, sizes = np.random.default_rng(0), np.full(150, 20)
    found = [interval(sizes * (rng.random(150) < 0.1), sizes) for _ in range(400)]
    assert 0.92 < np.mean([low <= 0.1 <= high for _, low, high in found]) < 0.98


def test_a_preview_takes_the_place_of_no_full_run(curate, tmp_path):
    run = curate(People().crowd(6))
    source, other = run.sources[0].path, tmp_path / "preview"
    with pytest.raises(InputError, match="would replace the full run"):
        curation.clean(source, run.path, preview=3)
    assert curation.open_run(run.path).record == run.record
    for count in (3, 4):
        assert looked_at(curation.clean(source, other, preview=count)).height == 8 * count
    assert curation.open_runs(tmp_path).runs.filter("latest").collect()["run"][0] == str(run.path)


def test_decisions_outside_a_preview_are_not_in_its_rates(curate, tmp_path):
    pool = People().crowd(12)
    plain = curate(pool, preview=4)
    others = set(pool) - set(looked_at(plain)["identity"])
    decisions = write_decisions(tmp_path / "decisions.csv", [(name, "drop") for name in others])
    assert curate(pool, preview=4, decisions=decisions).record["preview"] == plain.record["preview"]
