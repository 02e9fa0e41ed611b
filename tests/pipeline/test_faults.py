"""Kills, full disks, races and wrong input: a clear message, and nothing lost."""

import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import psutil
import pytest
from PIL import Image

import curation
from curation import CurationError, InputError
from curation.config.recipe import Job, name_datasets
from curation.config.settings import Settings
from curation.files.publishing import publishing
from curation.pipeline.curate import curate as curate_job
from curation.runs.run import Run, owned
from curation.sources import write_table
from tests.planted import People, write

# Small shards and slow batches, so that a signal lands in the middle of the embedding.
SLOWED = """
import sys, time
from curation.cli import main
from curation.datasets.crops import Crops
from curation.store import embedding_cache as embeddings
embeddings.SECONDS_PER_SHARD = 0
through = Crops.through
Crops.through = lambda *arguments: (time.sleep(0.3), through(*arguments))[1]
sys.exit(main())
"""


def command(drawn, thin, out):
    flags = [f"--{name}={value}" for name, value in thin.items()]
    return ["clean", f"{drawn}/synthetic", f"--reference={drawn}/reference", f"--out={out}", *flags]


def start(arguments, program=("-m", "curation")):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *program, *arguments], text=True, **pipes)


def wait_for_shards(process, cache, count):
    while len(list(cache.rglob("[!.]*.shard"))) < count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def expected(drawn, thin, tmp_path):
    settings = thin | {"cache": tmp_path / "other cache", "workers": 1}
    return curation.clean(
        drawn / "synthetic", tmp_path / "expected", drawn / "reference", **settings
    )


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes_to_the_same_manifest(drawn, thin, expected, tmp_path, cli, stop):
    out = shutil.copytree(expected.path, tmp_path / "run")
    process = start(command(drawn, thin, out), ("-c", SLOWED))
    wait_for_shards(process, thin["cache"], 3)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    _, messages = process.communicate()
    assert process.returncode == (-stop if stop == signal.SIGKILL else 130)
    assert "Traceback" not in messages
    assert not psutil.wait_procs(children, timeout=10)[1]
    assert contents(out) == contents(expected.path)

    assert cli(*command(drawn, thin, out))[0] == 0
    resumed = Run.open(out)
    assert resumed.manifest.collect().equals(expected.manifest.collect())
    assert resumed.record["references"][0]["newly_embedded"] == 0
    assert not list(tmp_path.glob(".run.p*"))


def test_two_runs_share_one_store(drawn, thin, expected, tmp_path):
    processes = [start(command(drawn, thin, tmp_path / name), ("-c", SLOWED)) for name in "ab"]
    for name, process in zip("ab", processes, strict=True):
        assert process.wait() == 0, process.communicate()
        assert Run.open(tmp_path / name).manifest.collect().equals(expected.manifest.collect())


def test_a_second_run_into_one_folder_is_refused(tmp_path):
    source = write(tmp_path / "pool.parquet", People().crowd(3))
    with publishing(tmp_path / "run", owned, "a run"):
        process = start(["clean", str(source), "--out", str(tmp_path / "run")])
        assert "Another command is writing" in process.communicate()[1]
    assert process.returncode == 1


def test_a_kill_between_the_two_renames_is_undone(curate):
    run = curate(People().crowd(3))
    before = contents(run.path)
    run.path.rename(run.path.with_name(".run.previous"))
    with pytest.raises(InputError):
        curation.clean(run.sources[0].path, run.path, min_images=99)
    assert contents(run.path) == before


def test_files_that_the_user_added_to_a_run_survive_the_next(curate):
    run = curate(People().crowd(3))
    (run.path / "notes.txt").write_text("mine")
    again = curation.clean(run.sources[0].path, run.path, budget=9)
    assert again.manifest.collect().height == 9
    assert (run.path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_a_folder_that_is_not_a_run_is_left_alone(tmp_path, cli, name):
    source = write(tmp_path / "pool.parquet", People().crowd(3))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / name).write_text("{}")
    status, _, message = cli("clean", source, "--out", tmp_path / "mine")
    assert (status, "is not a run" in message) == (2, True)
    assert contents(tmp_path / "mine") == {name: b"{}"}


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 400 kB."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=400k", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a file system is not allowed here")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)


@pytest.mark.parametrize("full", ["--out", "--cache"])
def test_a_full_disk_leaves_the_previous_run_whole(small_disk, tmp_path, cli, full):
    people = People()
    source = write(tmp_path / "pool.parquet", people.crowd(3))
    places = {"--out": tmp_path / "run", "--cache": tmp_path / "cache"} | {full: small_disk / "x"}
    arguments = ["clean", source, *(part for pair in places.items() for part in pair)]
    assert cli(*arguments)[0] == 0
    before = contents(places["--out"])
    write(source, people.crowd(40))
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 8192))
    status, _, message = cli(*arguments)
    assert (status, "disk is full" in message) == (1, True)
    assert contents(places["--out"]) == before
    (small_disk / "filler").unlink()
    assert cli(*arguments)[0] == 0


@pytest.mark.parametrize("option", ["--out", "--cache"])
def test_a_read_only_folder_is_named(small_disk, tmp_path, cli, option):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    source = write(tmp_path / "pool.parquet", People().crowd(3))
    out = [] if option == "--out" else ["--out", tmp_path / "run"]
    status, _, message = cli("clean", source, option, small_disk / "x", *out)
    assert (status, str(small_disk) in message) == (2, True)


@pytest.mark.parametrize("before", ["embed", "publish"])
@pytest.mark.parametrize("change", ["alter", "delete", "add"])
def test_a_source_that_changes_during_a_run(drawn, thin, tmp_path, before, change):
    photo = min((drawn / "reference").rglob("*.jpg"))
    other = max((drawn / "synthetic").rglob("0.jpg"))

    def runner(name, work):
        if name == before and change == "delete":
            photo.unlink()
        elif name == before:
            shutil.copy(other, photo if change == "alter" else photo.with_name("new.jpg"))
        return work()

    settings = Settings(**thin, labeller="none")
    job = Job(sources=name_datasets([str(drawn / "reference")]), settings=settings)
    if change == "add":
        assert curate_job(job, tmp_path / "run", runner).images.collect().height == 100
        return
    with pytest.raises(CurationError, match="changed during the run"):
        curate_job(job, tmp_path / "run", runner)
    assert not (tmp_path / "run").exists()
    assert curation.verify(curate_job(job, tmp_path / "run")).ok


def test_sources_are_only_read(drawn, thin, tmp_path, cli):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in drawn.rglob("*")}

    before = snapshot()
    assert cli(*command(drawn, thin, tmp_path / "run"))[0] == 0
    assert cli(*command(drawn, thin, drawn / "synthetic" / "run"))[0] == 2
    assert (
        cli(*command(drawn, thin | {"cache": drawn / "reference" / "c"}, tmp_path / "run"))[0] == 2
    )
    assert snapshot() == before


def test_a_reference_with_many_failures_stops_the_run(drawn, thin, tmp_path, cli):
    for number, photo in enumerate(sorted((drawn / "reference").rglob("*.jpg"))[:6]):
        photo.write_text(f"not a photo {number}")
    status, _, message = cli(*command(drawn, thin, tmp_path / "run"))
    assert (status, "6 of the 100" in message) == (2, True)
    assert cli(*command(drawn, thin, tmp_path / "run"), "--max-reference-failures=0.1")[0] == 0
    assert Run.open(tmp_path / "run").record["references"][0]["failed"] == 6

    # A table leaves such images out, and must not hide them.
    curation.embed(drawn / "reference", tmp_path / "real.parquet", **thin)
    with pytest.raises(InputError, match="6 of the 100"):
        curation.clean(drawn / "synthetic", tmp_path / "run", tmp_path / "real.parquet", **thin)


def test_a_misfed_model_stops_a_curation_but_not_embed(orl, sface, yunet, tmp_path, cli):
    for person in range(1, 6):
        shutil.copytree(orl / f"s{person}", tmp_path / "faces" / f"s{person}")
    flags = [tmp_path / "faces", "--model", sface, "--detector", yunet, "--scaling", "signed"]
    status, _, message = cli("clean", *flags, "--labeller", "none", "--out", tmp_path / "run")
    assert (status, "--scaling" in message, "--max-stranger-similarity" in message) == (
        2,
        True,
        True,
    )
    assert cli("embed", *flags, "--out", tmp_path / "table.parquet")[0] == 0


def test_swapped_colours_stop_the_run_and_are_fixed(drawn, thin, tmp_path, cli):
    for photo in (drawn / "synthetic").rglob("[0-9].jpg"):
        Image.fromarray(np.asarray(Image.open(photo))[..., ::-1]).save(photo, quality=95)
    status, _, message = cli(*command(drawn, thin, tmp_path / "run"))
    assert (status, "--colours swapped" in message) == (2, True)
    assert cli(*command(drawn, thin, tmp_path / "run"), "--colours=swapped")[0] == 0
    assert Run.open(tmp_path / "run").record["counts"]["identities"]["reference_overlap"] == 3


def test_an_identity_of_15000_images_stays_under_2_gb(tmp_path, cli):
    people = People(width=512)

    def table(count):
        keys = pl.DataFrame({"identity": "one", "key": [str(n) for n in range(count)]})
        write_table(tmp_path / "one.parquet", keys, people.near(people.person(), 0.9, count), {})
        return [
            "clean",
            str(tmp_path / "one.parquet"),
            "--out",
            str(tmp_path / "run"),
            "--budget=100",
        ]

    peak = "import sys, curation.cli as c; c.main(); print(open('/proc/self/status').read())"
    output, _ = start(table(15_000), ("-c", peak)).communicate()
    assert Run.open(tmp_path / "run").manifest.collect().height == 100
    assert int(output.partition("VmHWM:")[2].split()[0]) < 2_000_000
    status, _, message = cli(*table(20_001))
    assert (status, "one identity?" in message) == (2, True)


WRONG = {
    "empty source": (["{empty}"], "no images"),
    "missing source": (["{tmp}/nowhere"], "nowhere"),
    "missing reference": (["{pool}", "--reference", "{tmp}/nowhere"], "nowhere"),
    "blank reference": (["{pool}", "--reference", ""], "empty"),
    "source is reference": (["{pool}", "--reference", "{pool}"], "again as a reference"),
    "source copies reference": (["{pool}", "--reference", "{copy}"], "also in the reference"),
    "no source": ([], "at least one source"),
    "budget below floor": (["{pool}", "--budget", "2"], "cannot hold one identity"),
    "threshold": (["{pool}", "--identity-threshold", "50"], "--identity-threshold"),
    "not a number": (["{pool}", "--budget", "many"], "--budget"),
    "nan": (["{pool}", "--copy-threshold", "nan"], "--copy-threshold"),
    "unknown flag": (["{pool}", "--bugdet", "5"], "--budget"),
    "nothing left": (["{pool}", "--min-images", "50"], "too_few_images"),
    "shares": (["{pool}", "--balance", "images", "--shares.asian", "0.4"], "add up to 0.4"),
    "group": (["{pool}", "--balance", "images", "--shares.asain", "1"], "Did you mean 'asian'"),
    "cap": (["{pool}", "--source-caps.pol", "0.5"], "Did you mean 'pool'"),
    "no labels": (["{pool}", "--balance", "identities"], "no identity has one"),
    "model": (["{images}", "--model", "adaface-ir10"], "Did you mean 'adaface-ir101'"),
    "no hub": (["{images}"], "--model PATH"),
}


@pytest.mark.parametrize(("arguments", "cause"), WRONG.values(), ids=WRONG)
def test_wrong_input_exits_2_and_names_the_cause(
    tmp_path, drawn_once, cli, monkeypatch, arguments, cause
):
    (tmp_path / "empty").mkdir()
    pool = write(tmp_path / "pool.parquet", People().crowd(3))
    paths = {
        "tmp": tmp_path,
        "empty": tmp_path / "empty",
        "pool": pool,
        "images": drawn_once / "reference",
    }
    paths["copy"] = shutil.copy(pool, tmp_path / "copy.parquet")
    status, _, message = cli(
        "clean", *(a.format(**paths) for a in arguments), "--out", tmp_path / "run"
    )
    assert status == 2
    assert cause in message
    assert not (tmp_path / "run").exists()
