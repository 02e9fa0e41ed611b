import json

import numpy as np
import polars as pl
import pytest

import curation
from curation import InputError
from tests.planted import REAL_NAME, People, unit, write


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("identity", [0.3, 0.65]),
        ("overlap", [0.25, 0.65]),
        ("copy", [0.4, 0.99]),
        ("neighbour", [0.82]),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"balance": "identities", "budget": 150, "holdout": 2}])
def test_its_counts_are_those_of_real_runs(planted, kind, values, settings):
    if settings:
        settings = settings | {"shares": {"asian": 0.5, "black": 0.25, "white": 0.25}}
    rows = curation.sweep(planted.curate("swept", **settings), [kind], values)["kept"][kind]
    assert [row["current"] for row in rows].count(True) == 1
    for row in rows:
        real = planted.curate("real", **settings, **{f"{kind}_threshold": row["threshold"]})
        counts = real.record["counts"]
        assert row["selected"] == {of: counts[of]["selected"] for of in ("identities", "images")}
        assert row["groups"] == counts["groups"]
        assert row["clean"] == {
            of: sum(counts[of][status] for status in ("selected", "over_budget", "held_out"))
            for of in ("identities", "images")
        }
    assert settings or len({str(row["clean"]) for row in rows}) == len(rows)


def test_false_alarms_equal_leaving_each_person_out(planted):
    alarms = curation.sweep(planted.run, ["overlap"], [0.15, 0.2, 0.25], 0.1)["false_alarms"]
    best = {"centre": [], "image": [], "copy": []}
    for name, photos in planted.reference.items():
        others = [each for other, each in planted.reference.items() if other != name]
        centres = unit(np.sum(others, axis=1))
        best["centre"].append((centres @ unit(photos.sum(axis=0))).max())
        best["image"].extend((photos @ centres.T).max(axis=1))
        best["copy"].extend((photos @ np.concatenate(others).T).max(axis=1))
    for check, scores in best.items():
        found, scores = alarms["checks"][check], np.array(scores)
        assert found["rates"] == pytest.approx([np.mean(scores > t) for t in (0.15, 0.2, 0.25)])
        assert 0 < found["rates"][1] < 1
        assert (
            np.mean(scores > found["threshold"])
            <= 0.1
            < np.mean(scores > found["threshold"] - 0.001)
        )


def test_the_command_covers_the_range_and_names_nobody(planted, cli):
    status, out, _ = cli("sweep", planted.run.path, "--json")
    result = json.loads(out)
    assert status == 0 and REAL_NAME not in out
    assert list(result["kept"]) == ["identity", "overlap"]
    assert [row["threshold"] for row in result["kept"]["overlap"]] == pytest.approx(
        np.linspace(0.3, 0.7, 9)
    )
    _, out, _ = cli("sweep", planted.run.path, "--vary", "identity", "--at", "0.4")
    selected = planted.run.record["counts"]["images"]["selected"]
    [line] = [line for line in out.splitlines() if line.startswith("0.5 (this run)")]
    assert f"/ {selected}" in line and "too few" in out


@pytest.mark.parametrize(
    "arguments", [["--at", "1.5"], ["--at", "nan"], ["--false-alarm-rate", "5"], ["--vary", "size"]]
)
def test_wrong_options_are_refused(planted, cli, arguments):
    status, out, message = cli("sweep", planted.run.path, *arguments)
    assert (status, out) == (2, "") and arguments[1] in message


def test_a_threshold_that_stops_a_run_does_not_stop_the_sweep(curate_sources):
    people = People()
    face = people.person()
    pool = {f"p{n}": people.near(people.near(face, 0.65), 0.95, 4) for n in range(6)}
    run = curate_sources("run", {"gan": pool}, holdout=2, identity_threshold=0.7)
    result = curation.sweep(run, at=[0.2])
    low, own = result["kept"]["identity"]
    assert "--holdout 2" in low["refused"] and own["selected"]["identities"] == 4
    assert result["false_alarms"] is None and "not checked" in result["notes"][0]
    with pytest.raises(InputError, match="no reference"):
        curation.sweep(run, ["copy"])


def test_an_unlabelled_reference_gives_no_rates_and_changed_inputs_are_refused(tmp_path):
    source = write(tmp_path / "gan.parquet", People().crowd(5))
    real = write(tmp_path / "real.parquet", People(1).crowd(5))
    pl.read_parquet(real).drop("identity").write_parquet(real)
    run = curation.clean(source, tmp_path / "run", real, cache=tmp_path / "cache")
    result = curation.sweep(run, at=[0.5])
    assert result["false_alarms"] is None and "identities" in result["notes"][0]
    write(source, People().crowd(4))
    with pytest.raises(InputError, match=r"gan has changed.*gan\.parquet"):
        curation.sweep(run)
