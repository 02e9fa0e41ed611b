import bz2
import gzip
import io
import lzma
import random
import subprocess
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.errors import CurationError, InputError
from curation.sources import open_source, streams
from tests.sources.containers import cut, tar_file, under, zip_file

COMPRESS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
}
TWO = {"a/0.png": b"first" * 200, "b/0.png": b"second" * 200}


def test_parts_are_joined_whether_given_as_a_folder_or_a_glob(tmp_path, listed, caplog):
    zip_file(tmp_path / "set-001.zip", under("set", {"a/0.png": b"1", "b/0.png": b"2"}))
    zip_file(tmp_path / "set-002.zip", under("set", {"b/1.png": b"3"}))
    expected = {"a/0.png": ("a", b"1"), "b/0.png": ("b", b"2"), "b/1.png": ("b", b"3")}
    assert listed(tmp_path) == listed(tmp_path / "set-*.zip") == expected
    assert "1 folders occur in more than one archive" in caplog.text


def test_archives_that_each_count_from_0_hold_different_people(tmp_path, listed):
    zip_file(tmp_path / "men.zip", {"0/0.png": b"1", "1/0.png": b"2"})
    tar_file(tmp_path / "women.tar", {"0/0.png": b"3"})
    assert sorted(listed(tmp_path).values()) == [
        ("men.zip/0", b"1"),
        ("men.zip/1", b"2"),
        ("women.tar/0", b"3"),
    ]


@pytest.mark.parametrize("write", [zip_file, tar_file])
def test_the_kind_comes_from_the_content(tmp_path, write, listed):
    assert listed(write(tmp_path / "download", TWO))["b/0.png"] == ("b", TWO["b/0.png"])


@pytest.mark.parametrize("write", [zip_file, tar_file])
@pytest.mark.parametrize("name", ["../x/0.png", "a/../../0.png", "..\\x\\0.png"])
def test_climbing_names_are_refused(tmp_path, write, name):
    with pytest.raises(InputError, match="climbs out"):
        open_source(str(write(tmp_path / "set", TWO | {name: b"x"})))


def test_zip_names_from_windows_and_macos(tmp_path, listed):
    path = zip_file(tmp_path / "x.zip", {"a\\0.png": b"1", "ZoXX/0.png": b"2", "/c/0.png": b"3"})
    path.write_bytes(path.read_bytes().replace(b"ZoXX", "Zoë".encode()))
    assert set(listed(path)) == {"a/0.png", "Zoë/0.png", "c/0.png"}


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_tar_long_names_links_and_repeated_members(tmp_path, form, listed):
    long = "é" * 60
    path = tar_file(tmp_path / "x.tar", {f"{long}/0.png": b"long", "a/0.png": b"old"}, form=form)
    with tarfile.open(path, "a", format=form) as archive:
        for name, kind, target in (
            ("b", tarfile.DIRTYPE, ""),
            ("b/hard.png", tarfile.LNKTYPE, "a/0.png"),
            ("b/soft.png", tarfile.SYMTYPE, "../a/0.png"),
            ("b/out.png", tarfile.SYMTYPE, str(tmp_path / "x.tar")[:90]),
        ):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member)
        member = tarfile.TarInfo(f"{long}/0.png")
        member.size = 3
        archive.addfile(member, io.BytesIO(b"new"))
    assert listed(path) == {
        f"{long}/0.png": (long, b"long"),
        f"{long}/0.png#2": (long, b"new"),
        "a/0.png": ("a", b"old"),
        "b/hard.png": ("b", b"old"),
        "b/soft.png": ("b", b"old"),
        "b/out.png": ("b", None),
    }


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_tar_that_is_cut_off_anywhere_loses_no_image_silently(tmp_path, compression, listed):
    path = tar_file(tmp_path / "x.tar", TWO, compression, tarfile.GNU_FORMAT)
    whole, expected = path.read_bytes(), listed(path)
    for size in range(0, min(len(whole), 4200), 16 if compression else 128):
        path.write_bytes(whole[:size])
        try:
            assert listed(path) == expected
        except InputError as error:
            assert "x.tar" in str(error)


def test_damage_is_an_unreadable_image_in_a_zip_and_stops_a_compressed_tar(tmp_path, listed):
    path = zip_file(tmp_path / "x.zip", TWO, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"first", b"First", 1))
    assert listed(path) == {"a/0.png": ("a", None), "b/0.png": ("b", TWO["b/0.png"])}

    tar = tar_file(tmp_path / "x.tar", TWO)
    tar.write_bytes(gzip.compress(tar.read_bytes(), 0).replace(b"first", b"First", 1))
    with pytest.raises(InputError, match="damaged"):
        open_source(str(tar))


def test_an_archive_that_goes_away_is_a_failure_and_not_bad_images(tmp_path):
    source = open_source(str(path := zip_file(tmp_path / "x.zip", TWO)))
    path.unlink()
    with pytest.raises(CurationError, match=r"x\.zip"):
        source.reader.read(source.items)


def test_bombs_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "FREE_BYTES", 1 << 20)
    bomb = TWO | {"a/bomb.png": bytes(8 << 20)}
    shard = tmp_path / "x.parquet"
    pq.write_table(pa.table({"image": [bytes(8 << 20)], "label": [0]}), shard, compression="zstd")
    for path in (
        zip_file(tmp_path / "x.zip", bomb),
        tar_file(tmp_path / "x.tar", bomb, "bz2"),
        shard,
    ):
        with pytest.raises(InputError, match="archive bombs"):
            open_source(str(path))


def test_a_zip_that_understates_a_size_is_not_unpacked_past_it(tmp_path, listed):
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/bomb.png", bytes(8 << 20))
        archive.filelist[0].file_size = 100
    assert listed(tmp_path / "x.zip") == {"a/bomb.png": ("a", None)}


def test_what_cannot_be_read_in_place_is_named(tmp_path):
    inner = zip_file(tmp_path / "inner.zip", TWO).read_bytes()
    for path, cause in (
        (zip_file(tmp_path / "a.zip", TWO | {"more.zip": inner}), "more.zip in .* Unpack it"),
        (zip_file(tmp_path / "b.zip", TWO, zipfile.ZIP_LZMA), "compressed by lzma"),
    ):
        with pytest.raises(InputError, match=cause):
            open_source(str(path))


class Counting:
    def __init__(self, data):
        self.data, self.fetched = data, 0

    def __call__(self, offset, size):
        self.fetched += len(part := self.data[offset : offset + size])
        return part


@pytest.fixture(scope="module")
def plain():
    chance = random.Random(0)
    return b"".join(chance.randbytes(2000) * chance.choice((1, 1, 9)) for _ in range(400))


@pytest.mark.parametrize("codec", COMPRESS)
def test_any_reads_of_joined_streams_equal_slices(plain, codec):
    data = plain[:700_000]
    packed = Counting(COMPRESS[codec](data[:300_000]) + COMPRESS[codec](data[300_000:]))

    @given(st.lists(st.tuples(st.integers(0, 710_000), st.integers(0, 300_000)), max_size=3))
    def check(reads):
        with streams.unpacking(packed, codec, packed) as read_at:
            for offset, size in reads:
                assert read_at(offset, size) == data[offset : offset + size]

    check()


@pytest.mark.parametrize("codec", COMPRESS)
@pytest.mark.parametrize("threads", [1, 3])
def test_reading_in_chunks_costs_one_pass_a_thread_at_most(plain, codec, threads):
    packed, step = Counting(COMPRESS[codec](plain)), len(plain) // 200

    def chunk(offset):
        with streams.unpacking(packed, codec, packed) as read_at:
            return read_at(offset, step)

    with ThreadPoolExecutor(threads) as pool:
        assert b"".join(pool.map(chunk, range(0, len(plain), step))) == plain
    assert packed.fetched < 3 * threads * len(packed.data)  # From the start each time: 100.


@pytest.mark.parametrize("room", [streams.MAX_BOOKMARKS, 20])
def test_deflate_reads_backwards_from_its_bookmarks(monkeypatch, room):
    monkeypatch.setattr(streams, "MAX_BOOKMARKS", room)
    monkeypatch.setattr(streams, "_bookmarks", streams._Bookmarks())
    data = random.Random(0).randbytes(16 << 20)
    packed = Counting(gzip.compress(data, 0))
    for offset in range(len(data) - 9, 0, -len(data) // 40):
        with streams.unpacking(packed, "gzip", packed) as read_at:
            assert read_at(offset, 9) == data[offset : offset + 9]
    assert packed.fetched < 4 * len(data)  # From the start each time: 20.


def test_the_readers_load_where_there_is_no_fork():
    script = "import os; del os.fork, os.register_at_fork; import runpy; runpy.run_path(%r)"
    subprocess.run([sys.executable, "-c", script % streams.__file__], check=True)


@pytest.mark.parametrize("write", [zip_file, tar_file])
@pytest.mark.parametrize("names", [["a.001", "a.002"], ["a_9", "a_10"], ["a.az", "a.ba", "a.bb"]])
def test_pieces_are_one_archive_by_folder_glob_or_any_one_of_them(tmp_path, listed, write, names):
    root = cut(write(tmp_path / "set/whole", TWO), names)
    for path in root, root / "a*", root / names[0], root / names[1]:
        assert listed(path) == {name: (name[0], data) for name, data in TWO.items()}
        reach = open_source(str(path)).footprint
        assert all(reach.takes_in(root / name) or reach.lies_in(root / name) for name in names)


def test_a_missing_piece_is_named_and_numbered_shards_are_not_pieces(tmp_path, listed):
    with pytest.raises(InputError, match=r"piece after .*a_00 is missing"):
        open_source(str(cut(tar_file(tmp_path / "cut/x", TWO, "gz"), ["a_00", "a_02"])))
    for number, name in enumerate(TWO):
        tar_file(tmp_path / f"shards/a_{number}", {name: TWO[name]})
    assert set(listed(tmp_path / "shards")) == set(TWO)
