"""Planted faults in embedding tables, each with the verdict that it must get."""

import numpy as np
import polars as pl
import pytest

import curation
from curation import InputError
from tests.planted import People, assert_promises, poor_photo, row, statuses, table, unit, write


@pytest.fixture
def people():
    return People()


@pytest.mark.parametrize("cleaner", ["dbscan", "hdbscan"])
def test_an_intruder_goes_and_true_images_stay(curate, people, cleaner):
    pool = people.crowd(12)
    pool["p000"] = np.vstack([pool["p000"], people.person()])
    verdicts = statuses(curate(pool, cleaner=cleaner))
    assert verdicts.pop("p000/008") == "outlier"
    assert set(verdicts.values()) == {"selected"}


def test_an_intruder_with_one_lucky_neighbour_is_cut(curate, people):
    pool = people.crowd(30, images=12)
    person = people.person()
    images = people.near(person, 0.8, 12)
    lucky = unit(images[0] - 0.8 * person)
    pool["host"] = np.vstack([images, people.near(lucky, 0.8)])
    assert pool["host"][12] @ images[0] > 0.3
    verdict = row(curate(pool), "images", key="host/012")
    assert (verdict["status"], verdict["reason"]) == ("outlier", "no_nearer_than_strangers")
    assert statuses(curate(pool, stranger_cut=-1))["host/012"] == "selected"


def test_repeated_copies_of_a_stranger_do_not_outvote_an_identity(curate, people):
    pool = people.crowd(12, images=4)
    pool["p000"] = np.vstack([pool["p000"], *[people.person()] * 6])
    run = curate(pool)
    verdicts = [statuses(run)[f"p000/{n:03}"] for n in range(10)]
    assert verdicts == ["selected"] * 4 + ["outlier"] + ["duplicate_image"] * 5
    assert row(run, "images", key="p000/009")["matched_key"] == "p000/004"


def test_identities_too_small_for_dbscan(curate, people):
    pool = people.crowd(3) | {
        "single": [people.person()],
        "pair": people.near(people.person(), 0.9, 2),
        "strangers": [people.person(), people.person()],
    }
    admitted = statuses(curate(pool, min_images=1), "identities")
    assert (admitted["single"], admitted["pair"]) == ("selected", "selected")
    assert admitted["strangers"] == "too_few_images"
    verdicts = statuses(curate(pool))
    assert {verdicts[key] for key in ("single/000", "pair/001", "strangers/000")} == {
        "too_few_images"
    }


@pytest.mark.parametrize("similarity", [1.0, 0.6])
def test_one_image_near_a_real_person_is_caught_though_its_centre_is_not(
    curate, people, similarity
):
    real, pool = people.crowd(5, prefix="real"), people.crowd(12, images=9)
    centre, host = unit(real["real002"].sum(axis=0)), unit(pool["p000"].sum(axis=0))
    leak = unit(similarity * centre + np.sqrt(1 - similarity**2) * host)
    pool["p000"] = np.vstack([pool["p000"], leak])
    run = curate(pool, real)
    verdict = row(run, "images", key="p000/009")
    assert (verdict["status"], verdict["matched_identity"]) == ("reference_overlap", "real002")
    assert verdict["score"] == pytest.approx(leak @ centre, abs=1e-5)
    assert row(run, "identities", identity="p000")["selected_images"] == 9


def test_a_leaked_identity_goes_whole_and_evicts_nobody(curate, people):
    person = people.person()
    leaked = people.near(person, 0.65)
    away = unit(leaked - 0.65 * person)
    pool = {"leaked": people.near(leaked, 0.95, 20), "innocent": people.near(away, 0.95, 5)}
    run = curate(pool, {"someone": people.near(person, 0.95, 8)})
    assert statuses(run, "identities") == {"leaked": "reference_overlap", "innocent": "selected"}
    assert {v for k, v in statuses(run).items() if "leaked" in k} == {"reference_overlap"}


def test_a_near_copy_is_replaced_and_its_original_named(curate, people):
    pool, real = people.crowd(12), people.crowd(4, images=20, prefix="real")
    real["real001"][7] = poor_photo(real["real001"], people.near(pool["p003"][2], 0.85))
    run = curate(pool, real, budget=95)
    verdict = row(run, "images", key="p003/002")
    assert (verdict["reason"], verdict["matched_key"]) == ("copy_of_reference", "real001/007")
    assert run.images.filter(status="selected").collect()["copy_checked"].to_list() == [True] * 95


def test_each_image_of_a_reference_without_identities_is_a_person(tmp_path, people):
    pool = people.crowd(5)
    photos = {"x": [people.near(unit(pool["p001"].sum(axis=0)), 0.6), *people.crowd(1)["p000"][:1]]}
    table(photos).drop("identity").write_parquet(tmp_path / "real.parquet")
    source = write(tmp_path / "pool.parquet", pool)
    run = curation.clean(source, tmp_path / "run", tmp_path / "real.parquet")
    verdict = row(run, "identities", identity="p001")
    assert (verdict["status"], verdict["matched_identity"]) == ("reference_overlap", "x/000")


def test_a_chain_keeps_both_ends_and_names_the_partner(curate, people):
    ends = people.person(), people.person()
    pool = {name: people.near(end, 0.95, 4) for name, end in zip("ac", ends, strict=True)}
    pool["b"] = people.near(unit(sum(ends)), 0.95, 20)
    run = curate(pool)
    assert statuses(run, "identities") == {
        "a": "selected",
        "b": "duplicate_identity",
        "c": "selected",
    }
    loser = row(run, "identities", identity="b")
    partner = unit(pool[loser["matched_identity"]].sum(axis=0))
    assert loser["score"] == pytest.approx(partner @ unit(pool["b"].sum(axis=0)), abs=1e-5)
    assert run.record["separation"]["upper_bound"] == 2


def test_of_two_duplicates_the_one_with_more_images_stays(curate, people):
    person = people.person()
    pool = {"few": people.near(person, 0.9, 4), "many": people.near(person, 0.9, 7)}
    assert statuses(curate(pool), "identities") == {"few": "duplicate_identity", "many": "selected"}


def test_an_image_stands_under_one_label_only(curate, people):
    ends = people.person(), people.person()
    shared = unit(1.2 * ends[0] + ends[1])
    pool = {n: np.vstack([people.near(e, 0.9, 9), shared]) for n, e in zip("ab", ends, strict=True)}
    verdicts = statuses(curate(pool))
    assert (verdicts["a/009"], verdicts["b/009"]) == ("selected", "duplicate_image")


def test_the_budget_keeps_every_identity_and_is_spread_evenly(curate, people):
    pool = people.crowd(6, images=20) | people.crowd(4, images=4, prefix="small")
    run = curate(pool, budget=76)
    assert sorted(run.identities.collect()["selected_images"]) == [4] * 4 + [10] * 6
    assert_promises(run, pool)
    assert curate(pool, budget=20).manifest.collect()["identity"].n_unique() == 6
    assert curate(pool, max_identities=2).manifest.collect()["identity"].n_unique() == 2


def test_varied_images_come_first_and_near_identical_ones_last(curate, people):
    person = people.person()
    varied = people.near(person, 0.75, 6)
    pool = {"a": np.vstack([varied, people.near(people.near(person, 0.95), 0.995, 10)])}
    keys = set(curate(pool, budget=7).manifest.collect()["key"])
    assert keys > {f"a/{n:03}" for n in range(6)}


def test_repeats_of_the_central_image_are_marked_and_inside_the_budget(curate, people):
    pool = people.crowd(4, images=10)
    for images in pool.values():
        images[5] = unit(images.sum(axis=0))
    run = curate(pool, budget=40, repeat_central=5)
    manifest = run.manifest.collect()
    assert manifest.height == 40
    assert manifest.filter("repeat")["key"].to_list() == [
        f"{n}/005" for n in pool for _ in range(5)
    ]
    assert curation.verify(run).ok


def test_held_out_identities_are_checked_and_not_in_the_manifest(curate, people):
    pool = people.crowd(10)
    run = curate(pool, people.crowd(3, prefix="real"), holdout=3, budget=30)
    held = run.images.filter(status="held_out").collect()
    assert (held.height, held["identity"].n_unique(), held["copy_checked"].all()) == (24, 3, True)
    assert set(run.manifest.collect()["identity"]) == set(pool) - set(held["identity"])
    with pytest.raises(InputError, match="holdout"):
        curate(pool, holdout=10)


def test_identities_are_keyed_by_source(tmp_path, people):
    sources = []
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        sources.append(write(tmp_path / folder / "pool.parquet", people.crowd(3)))
    run = curation.clean(sources, tmp_path / "run")
    classes = run.manifest.select("source", "identity", "label").unique().sort("label").collect()
    assert classes.rows() == [
        (f"{folder}/pool", f"p00{n}", 3 * place + n)
        for place, folder in enumerate(("one", "two"))
        for n in range(3)
    ]
    notes = " ".join(run.record["notes"])
    assert "overlap with real people was not checked" in notes
    assert "names no model" in notes
    assert "ethnicity is null" in notes


def test_row_and_source_order_change_nothing(tmp_path, people):
    common = people.person()
    pools = [
        {f"p{n}": people.near(people.near(common, 0.72), 0.85, 9) for n in range(20)} for _ in "ab"
    ]
    files = []
    for seed in (1, 2):
        folder = tmp_path / str(seed)
        folder.mkdir()
        for name, pool in zip("ab", pools, strict=True):
            table(pool).sample(fraction=1, shuffle=True, seed=seed).write_parquet(
                folder / f"{name}.parquet"
            )
        sources = sorted(folder.iterdir(), reverse=seed == 2)
        run = curation.clean(sources, folder / "run", budget=50, cache=folder / "cache")
        files.append([pl.read_parquet(path) for path in sorted(run.path.glob("*.parquet"))])
    assert "duplicate_identity" in statuses(run).values()
    assert all(one.equals(other) for one, other in zip(*files, strict=True))
