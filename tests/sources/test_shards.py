"""WebDataset, image Parquet and LMDB."""

import os

import lmdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from curation.errors import InputError
from curation.sources import open_source
from tests.sources.containers import hsface, hugging_face, tar_file

FOUR = {"7/0.jpg": b"A", "7/1.jpg": b"B", "8/0.jpg": b"C", "8/1.jpg": b"D"}


def test_webdataset_pairs_by_key_within_a_shard(tmp_path, listed):
    first = {"0.jpg": b"A", "0.cls": b"5\n", "1.cls": b"6", "1.left.PNG": b"B", "1.json": b"{}"}
    tar_file(tmp_path / "a.tar", first)
    tar_file(
        tmp_path / "b.tar", {"0.jpg": b"C", "0.cls": b"6", "x0.6_y.jpg": b"D", "x0.6_y.cls": b"5"}
    )
    assert sorted(listed(tmp_path).values()) == [("5", b"A"), ("5", b"D"), ("6", b"B"), ("6", b"C")]

    tar_file(tmp_path / "c.tar", {"9.jpg": b"E"})
    with pytest.raises(InputError, match=r"9\.jpg in .*c\.tar has no class"):
        open_source(str(tmp_path))


def test_shards_in_different_folders_do_not_share_labels(tmp_path, listed):
    for name in "ab":
        tar_file(tmp_path / "wds" / name / "0.tar", {"0.jpg": b"A", "0.cls": b"0"})
        hugging_face(tmp_path / "hub" / name, FOUR)
    assert {identity for identity, _ in listed(tmp_path / "wds").values()} == {"a/0", "b/0"}
    assert len({identity for identity, _ in listed(tmp_path / "hub").values()}) == 4


def test_parquet_keys_are_stored_paths_where_those_tell_images_apart(tmp_path, listed):
    assert listed(hugging_face(tmp_path, FOUR)) == {n: (n[0], data) for n, data in FOUR.items()}


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: {"bytes": data, "path": None}])
def test_parquet_without_paths_or_class_names(tmp_path, listed, wrap):
    images = [wrap(b"A"), wrap(None), None, wrap(b"D")]
    columns = {"image": images, "label": [3, 3, 4, 4], "race": ["East Asian"] * 4, "sex": [1] * 4}
    pq.write_table(pa.table(columns), tmp_path / "x.parquet", row_group_size=3)
    assert list(listed(tmp_path).values()) == [("3", b"A"), ("3", None), ("4", None), ("4", b"D")]
    items = open_source(str(tmp_path)).items
    assert items.select("key", "ethnicity", "gender").row(3) == ("x.parquet/3", "east asian", None)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({}, "row 0 has no identity"),
        ({"label": [0, -1]}, "row 1 has no identity"),
        ({"label": [0, 1], "subject": [5, 5]}, "could each be the identity"),
    ],
)
def test_parquet_identities_are_never_guessed(tmp_path, labels, cause):
    pq.write_table(pa.table({"image": [b"A", b"B"], **labels}), tmp_path / "x.parquet")
    with pytest.raises(InputError, match=cause):
        open_source(str(tmp_path))


def test_lmdb_is_in_numeric_order_and_leaves_no_lock_file(tmp_path, listed):
    path = hsface(tmp_path, {f"{n // 6}/{n}.jpg": b"%d" % n for n in range(12)})
    assert list(listed(path).items()) == [(str(n), (str(n // 6), b"%d" % n)) for n in range(12)]
    assert list(tmp_path.iterdir()) == [path]


def test_a_cut_or_foreign_lmdb_is_refused(tmp_path):
    path = hsface(tmp_path, FOUR)
    source = open_source(str(path))
    os.truncate(path, path.stat().st_size - 4096)
    for use in (lambda: open_source(str(path)), lambda: source.reader.read(source.items)):
        with pytest.raises(InputError, match="cut off"):
            use()
    with lmdb.open(str(tmp_path / "other")) as store, store.begin(write=True) as records:
        records.put(b"0", b"\x80\x04a pickle")
    with pytest.raises(InputError, match="not a msgpack list"):
        open_source(str(tmp_path / "other"))
