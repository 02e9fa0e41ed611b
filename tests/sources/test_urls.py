"""S3, against moto's server on loopback."""

import logging

import fsspec
import numpy as np
import polars as pl
import pytest

from curation.errors import CurationError, InputError
from curation.sources import open_source, write_table
from tests.sources.containers import CONTAINERS, folder
from tests.sources.s3 import use_loopback
from tests.sources.test_containers import some_images


@pytest.fixture(scope="module")
def upload():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        use_loopback(patch, server.get_host_and_port()[1])
        s3 = fsspec.filesystem("s3", skip_instance_cache=True)
        s3.mkdir("faces")

        def put(root):
            for file in root.rglob("*"):
                if file.is_file():
                    s3.pipe_file(f"faces/{file.relative_to(root.parent)}", file.read_bytes())
            return f"s3://faces/{root.name}"

        yield put
        type(s3).clear_instance_cache()
    server.stop()


@pytest.mark.parametrize(
    "container",
    [
        "folder",
        "CSV list",
        "several zips",
        "RecordIO, im2rec",
        "RecordIO in a deflated zip",
        "WebDataset, gzip",
        "Parquet",
    ],
)
def test_a_url_reads_as_the_same_files_on_disk_do(upload, listed, container, tmp_path):
    path = CONTAINERS[container](tmp_path, some_images(count=8))
    assert listed(upload(tmp_path) + str(path).removeprefix(str(tmp_path))) == listed(path)


def test_globs_litter_brackets_and_stamps(upload, listed, tmp_path):
    files = {"p1/a/[0].png": b"1", "p2/a/0.png": b"2", "p2/.git/0.png": b"3", "q/a/0.png": b"4"}
    url = upload(folder(tmp_path, files))
    assert listed(f"{url}/p*") == {"p1/a/[0].png": ("p1/a", b"1"), "p2/a/0.png": ("p2/a", b"2")}
    before = open_source(url).items["stamp"]
    upload(folder(tmp_path, {"q/a/0.png": b"5"}))
    assert (open_source(url).items["stamp"] != before).to_list() == [False, False, True]


@pytest.mark.parametrize("path", ["pile", "pile/*.jpg", "list.csv"])
def test_listing_takes_few_requests_and_reading_one_an_image(upload, tmp_path, caplog, path):
    files = {f"pile/{n % 3}_{n}.jpg": b"%d" % n for n in range(60)} | {"pile/0_60.jpg": b""}
    rows = "".join(f"{name},{name[5]}\n" for name in [*files, "pile/0_gone.jpg"])
    url = upload(folder(tmp_path, files | {"list.csv": f"path,identity\n{rows}".encode()}))
    caplog.set_level(logging.DEBUG, "s3fs")
    source = open_source(f"{url}/{path}")
    assert caplog.text.count("CALL: ") < 15
    caplog.clear()
    assert set(source.reader.read(source.items)) - {None} == set(files.values())
    assert caplog.text.count("CALL: ") == 60


def test_folder_markers_and_doubled_slashes(upload, listed, tmp_path):
    url = upload(folder(tmp_path, {"a/0.png": b"1", "b/c/0.png": b"2"}))
    s3 = fsspec.filesystem("s3", skip_instance_cache=True)
    for key in ("a/", "b//0.png"):
        s3.call_s3("put_object", Bucket="faces", Key=f"{tmp_path.name}/{key}", Body=key[2:])
    assert [data for _, data in listed(url).values()] == [b"1", b"/0.png", b"2"]


def test_a_table(upload, tmp_path):
    vectors = np.eye(2, dtype=np.float32)
    write_table(
        tmp_path / "t.parquet", pl.DataFrame({"identity": [1, 2], "key": [1, 2]}), vectors, {}
    )
    assert np.array_equal(next(open_source(f"{upload(tmp_path)}/t.parquet").batches()), vectors)


def test_what_cannot_be_read_is_named(upload, tmp_path):
    CONTAINERS["LMDB"](tmp_path, some_images(count=2))
    for url, cause in (
        (upload(tmp_path), "Copy .* to a disk"),
        ("s3://faces/nothing", "does not exist"),
        ("nonesuch://faces", "Protocol not known"),
    ):
        with pytest.raises(InputError, match=cause):
            open_source(url)


def test_missing_credentials_give_a_message(upload, monkeypatch):
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(CurationError, match="credentials"):
        open_source("s3://faces/set")
    fsspec.get_filesystem_class("s3").clear_instance_cache()
