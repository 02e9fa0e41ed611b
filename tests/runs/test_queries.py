"""Every query of docs/queries.md, against a recipe's real runs with a planted decline."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import curation
from curation.errors import GateError
from curation.runs.record import save_record
from tests.planted import People, unit, write

PAGE = (Path(__file__).parents[2] / "docs/queries.md").read_text()
SECTIONS = {
    section.partition("\n")[0]: dict(re.findall(r"```(\w+)\n(.*?)```", section, re.S))
    for section in PAGE.split("\n## ")[1:]
}
CATALOG = """
settings: {cache: cache, budget: 150, neighbour_threshold: 0.3}
datasets: {diffusion: diffusion.parquet, gan: gan.parquet}
references: {real: real.parquet}
recipes:
  nightly: {sources: [diffusion, gan], references: [real], gates: {min_identities: 15}}
  other: {sources: [gan]}
"""
NOW = datetime.now(UTC).replace(microsecond=0)
TIMES = [NOW - timedelta(days=days) for days in (20, 15, 9, 1)]
WHEN = [time.replace(tzinfo=None) for time in TIMES]
SOME = pytest.approx(0, abs=0.02)
TIGHT, LOOSE = pytest.approx(0.89, abs=0.02), pytest.approx(0.73, abs=0.03)

ANSWERS = {
    "What does each generator yield?": [("diffusion", 78, 60, 60 / 78), ("gan", 80, 80, 1)],
    "Why were images dropped?": [
        ("diffusion", "reference_overlap", "image_near_reference", 8),
        ("diffusion", "duplicate_identity", "centre_near_identity", 6),
        ("diffusion", "outlier", "outside_cluster", 4),
    ],
    "How does each group fare?": [("asian", 10, 8, 1, 60), (None, 10, 10, 0, 80)],
    "What became of one identity, run by run?": [
        (WHEN[0], "selected", "selected", 6, 6),
        (WHEN[1], "too_few_images", "too_few_images", 2, 0),
        (WHEN[2], "selected", "selected", 6, 6),
        (WHEN[3], "duplicate_identity", "centre_near_identity", 6, 0),
    ],
    "Did yield fall this week?": [("diffusion", 1, 60 / 78, True), ("gan", 1, 1, False)],
    "Is a generator drifting?": [
        ("diffusion", WHEN[0], 0, 0, TIGHT, None),
        ("diffusion", WHEN[1], 0, 0, TIGHT, SOME),
        ("diffusion", WHEN[2], 0, 0, TIGHT, SOME),
        ("diffusion", WHEN[3], 4 / 78, 8 / 78, LOOSE, pytest.approx(-0.16, abs=0.03)),
        ("gan", WHEN[0], 0, 0, TIGHT, None),
        *(("gan", when, 0, 0, TIGHT, 0) for when in WHEN[1:]),
    ],
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Four runs, two of them with one run id, beside a rejected run and another recipe's."""
    folder, people = tmp_path_factory.mktemp("project"), People(2, width=512)
    catalog = folder / "data_catalog.yaml"
    catalog.write_text(CATALOG)
    real, good = people.crowd(5), people.crowd(10, similarity=0.9, prefix="d")
    good["d007"] = good["d007"][:6]
    bad = people.crowd(10, similarity=0.76, prefix="d")
    bad["d007"] = people.near(unit(bad["d000"].sum(axis=0)), 0.76, 6)
    bad["d008"] = people.near(unit(real["p000"].sum(axis=0)), 0.76, 8)
    for name in ("d001", "d002", "d003", "d004"):
        bad[name][0] = people.person()
    write(folder / "real.parquet", real)
    write(folder / "gan.parquet", people.crowd(10, similarity=0.9))

    def nightly(pool):
        write(folder / "diffusion.parquet", pool, dict.fromkeys(pool, "asian"))
        return curation.run("nightly", catalog)

    runs = [nightly(pool) for pool in (good, good | {"d007": good["d007"][:2]}, good, bad)]
    assert runs[0].record["run_id"] == runs[2].record["run_id"]
    for run, time in zip(runs, TIMES, strict=True):
        save_record(run.path, run.record | {"created": time.isoformat()})
    with pytest.raises(GateError):
        nightly({"d000": good["d000"]})
    curation.run("other", catalog)
    return folder


def in_duckdb(title):
    exec(SECTIONS["Set-up"]["python"], names := {})
    with names["database"] as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")
        return database.execute(SECTIONS[title]["sql"]).fetchall()


def in_polars(title):
    exec(SECTIONS["Set-up"]["python"] + SECTIONS[title]["python"], names := {})
    return names["answer"].rows()


@pytest.mark.parametrize("ask", [in_duckdb, in_polars])
@pytest.mark.parametrize("title", list(SECTIONS)[1:])
def test_the_query_gives_the_planted_answer(project, monkeypatch, title, ask):
    monkeypatch.chdir(project)
    expected = [
        tuple(pytest.approx(each) if isinstance(each, float) else each for each in row)
        for row in ANSWERS[title]
    ]
    assert ask(title) == expected
