"""No command changes what it reads, by whatever way it reaches it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import curation
from curation.drawn import inputs

THIN = f"--model {inputs.MODEL} --align never --precision fp32"
CLEAN = f"{THIN} --labeller none --quality off"


@pytest.fixture(scope="module")
def material(drawn_once, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    for person in range(12):
        shutil.copytree(drawn_once / f"reference/{person:03}", folder / f"src/{person:03}")
    shutil.copytree(drawn_once / "reference/015", folder / "real/015")
    return folder


@pytest.fixture
def here(material, tmp_path, monkeypatch, cli):
    """A source, a run of it, and its export as folders."""
    monkeypatch.chdir(shutil.copytree(material, tmp_path / "here"))
    assert cli(*f"clean src --reference real --out run --holdout 4 {CLEAN}".split())[0] == 0
    assert cli("export", "run", "--format", "folders", "--out", "export")[0] == 0
    return Path.cwd()


def snapshot(folder):
    return {p: p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def assert_refused(cli, here, command, cause):
    before = snapshot(here)
    status, _, message = cli(*command.split())
    assert (status, cause in message) == (2, True), message
    assert "Embedding" not in message
    assert snapshot(here) == before


def test_nothing_is_written_into_an_input(here, cli):
    (here / "farm").mkdir()
    for person in (here / "src").iterdir():
        (here / "farm" / person.name).symlink_to(person)
    (here / "door").symlink_to("src")
    (here / "catalog.yaml").write_text(
        "{runs: src/runs, datasets: {s: src}, recipes: {r: {sources: [s]}}}"
    )
    for command in (
        "validation run --pairs 5 --out src/val",
        "export run --format folders --out src/e",
        "export run --format folders --out real/e",
        "export run --format folders --real export --out export/0/e",
        "train run --scratch thin --steps 1 --out src/new.safetensors",
        f"embed src --out table.parquet --cache src/c {THIN}",
        f"embed src --out door/table.parquet {THIN}",
        f"probe src --out src/probe.json {THIN}",
        "verify run --cache real/c",
        "sweep run --cache src/c",
        f"clean src/* --out src/r {CLEAN}",
        f"clean src/**/*.jpg --out src/000/r {CLEAN}",
        f"clean file://{here}/src --out src/r {CLEAN}",
        f"clean door --out src/r {CLEAN}",
        f"clean farm --out src/003/r {CLEAN}",
        "run r --catalog catalog.yaml",
        "fetch r --catalog catalog.yaml --out src/models",
    ):
        assert_refused(cli, here, command, "is inside")


@pytest.mark.parametrize("source", ["export", "export/*/*.jpg", "list.csv", "links"])
def test_an_export_that_is_a_source_is_not_exported_over(here, cli, source):
    files = sorted(Path("export").glob("*/*.jpg"))
    lines = ["path,identity", *(f"{file},{file.parent.name}" for file in files)]
    (here / "list.csv").write_text("\n".join(lines))
    for file in files:
        (here / "links" / file.parent.name).mkdir(parents=True, exist_ok=True)
        (here / "links" / file.parent.name / file.name).symlink_to(here / file)
    assert cli(*f"clean {source} --out again {CLEAN}".split())[0] == 0
    assert_refused(cli, here, "export again --format recordio --out export", "only ever read")


def test_a_run_does_not_replace_the_run_that_holds_its_inputs(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    curation.demo()
    shutil.copytree("demo-run/inputs/reference", "other")
    command = "clean {} --out demo-run --align never --labeller none --model {}"
    assert_refused(
        cli, tmp_path, command.format("demo-run/inputs/synthetic", inputs.MODEL), "holds"
    )
    model = "demo-run/inputs/thin.safetensors"
    assert_refused(cli, tmp_path, command.format("other", model), "would replace --model")


def test_outputs_do_not_collide_with_each_other_or_with_single_files(here, cli):
    (here / "pairs.csv").write_text("first,second,same\nsrc/000/0.jpg,src/000/1.jpg,1\n")
    np.save("centres.npy", np.eye(4))
    for command, cause in {
        f"clean src --out new --cache new/cache {CLEAN}": "a place of its own",
        f"clean src --out results/run --cache . {CLEAN}": "a place of its own",
        f"embed src --out centres.npy {THIN}": "exists and is not",
        f"evaluate --pairs pairs.csv --scores pairs.csv {THIN}": "would replace --pairs",
        f"evaluate --pairs pairs.csv --scores src/000/0.jpg {THIN}": "holds files",
    }.items():
        assert_refused(cli, here, command, cause)


def test_harmless_neighbours_are_allowed(here, cli):
    (here / "run/labels.csv").write_text("identity,ethnicity\n000,asian\n")
    shutil.make_archive("faces", "zip", "src")
    for command in (
        f"clean src --labels run/labels.csv --out run {CLEAN}",
        f"clean *.zip --out beside --cache . {CLEAN}",
        "export run --format recordio --out run/export",
    ):
        assert cli(*command.split())[0] == 0, command


def test_files_added_at_any_depth_survive_the_next_output(here, cli):
    command = ("validation", "run", "--pairs", "5", "--out", "val")
    assert cli(*command)[0] == 0
    mine = ["export/0/mine.jpg", "export/7/notes/a.txt", "val/images/plain/00000/mine.png"]
    for name in mine:
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).write_text(name)
    assert cli(*command)[0] == 0
    for layout in ("folders", "recordio"):
        assert cli("export", "run", "--format", layout, "--out", "export")[0] == 0
        assert [(here / name).read_text() for name in mine] == mine
    assert [str(file) for file in Path("export").rglob("*.jpg")] == mine[:1]


def test_unusable_paths_are_refused_before_any_work(here, cli):
    odd = os.fsdecode(b"caf\xe9")
    shutil.copytree("src", odd)
    (here / "loop").symlink_to("loop")
    (here / "door").symlink_to(odd)
    for arguments, cause in {
        f"{odd} --out new": "caf\\xe9 has a byte that is not UTF-8",
        f"src --out {odd}2": "not UTF-8",
        "src --out door/new": "not UTF-8",
        f"src --out new --cache {odd}2": "not UTF-8",
        "src --out loop": "symbolic links",
        "src --out loop/new": "symbolic links",
        "src --out new --cache loop": "symbolic links",
    }.items():
        assert_refused(cli, here, f"clean {arguments} {CLEAN}", cause)
