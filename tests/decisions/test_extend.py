import pytest

import curation
from curation.errors import InputError
from tests.planted import People, assert_promises, poor_photo, statuses, unit, write


def labels(run):
    return dict(run.manifest.select("identity", "label").collect().rows())


def keys(run):
    return set(run.manifest.collect()["key"])


def test_new_identities_come_after_the_old_and_evict_none(curate):
    people = People(width=512)
    pool = people.crowd(7)
    first = curate(pool, budget=24, holdout=1)
    twin = next(iter(labels(first)))
    pool |= people.crowd(2, prefix="a") | {"a_twin": people.near(unit(pool[twin].sum(0)), 0.9, 20)}
    # This cut would now clean away about half of the old images.
    run = curate(pool, budget=32, holdout=1, stranger_cut=0.828, extend=first.path)
    assert labels(run) == labels(first) | {"a000": 6, "a001": 7}
    assert keys(first) <= keys(run) and run.manifest.collect()["label"].is_sorted()
    assert run.images.drop_nulls("overruled").collect().height
    assert statuses(first, "identities").items() <= statuses(run, "identities").items()
    assert_promises(run, pool)
    assert curation.sweep(run, ["identity"], [0.5])["kept"]["identity"][0]["selected"] == {
        "identities": 8,
        "images": len(keys(run)),
    }


def test_what_breaks_a_promise_or_is_taken_back_goes_and_leaves_no_gap(curate, decided):
    people = People(width=512)
    pool = people.crowd(5)
    pool["p000"][0] = people.person()
    first = curate(pool, decisions=decided(("p000", "keep", {"key": "p000/000"})))
    real = {"real": people.near(unit(pool["p001"].sum(axis=0)), 0.9, 5)}
    run = curate(pool, real, extend=first.path, decisions=decided())
    assert labels(run) == {"p000": 0, "p004": 1, "p002": 2, "p003": 3}
    assert "p000/000" in keys(first) - keys(run)
    counts = run.record["extends"]
    assert [counts[name] for name in ("identities_kept", "images_kept", "relabelled")] == [4, 31, 1]


def test_a_copy_that_the_run_dropped_brings_no_conflict_back(curate):
    people = People(width=512)
    second = people.near(first := people.person(), 0.47)
    # Its last image pulls a's centre over the threshold against b, and copies a real photo.
    pool = {"a": people.near(first, 0.9, 6), "b": people.near(second, 0.9, 4)}
    pool["a"][5] = people.near(unit(first + 3 * second), 0.75)
    real = people.crowd(2, images=30, prefix="real")
    real["real000"][0] = poor_photo(real["real000"], pool["a"][5])
    assert statuses(curate(pool), "identities")["b"] == "duplicate_identity"
    before = curate(pool, real, max_images=5, choose_images="farthest")
    assert set(labels(before)) == {"a", "b"}
    assert keys(curate(pool, real, max_images=5, extend=before.path)) == keys(before)


def test_a_recipe_extends_its_own_latest_run(tmp_path):
    people = People()
    pool, catalog = people.crowd(3), tmp_path / "data_catalog.yaml"
    catalog.write_text(
        "datasets: {pool: pool.parquet}\nrecipes: {r: {sources: pool, settings: {extend: latest}}}"
    )
    runs = []
    for more in ({}, {}, people.crowd(1, prefix="a"), {}):
        write(tmp_path / "pool.parquet", pool := pool | more)
        runs.append(curation.run("r", catalog))
    assert runs[0].path == runs[1].path != runs[2].path == runs[3].path
    assert labels(runs[2]) == labels(runs[0]) | {"a000": 3}

    with pytest.raises(InputError, match="run of pool, and none of its images is in other"):
        curation.clean(write(tmp_path / "other.parquet", pool), tmp_path / "o", extend=runs[0].path)
    with pytest.raises(InputError, match=r"--extend: .* is not a run"):
        curation.run("r", catalog, extend=tmp_path / "typo")


def test_images_stay_candidates_and_merged_ones_export(drawn, thin, decided, tmp_path):
    source = drawn / "synthetic"
    first = curation.clean(source, tmp_path / "run", labeller="none", quality="off", **thin)
    one, other, emptied = list(labels(first))[:3]
    moves = [
        (emptied, "move", {"key": key, "target": one})
        for key in first.images.filter(identity=emptied).collect()["key"]
    ]
    had, file = keys(first), decided((other, "merge", {"target": one}), *moves)
    settings = {"extend": first.path, "decisions": file, "candidates": 3, "labeller": "none"}
    run = curation.clean(source, first.path, quality="off", **settings, **thin)
    assert {key for key in had if not key.startswith(other)} <= keys(run)
    assert statuses(run, "identities")[emptied] == "too_few_images"
    assert curation.verify(run).ok
    curation.export(run, tmp_path / "export", format="folders")
    assert len(list(tmp_path.glob("export/*/*.jpg"))) == len(keys(run))
