"""A recipe's runs over time: their history, their gates and `keep`."""

import json
import logging
import shutil
import subprocess
import sys

import pytest
import yaml

import curation
from curation.errors import GateError, InputError
from tests.planted import People, unit, write


class Nightly:
    """Ten people of ten images. Each planted stranger lowers the yield by one point."""

    def __init__(self, folder):
        self.folder, self.runs = folder, folder / "runs/nightly"
        self.catalog = folder / "data_catalog.yaml"

    def run(self, strangers=0, out=None, **recipe):
        people = People()
        pool = people.crowd(10, images=10)
        for n in range(strangers):
            pool[f"p{n % 10:03}"][n // 10] = people.person()
        write(self.folder / "gan.parquet", pool)
        recipe = {"sources": ["gan"], "settings": {"budget": 40}} | recipe
        declared = {"datasets": {"gan": "gan.parquet"}, "recipes": {"nightly": recipe}}
        self.catalog.write_text(yaml.safe_dump(declared))
        return curation.run("nightly", self.catalog, out)

    def rejected(self, *arguments, **recipe):
        with pytest.raises(GateError) as error:
            self.run(*arguments, **recipe)
        return error.value

    def on_disk(self):
        return {file.parent for file in self.runs.glob("*Z/run.json")}

    def column(self, name):
        return [row[name] for row in curation.history("nightly", self.catalog)]


FALL = {"gates": {"max_yield_fall": 0.05}}


@pytest.fixture
def nightly(tmp_path):
    return Nightly(tmp_path)


def test_a_fall_in_yield_breaks_the_gate_once_and_shows_in_the_history(nightly, cli):
    nightly.run(0, **FALL)
    good = nightly.run(5, **FALL)
    broken = nightly.rejected(22, **FALL)
    for words in ("from 95.0% to 78.0%", "gan lost 22 of 100 images (22 outlier)", "p000/000"):
        assert words in str(broken)
    assert "`latest` is unchanged" in str(broken)
    assert (nightly.runs / "latest").resolve() == good.path

    again = nightly.rejected(22, **FALL)
    assert (str(again), len(nightly.on_disk())) == (str(broken), 3)
    assert nightly.rejected(22, nightly.folder / "aside", **FALL).folder.name == "rejected-aside"
    nightly.run(22, gates={"max_yield_fall": 0.2})

    assert nightly.column("yield") == pytest.approx([1, 0.95, 0.78, 0.78])
    assert nightly.column("change") == pytest.approx([None, -0.05, -0.17, -0.17])
    assert nightly.column("outcome") == ["published", "published", "rejected", "published"]
    assert nightly.column("latest") == [False, False, False, True]
    command = ("history", "nightly", "--catalog", nightly.catalog)
    assert json.loads(cli(*command, "--json")[1]) == curation.history("nightly", nightly.catalog)
    assert cli(*command)[1].splitlines()[3].split()[2:6] == ["100", "78.0%", "-17.0", "40"]
    with pytest.raises(InputError, match="Did you mean 'nightly'"):
        curation.history("nihgtly", nightly.catalog)


def test_a_gate_names_corrupt_files_but_no_leaked_identity(drawn, thin, tmp_path):
    source = max(
        (each for each in drawn.iterdir() if each.is_dir()),
        key=lambda folder: len(list(folder.iterdir())),
    )
    for extra in sorted(source.iterdir())[4:]:
        shutil.rmtree(extra)
    spoiled = sorted(source.glob("*/*"))[0]
    spoiled.write_bytes(b"not an image")
    people = People()
    pool, real = people.crowd(4), people.crowd(2, prefix="real")
    pool["Jane Doe"] = people.near(unit(real["real000"].sum(axis=0)), 0.9, 8)
    settings = {"model": thin["model"], "align": "never", "quality": "off", "labeller": "none"}
    declared = {
        "datasets": {"faces": str(source), "gan": str(write(tmp_path / "gan.parquet", pool))},
        "references": {"real": str(write(tmp_path / "real.parquet", real))},
        "recipes": {
            "corrupt": {"sources": "faces", "settings": settings, "gates": {"max_unreadable": 0}},
            "leaky": {"sources": "gan", "references": "real", "gates": {"max_overlap": 0.1}},
        },
    }
    (catalog := tmp_path / "catalog.yaml").write_text(yaml.safe_dump(declared))
    with pytest.raises(GateError, match=f"faces lost .*{spoiled.relative_to(source)}.*\nReplace"):
        curation.run("corrupt", catalog)
    with pytest.raises(GateError, match="gan lost 8 of 40 images") as error:
        curation.run("leaky", catalog)
    assert "Jane" not in str(error.value)


def test_keep_removes_older_runs_but_not_their_history_or_a_users_files(nightly):
    recipe = FALL | {"keep": 2}
    first = nightly.run(0, **recipe)
    (first.path / "notes.txt").write_text("mine")
    second = nightly.run(1, **recipe)
    rejected = [nightly.rejected(n, **recipe).folder for n in (20, 21, 22)]
    assert nightly.on_disk() == {first.path, second.path, *rejected[1:]}

    last = [nightly.run(n, **recipe).path for n in (2, 3)]
    assert nightly.on_disk() == set(last)
    assert list(first.path.iterdir()) == [first.path / "notes.txt"]
    assert not second.path.exists()
    assert nightly.column("yield") == pytest.approx([1, 0.99, 0.8, 0.79, 0.78, 0.98, 0.97])
    assert nightly.column("removed") == [True] * 5 + [False] * 2
    rejected = [nightly.rejected(n, **FALL, keep=1).folder for n in (20, 21)]
    assert nightly.on_disk() == {last[1], rejected[1]}


def test_keep_spares_a_run_that_is_open_linked_or_extended(nightly):
    opened, linked, extended = (nightly.run(n).path for n in range(3))
    (nightly.runs / "release").symlink_to(linked.name)
    code = "import curation, sys; run = curation.open_run(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    recipe = {"keep": 1, "settings": {"extend": str(extended)}}
    with subprocess.Popen([sys.executable, "-c", code, opened], **pipes) as reader:
        reader.stdout.readline()
        latest = nightly.run(3, **recipe).path
        assert nightly.on_disk() == {opened, linked, extended, latest}
        reader.kill()
    assert nightly.run(3, **recipe).path == latest
    assert nightly.on_disk() == {linked, extended, latest}
    newest = nightly.run(4, keep=1, settings={"extend": "latest"})
    assert nightly.on_disk() == {linked, newest.path}
    assert curation.verify(newest).ok


def test_keep_spares_a_run_that_holds_an_input(nightly):
    (nightly.folder / "decisions.csv").write_text("identity,action\np000,drop\n")
    first = nightly.run(settings={"decisions": "decisions.csv"}).path
    recipe = {"keep": 1, "settings": {"decisions": str(first / "decision_outcomes.parquet")}}
    latest = [nightly.run(n, **recipe).path for n in (1, 2)][-1]
    assert nightly.on_disk() == {first, latest}


@pytest.mark.parametrize("keep", [0, 1.5, "all"])
def test_a_wrong_keep_is_refused_with_its_line(nightly, keep):
    with pytest.raises(InputError, match=r"line \d+, recipes.nightly.keep"):
        nightly.run(keep=keep)


def test_each_step_logs_its_counts(nightly, caplog):
    with caplog.at_level(logging.INFO, "curation"):
        nightly.run(7, **FALL)
    lines = dict(line.split(": ", 1) for line in caplog.messages if ": " in line)
    assert lines["clean"].startswith("of 100 images, 7 outlier, 93 left; of 10 identities")
    assert lines["sample"].startswith("of 93 images, 53 over_budget, 40 selected;")
    assert {"embed", "de-overlap", "label", "separate", "publish", "gates"} <= set(lines)
