"""Each action, on planted people."""

import numpy as np
import polars as pl
import pytest

import curation
from curation.errors import InputError
from curation.pipeline.overlap_check import OverlapCheck
from curation.runs.mirror import private_files
from curation.runs.privacy import with_withheld
from curation.runs.record import save_record
from tests.planted import People, poor_photo, row, statuses, unit


@pytest.fixture
def people():
    return People(width=512)


def test_keeping_a_duplicate_evicts_nobody_and_keeping_the_winner_admits_nobody(
    curate, decided, people, cli
):
    first, second = people.person(), people.person()
    pool = {"a": people.near(first, 0.9, 6), "a2": people.near(first, 0.9, 5)}
    pool |= {"b": people.near(second, 0.9, 6), "b2": people.near(second, 0.9, 5)}
    # With these two kept, a2 is the larger.
    pool["a2"] = np.vstack([pool["a2"], people.person(), people.person()])
    images = [("a2", "keep", {"key": f"a2/00{n}"}) for n in (5, 6)]
    run = curate(pool, decisions=decided(("a2", "keep"), ("b", "keep"), *images))
    assert statuses(run, "identities") == dict.fromkeys(pool, "selected") | {
        "b2": "duplicate_identity"
    }
    assert run.waivers.select("identity", "matched_identity").collect().rows() == [("a2", "a")]
    assert row(run, "identities", identity="a2")["overruled"] == "centre_near_identity"
    assert row(run, "images", key="a2/005")["overruled"] == "outside_cluster"
    status, out, _ = cli("verify", run.path)
    assert status == 0 and "Waived: pool: a2 at 0.9" in out

    [own] = [
        r for r in curation.sweep(run, ["identity"], [0.5])["kept"]["identity"] if r["current"]
    ]
    assert own["selected"] == {"identities": 3, "images": 19}


def test_a_merged_identity_is_checked_as_one_and_not_split(curate, decided, people):
    pool, real = people.crowd(6), people.crowd(2, prefix="real")
    pool["p001"][0], pool["p001"][1] = people.person(), pool["p000"][0]
    pool["p002"][0] = pool["p003"][0] * -1
    # Neither half is too near the real person, but together they are.
    for name in ("left", "right"):
        pool[name] = people.near(people.near(unit(real["real000"].sum(axis=0)), 0.45), 0.95, 5)
    rows = [
        ("p001", "merge", {"target": "p000"}),
        ("p001", "move", {"key": "p001/001", "target": "p000"}),
        ("left", "merge", {"target": "right"}),
        ("p002", "move", {"key": "p002/000", "target": "p001"}),
        ("p004", "drop"),
        ("p005", "drop", {"key": "003"}),
    ]
    before, run = curate(pool, real), curate(pool, real, decisions=decided(*rows))
    assert statuses(before, "identities")["right"] == "selected"
    assert statuses(run, "identities")["right"] == "reference_overlap"
    merged = run.images.filter(identity="p000").collect()
    assert dict(merged["status"].value_counts().rows()) == {
        "selected": 15,
        "outlier": 1,
        "duplicate_image": 1,
    }
    moved = row(run, "images", key="p002/000")
    assert (moved["decision"], moved["moved_from"]) == ("move", "p002")
    assert row(run, "identities", status="merged", identity="p001")["matched_identity"] == "p000"
    assert run.record["counts"]["images"]["dropped_by_user"] == 9
    assert curation.verify(run).ok

    [answer] = curation.explain(run, "p001/003")
    assert [each["action"] for each in answer["decisions"]] == ["merge"]
    change = curation.diff(before, run)
    assert change["decisions"]["added"]["count"] == 6
    assert change["identities"]["went"]["decided"] == 3


def test_what_is_kept_gets_its_place_in_a_full_budget(curate, decided, people):
    pool, limits = people.crowd(10), {"budget": 12, "holdout": 2, "choose": "random"}
    before = statuses(curate(pool, **limits), "identities")
    left_out, held = (
        next(name for name in pool if before[name] == status)
        for status in ("over_budget", "held_out")
    )
    keys = [f"{left_out}/00{n}" for n in range(5)]
    rows = [(held, "keep"), *((left_out, "keep", {"key": key}) for key in keys)]
    manifest = curate(pool, decisions=decided(*rows), **limits).manifest.collect()
    assert manifest.height == 12 and held in manifest["identity"] and {*keys} <= {*manifest["key"]}


def test_a_note_waives_one_real_person_and_nothing_else(curate, decided, people, cli):
    faces = {f"Real_{n}": people.person() for n in range(5)}
    real = {name: people.near(face, 0.9, 12) for name, face in faces.items()}
    pool = people.crowd(3)
    for name, face in (("noted", faces["Real_0"]), ("bare", faces["Real_1"])):
        pool[name] = people.near(people.near(face, 0.72), 0.9, 8)
    pool["between"] = people.near(unit(faces["Real_2"] + faces["Real_3"]), 0.9, 8)
    pool["noted"][0] = real["Real_0"][0]
    pool["noted"][1] = unit(pool["noted"][1] + faces["Real_4"])
    real["Real_4"][0] = poor_photo(real["Real_4"], pool["p000"][0])
    note = {"note": "=A look-alike"}
    rows = [("noted", "keep", note), ("bare", "keep"), ("between", "keep", note)]
    run = curate(pool, real, decisions=decided(*rows, ("p000", "keep", note | {"key": "p000/000"})))

    outcomes = dict(run.decisions.select("identity", "outcome").collect().rows())
    assert outcomes == {
        "noted": "applied",
        "p000": "applied",
        "bare": "needs_note",
        "between": "blocked",
    }
    reasons = run.images.filter(identity="noted").collect()["reason"].to_list()
    assert reasons == ["copy_of_reference", "image_near_reference", *["selected"] * 6]
    waived = {"overlapping_identities": 1, "overlapping_images": 7, "pairs": 0}
    assert run.record["decisions"]["waived"] == waived
    assert any("waived for 1 identity and 7 images" in each for each in run.record["notes"])
    status, out, _ = cli("verify", run.path)
    assert status == 0 and out.count("Waived: ") == 8
    shown = out + cli("explain", run.path, "noted")[1] + str(run.waivers.collect().rows())
    assert "A look-alike" in shown and "Real_" not in shown

    # A waiver that no decision backs waives nothing.
    table = run.path / "decision_outcomes.parquet"
    pl.read_parquet(table).with_columns(note=pl.lit(None, pl.String)).write_parquet(table)
    save_record(run.path, run.record)
    assert curation.verify(run).broken["no_overlap"]


def test_decisions_are_in_the_id_and_stale_ones_are_reported(curate, decided, people, caplog):
    pool = people.crowd(4)
    before = curate(pool)
    content = row(before, "images", key="p000/000")["content_hash"]
    rows = [
        ("p000", "drop", {"key": "p000/000", "content_hash": content}),
        ("p000", "drop", {"key": "p000/001", "content_hash": content}),
        ("p001", "drop", {"key": "p000/002"}),
        ("nobody", "keep"),
        ("p002", "merge", {"target": "nobody"}),
    ]
    run, again = (
        curate(pool, decisions=decided(*rows)),
        curate(pool, decisions=decided(*rows[::-1])),
    )
    assert before.record["run_id"] != run.record["run_id"] == again.record["run_id"]
    assert [key for key, status in statuses(run).items() if status != "selected"] == ["p000/000"]
    stale = {"gone": 2, "changed": 1, "no_target": 1, "needs_note": 0, "blocked": 0}
    assert run.record["decisions"]["not_applied"] == stale
    assert "lines 4, 5: the identity or image is not in the sources" in caplog.text


def test_a_row_must_say_whom_it_means(curate_sources, decided, people, tmp_path):
    sources = {name: people.crowd(3, prefix="") for name in ("one", "two")}
    del sources["two"]["002"]
    for number, (rows, message) in enumerate(
        [
            ([("000", "drop")], "line 2: one and two each have '000'"),
            ([("2", "drop")], "line 2: no source has '2', but one has '002'"),
            ([("002", "drop"), ("002", "keep", {"key": "000", "source": "one"})], "2 .* line 3"),
        ]
    ):
        with pytest.raises(InputError, match=message):
            curate_sources(f"bad{number}", sources, decisions=decided(*rows))
    run = curate_sources("run", sources, decisions=decided(("000", "drop", {"source": "two"})))
    assert row(run, "identities", status="dropped_by_user")["source"] == "two"
    with pytest.raises(InputError, match="would replace --decisions"):
        own = run.path / "decision_outcomes.parquet"
        curation.clean([each.path for each in run.sources], run.path, decisions=own)


@pytest.mark.parametrize("preview", [None, 3])
@pytest.mark.parametrize(
    "decision",
    [
        ("Real_000", "drop"),
        ("Real_000", "merge", {"target": "p001"}),
        ("p001", "merge", {"target": "Real_000"}),
    ],
)
def test_no_decision_brings_out_the_name_of_a_leak(curate, decided, people, decision, preview):
    real, pool = people.crowd(3, prefix="Real_"), people.crowd(14)
    without = curate(pool, real)
    pool["Real_000"] = people.near(unit(real["Real_000"].sum(axis=0)), 0.85, 8)
    run = curate(pool, real, decisions=decided(decision), preview=preview)
    named = with_withheld(run, run.images).filter(suspect=False).collect().write_csv()
    changes = [curation.diff(other, run) for other in (without, curate(pool))]
    assert "Real_" not in named + str(changes) + (run.path / "report.html").read_text()


def test_a_run_is_shared_without_its_notes_and_keeps_its_waivers(curate, decided, people):
    real, pool = people.crowd(3, prefix="Real_"), people.crowd(4)
    pool["alike"] = people.near(people.near(unit(real["Real_000"].sum(axis=0)), 0.7), 0.9, 8)
    rows = [("p000", "drop"), ("alike", "keep", {"note": "Not Real_000"}), ("p001", "keep")]
    run = curate(pool, real, decisions=decided(*rows))
    assert run.decisions.collect()["note"].to_list() == ["Not Real_000", None, None]
    private = {file.name for file in run.path.iterdir() if not file.stat().st_mode & 0o077}
    assert private == private_files(run.record)
    for name in private:
        (run.path / name).unlink()
    assert not any("Real_" in pl.read_parquet(f).write_csv() for f in run.path.glob("*.parquet"))
    assert curation.verify(run).ok
    assert statuses(curate(pool, real, extend=str(run.path)), "identities")["alike"] == "selected"


def test_a_note_does_not_waive_a_whole_folder_of_strangers(curate, decided, people, monkeypatch):
    real = {age: np.array([people.person() for _ in range(12)]) for age in ("25", "26")}
    pool = people.crowd(4)
    pool["one"] = people.near(people.near(real["26"][0], 0.7), 0.9, 8)
    pool["two"] = people.near(unit(real["25"][0] + real["25"][1]), 0.9, 8)
    decisions = decided(*((name, "keep", {"note": "A look-alike"}) for name in ("one", "two")))
    run = curate(pool, real, decisions=decisions)
    assert run.decisions.collect()["outcome"].to_list() == ["applied", "blocked"]
    assert curation.verify(run).ok

    monkeypatch.setattr(OverlapCheck, "individuals", np.zeros(24, int))
    [problem] = curation.verify(curate(pool, real, decisions=decisions)).broken["no_overlap"]
    assert "two is near more real people" in problem
