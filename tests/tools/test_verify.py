"""`curate verify` must fail on a run that was tampered with, in each way."""

import json

import polars as pl
import pytest

import curation
from tests.planted import People, unit, write


@pytest.fixture
def run(curate):
    people = People()
    pool, real = people.crowd(12), people.crowd(3, images=20, prefix="real")
    pool["twin"] = people.near(unit(pool["p000"].sum(axis=0)), 0.85, 4)
    pool["leaked"] = people.near(unit(real["real000"].sum(axis=0)), 0.85, 4)
    pool["p001"][0] = unit(unit(pool["p001"].sum(axis=0)) + unit(real["real001"].sum(axis=0)))
    real["real002"][0] = pool["p002"][0]
    return curate(pool, real, max_images=7, budget=84)


def edit(run, name, change):
    path = run.path / f"{name}.parquet"
    change(pl.read_parquet(path)).write_parquet(path)


def set_setting(run, **settings):
    run.record["settings"] |= settings
    (run.path / "run.json").write_text(json.dumps(run.record))


def smuggle(run, prefix):
    """Put dropped images in the manifest."""
    rows = run.images.filter(pl.col("key").str.starts_with(prefix)).collect()
    rows = rows.select("source", "identity", "key", "content_hash", repeat=False)
    edit(run, "manifest", lambda table: pl.concat([table, rows], how="diagonal"))


def set_status(run, key, status):
    new = pl.when(pl.col("key") == key).then(pl.lit(status, pl.String)).otherwise("status")
    edit(run, "images", lambda table: table.with_columns(status=new))


def change_source(run):
    write(run.sources[0].path, People(9).crowd(12))


TAMPERING = {
    "over budget": ("budget", "over a budget", lambda run: set_setting(run, budget=50)),
    "too few": ("budget", "too few images", lambda run: edit(run, "manifest", lambda t: t[5:])),
    "not full": ("budget", "not full", lambda run: set_setting(run, budget=99, max_images=None)),
    "duplicate identity": ("separation", "twin", lambda run: smuggle(run, "twin/")),
    "leaked identity": ("no_overlap", "centres of selected", lambda run: smuggle(run, "leaked/")),
    "leaked image": ("no_overlap", "p001/000", lambda run: smuggle(run, "p001/000")),
    "copy": ("no_overlap", "reference image", lambda run: smuggle(run, "p002/000")),
    "lost row": ("accounted_for", "no row", lambda run: edit(run, "images", lambda t: t[1:])),
    "doubled row": (
        "accounted_for",
        "more than one row",
        lambda run: edit(run, "images", lambda t: pl.concat([t, t[:1]])),
    ),
    "made-up status": ("accounted_for", "valid", lambda run: set_status(run, "twin/000", "fine")),
    "no status": ("accounted_for", "valid", lambda run: set_status(run, "twin/000", None)),
    "false status": (
        "accounted_for",
        "not in the manifest",
        lambda run: set_status(run, "twin/000", "selected"),
    ),
    "label gap": (
        "accounted_for",
        "0 to C-1",
        lambda run: edit(run, "manifest", lambda t: t.with_columns(pl.col("label") + 1)),
    ),
    "lost identity": (
        "accounted_for",
        "identities.parquet",
        lambda run: edit(run, "identities", lambda t: t[1:]),
    ),
    "lost file": ("accounted_for", "missing", lambda run: (run.path / "manifest.parquet").unlink()),
    "changed source": ("accounted_for", "changed", change_source),
}


def test_an_untouched_run_passes(run, cli):
    status, out, _ = cli("verify", run.path)
    assert (status, out.count("holds")) == (0, 4)


@pytest.mark.parametrize(("promise", "words", "tamper"), TAMPERING.values(), ids=TAMPERING)
def test_tampering_breaks_its_promise(run, cli, promise, words, tamper):
    tamper(run)
    status, out, _ = cli("verify", run.path, "--json")
    assert status == 1
    assert words in " ".join(json.loads(out)["broken"][promise])
    assert "real00" not in out


def test_clean_centres_are_checked_as_well_as_selected_ones(curate):
    people = People(width=512)
    towards = people.person()
    pool = {
        name: [*people.near(people.person(), 0.9, 5), *people.near(towards, 0.9, 4)]
        for name in "ab"
    }
    run = curate(pool, identity_threshold=0.3, check_identities=False)
    assert curation.verify(run).ok
    edit(
        run, "images", lambda t: t.with_columns(pl.col("status").replace("outlier", "over_budget"))
    )
    [problem] = curation.verify(run).broken["separation"]
    assert "clean images" in problem


def test_without_a_reference_overlap_is_said_to_be_unchecked(curate, cli):
    assert "not checked" in cli("verify", curate(People().crowd(3)).path)[1]
