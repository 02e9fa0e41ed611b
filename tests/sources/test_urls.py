"""S3, against moto's server on loopback."""

import os

import fsspec
import numpy as np
import polars as pl
import pytest

from curation.errors import CurationError, InputError
from curation.sources import open_source, write_table
from tests.sources.containers import CONTAINERS, folder
from tests.sources.test_containers import some_images


@pytest.fixture(scope="module")
def upload():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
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
