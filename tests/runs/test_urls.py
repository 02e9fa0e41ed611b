"""Runs at URLs, against moto's server on loopback, which the tests can make fail."""

import io
import itertools
import logging
import tarfile
import threading
from pathlib import Path
from types import SimpleNamespace

import fsspec
import polars as pl
import pytest

import curation
from curation.errors import CurationError, GateError, InputError
from curation.files.urls import Url
from tests.planted import REAL_NAME, People, unit, write
from tests.sources.s3 import use_loopback

BUCKETS = itertools.count()


@pytest.fixture(scope="module")
def server():
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)
    state = SimpleNamespace(refuses=None)

    def application(request, respond):
        if state.refuses and state.refuses(request["REQUEST_METHOD"], request["PATH_INFO"]):
            respond("400 Bad Request", [("Content-Length", "0"), ("Connection", "close")])
            return []
        return moto(request, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    http = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        use_loopback(patch, http.port)
        state.files = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
        yield state
        type(state.files).clear_instance_cache()
    http.shutdown()


@pytest.fixture
def bucket(server, tmp_path, monkeypatch):
    server.refuses = None
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "here"))
    people = People()
    pool, real = people.crowd(6), people.crowd(2, prefix=REAL_NAME)
    pool["leaked"] = people.near(unit(real[f"{REAL_NAME}000"].sum(axis=0)), 0.85, 4)
    write(tmp_path / "pool.parquet", pool)
    write(tmp_path / "real.parquet", real)
    server.files.mkdir(name := f"runs-{next(BUCKETS)}")
    return f"s3://{name}"


def clean(out, **settings):
    return curation.clean("pool.parquet", out, "real.parquet", **settings)


def stored(server, url):
    root = url.removeprefix("s3://") + "/"
    return {name.removeprefix(root): server.files.cat_file(name) for name in server.files.find(url)}


def test_commands_read_a_run_whose_real_names_stay_at_home(server, bucket, cli, monkeypatch):
    url = f"{bucket}/run"
    local, remote = clean("local"), clean(url)
    files = stored(server, url)
    assert set(files) == {"run.json", *local.record["files"]} - {"reference_matches.parquet"}
    for name, data in files.items():
        text = pl.read_parquet(data).write_csv() if name.endswith(".parquet") else data.decode()
        assert REAL_NAME not in text
    assert cli("cache", "prune", "--max-size", "0")[0] == 0
    assert [file.name for file in remote.path.iterdir()] == ["reference_matches.parquet"]
    assert REAL_NAME in cli("explain", url, "leaked", "--show-reference")[1]
    assert (remote.path / "reference_matches.parquet").stat().st_mode & 0o077 == 0
    assert "report.html" not in stored(server, str(clean(url + "2", show_reference=True).url))

    monkeypatch.setenv("XDG_CACHE_HOME", str(local.path.with_name("another-machine")))
    assert curation.open_run(url).images.collect().equals(local.images.collect())
    assert curation.verify(url).ok and curation.diff("local", url)["new"]["path"] == url
    assert curation.sweep(url, ["identity"], [0.5])["kept"]["identity"][0]["current"]
    assert "never uploaded" in cli("explain", url, "leaked", "--show-reference")[2]


def test_a_copy_here_hides_no_damage_there_and_is_itself_repaired(server, bucket):
    run = clean(url := f"{bucket}/run")
    (run.path / "images.parquet").write_bytes(b"damaged here")
    assert curation.verify(url).ok
    run.manifest.head(3).collect().write_parquet(edited := io.BytesIO())
    server.files.pipe_file(f"{url}/manifest.parquet", edited.getvalue())
    with pytest.raises(InputError, match=f"{url} has changed"):
        curation.open_run(url)
    server.files.rm_file(f"{url}/manifest.parquet")
    assert f"{url}/manifest.parquet is missing" in curation.verify(url).broken["budget"][0]


@pytest.mark.parametrize(
    ("replaces", "last"),
    [
        (False, "/run/images"),
        (True, ".staged/*/images"),
        (True, "/run/run.json"),
        (True, "/run/images"),
    ],
)
def test_a_failure_at_any_stage_leaves_a_whole_run_or_none(server, bucket, replaces, last):
    """From the request that fails, no write succeeds, so nothing is tidied up either."""
    url, broken = f"{bucket}/run", []
    if replaces:
        clean(url, budget=20)
        server.files.pipe_file(f"{url}/notes.txt", b"mine")
    before = stored(server, url)

    def refuses(method, path):
        writes = method not in ("GET", "HEAD") and not path.endswith("trial")
        if writes and all(part in f"{method} {path}" for part in last.split("*")):
            broken.append(path)
        return writes and broken

    server.refuses = refuses
    with pytest.raises(CurationError, match=url):
        clean(url, budget=30)
    server.refuses = None
    if replaces and last == "/run/images":
        assert curation.open_run(url).manifest.collect().height == 30
    elif replaces:
        assert stored(server, url).items() >= before.items()
        assert curation.open_run(url).manifest.collect().height == 20
    else:
        with pytest.raises(InputError, match="is not a run"):
            curation.open_run(url)

    run = clean(url, budget=30)
    after = stored(server, url)
    assert after.pop("notes.txt", None) == before.get("notes.txt")
    assert after == {name: (run.path / name).read_bytes() for name in after}
    assert pl.read_parquet(after["manifest.parquet"]).height == 30


def test_a_reader_that_a_new_run_overtakes_gets_the_new_run_whole(server, bucket, monkeypatch):
    url = f"{bucket}/run"
    clean(url, budget=20), clean(f"{bucket}/next", budget=30)
    new, asked = stored(server, f"{bucket}/next"), itertools.count()
    download = Url.download

    def overtaken(*arguments):
        if next(asked) == 1:
            server.files.pipe({f"{url}/{name}": data for name, data in new.items()})
        return download(*arguments)

    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("other").absolute()))
    monkeypatch.setattr(Url, "download", overtaken)
    assert curation.open_run(url).manifest.collect().height == 30


def test_a_catalogs_runs_have_a_latest_that_moves_only_on_success(server, bucket, tmp_path):
    (tmp_path / "data_catalog.yaml").write_text(
        f"runs: {bucket}/all\ndatasets: {{pool: pool.parquet}}\n"
        "recipes: {nightly: {sources: pool, gates: {min_identities: 4}}}"
    )
    first = curation.run("nightly")
    second = curation.run("nightly", budget=30)
    with pytest.raises(GateError, match=f"{bucket}/all/nightly/rejected-2") as failure:
        curation.run("nightly", budget=6)
    assert curation.open_run(failure.value.folder).manifest.collect().height == 6
    server.refuses = lambda method, path: (
        (path.endswith("Z/images.parquet") and method == "PUT")
        or (method == "DELETE" and not path.endswith("trial"))
    )
    with pytest.raises(CurationError):
        curation.run("nightly", budget=25)
    server.refuses = None
    assert curation.open_run(f"{bucket}/all/nightly/latest").url == second.url != first.url
    assert len(server.files.ls(f"{bucket}/all/nightly")) == 5
    listed = curation.open_runs(f"{bucket}/all").runs.select("run", "latest").collect()
    assert listed.rows() == [(str(first.url), False), (str(second.url), True)]
    assert curation.run("nightly", budget=30).url == second.url
    assert len(server.files.ls(f"{bucket}/all/nightly")) == 4


def test_a_run_of_format_1_is_read_from_a_url(server, bucket, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "formats/format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="tar")
    for file in (tmp_path / "old/table-run").iterdir():
        server.files.put_file(str(file), f"{bucket}/old/{file.name}")
    local, remote = map(curation.open_run, ("old/table-run", f"{bucket}/old"))
    assert remote.images.collect().equals(local.images.collect())


def test_a_url_is_guarded_as_a_folder_is(server, bucket, tmp_path):
    server.files.put_file("pool.parquet", f"{bucket}/in/pool.parquet")
    before = stored(server, bucket)
    for source, out, cause in (
        (f"{bucket}/in", f"{bucket}/in/run", "is inside"),
        (f"{bucket}/i*", f"{bucket}/in2/run".replace("s3:", "s3a:"), "is inside"),
        ("pool.parquet", f"{bucket}/in", "is not a run"),
        ("pool.parquet", f"{bucket}/in/pool.parquet", "is not a run"),
        ("pool.parquet", bucket, "whole bucket"),
        ("pool.parquet", f"local://{tmp_path}/pool.parquet", "is not a run"),
        ("pool.parquet", "nowhere://x/run", "Cannot open"),
    ):
        with pytest.raises(InputError, match=cause):
            curation.clean(source, out)
    assert stored(server, bucket) == before


def test_keep_removes_runs_at_a_url_and_leaves_their_history(server, bucket, tmp_path):
    (tmp_path / "data_catalog.yaml").write_text(
        f"runs: {bucket}/all\ndatasets: {{pool: pool.parquet}}\n"
        "recipes: {nightly: {sources: pool, keep: 1}}"
    )
    first = curation.run("nightly", budget=30)
    (first.url / "notes.txt").write(b"mine")
    second = curation.run("nightly", budget=25)
    assert list(first.url.files()) == ["notes.txt"]
    assert not first.path.exists()
    rows = [(row["selected_images"], row["path"]) for row in curation.history("nightly")]
    assert rows == [(30, None), (25, str(second.url))]
