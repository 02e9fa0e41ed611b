import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curation.errors import InputError
from curation.sources import open_source, recordio
from curation.sources.listing import MAX_IMAGE_BYTES
from tests.sources import containers
from tests.sources.containers import MAGIC, casia_files, folder, pack_files, without_index

FOUR = {"0/0.jpg": b"A", "0/1.jpg": b"BB", "1/0.jpg": b"CCC", "1/1.jpg": b"DDDD"}
payloads = st.lists(st.just(MAGIC) | st.binary(max_size=5), max_size=8).map(b"".join)
keys = st.integers(0, 2**64 - 1) | st.just(0xCED7230A)
floats = st.floats(width=32, allow_nan=False) | st.just(struct.unpack("<f", MAGIC)[0])


def test_the_format_s_vectors():
    assert recordio.pack(1, 7, b"ABCDE") == bytes.fromhex(
        "0a23d7ce 1d000000 00000000 0000e040 01000000 00000000 00000000 00000000 41424344 45000000"
    )
    assert recordio.pack(0, (490624, 501196)) == bytes.fromhex(
        "0a23d7ce 20000000 02000000 00000000 00000000 00000000 00000000 00000000 0090ef48 80b9f448"
    )
    assert recordio.frame(b"AAAA" + MAGIC + b"BB") == bytes.fromhex(
        "0a23d7ce 04000020 41414141 0a23d7ce 02000060 42420000"
    )


@given(st.lists(st.tuples(keys, floats | st.lists(floats, min_size=1, max_size=3), payloads)))
def test_records_round_trip_and_match_an_independent_writer(records):
    data = b"".join(recordio.pack(*record) for record in records)
    assert data == pack_files(records)["train.rec"]
    found = list(recordio.scan(lambda offset, size: data[offset : offset + size], len(data)))
    images = [recordio.image_of(data[each.offset : each.offset + each.size]) for each in found]
    assert images == [image for _, _, image in records]
    assert [(each.id, each.label, each.empty) for each in found] == [
        (key, label[0] if isinstance(label, list) else label, not image)
        for key, label, image in records
    ]


@given(payloads)
def test_framing_matches_a_word_by_word_writer(data):
    assert recordio.frame(data) == containers.frames(data)


def test_a_pack_that_mxnet_wrote(shared, listed):
    path = shared / "formats/mxnet_written"
    found = listed(path)
    lines = [line.split("\t") for line in (path / "train.lst").read_text().splitlines()]
    assert {key: row[0] for key, row in found.items()} == {line[0]: line[1] for line in lines}
    assert all(data[:2] + data[-2:] == b"\xff\xd8\xff\xd9" for _, data in found.values())


@pytest.mark.parametrize("arrays", [False, True])
@pytest.mark.parametrize("index", [dict, without_index])
def test_the_header_and_identity_records_are_not_images(tmp_path, listed, arrays, index):
    files = index(casia_files(FOUR | {"1/1.jpg": b""}, arrays))
    assert listed(folder(tmp_path, files)) == {
        "1": ("0", b"A"),
        "2": ("0", b"BB"),
        "3": ("1", b"CCC"),
        "4": ("1", b""),
    }


def test_keys_need_not_start_at_0_and_ids_may_be_missing(tmp_path, listed):
    files = pack_files([(1, 5, b"A"), (2, 6, b"B")], ids=False)
    assert listed(folder(tmp_path / "a", files)) == {"1": ("5", b"A"), "2": ("6", b"B")}
    assert listed(folder(tmp_path / "b", without_index(files))) == {
        "0": ("5", b"A"),
        "1": ("6", b"B"),
    }


def test_dcface_identities_come_from_its_list(tmp_path, listed):
    pack = folder(tmp_path, containers.dcface_files(FOUR)) / "record/file.rec"
    expected = {"0": ("0", b"A"), "1": ("0", b"BB"), "2": ("1", b"CCC"), "3": ("1", b"DDDD")}
    assert listed(pack) == expected
    paths = pack.with_name("list.txt")
    lines = paths.read_bytes().splitlines()
    paths.write_bytes(b"\r\n".join(reversed(lines)))
    assert listed(pack) == expected

    for wrong, cause in (
        (lines[:3], "disagrees"),
        ([*lines, b"4\t2/0.jpg"], "disagrees"),
        ([*lines, b"3\t2/0.jpg"], "line 5 gives key 3 a second path"),
        ([b"0\t0.jpg"], "line 1"),
    ):
        paths.write_bytes(b"\n".join(wrong))
        with pytest.raises(InputError, match=cause):
            open_source(str(pack))
    paths.unlink()
    with pytest.raises(InputError, match=r"no list\.txt"):
        open_source(str(pack))
    assert {identity for identity, _ in listed(pack, reference=True).values()} == {None}


def test_packs_that_each_count_from_0_hold_different_people(tmp_path, listed):
    for name in "ab":
        folder(tmp_path / name, containers.im2rec_files(FOUR))
    assert len({identity for identity, _ in listed(tmp_path).values()}) == 4
    for part, first in (("x", 0), ("y", 2)):
        folder(tmp_path / "parts", pack_files([(first, 0, b"A"), (first + 1, 1, b"B")], part))
    assert [identity for identity, _ in listed(tmp_path / "parts/*.rec").values()] == list("0101")


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("train.rec", lambda old: old[:-5], "past the end"),
        ("train.rec", lambda old: old[:4] + b"\xff\xff\xff\x1f" + old[8:], "past the end"),
        ("train.rec", lambda old: old[:72], "lists 4 records and .* holds 2"),
        ("train.rec", lambda old: old[:36] + b"junk" + old[40:], "no RecordIO frame at byte 36"),
        ("train.rec", lambda old: old[:8] + b"\xff" * 4 + old[12:], "shorter than its own header"),
        ("train.rec", lambda old: old[:12] + struct.pack("<f", 0.5) + old[16:], "label 0.5"),
        ("train.rec", lambda old: old[:12] + struct.pack("<f", 2**25) + old[16:], "one identity"),
        ("train.idx", lambda old: old.partition(b"\n")[2], "lists 3 records"),
        ("train.idx", lambda old: old.replace(b"36", b"40"), "3 match"),
        ("train.idx", lambda old: old + b"\n" * (2 << 20), "over the limit"),
        ("train.idx", lambda old: old + b"4 -1\n", "line 5"),
    ],
)
def test_damage_is_refused_with_its_place(tmp_path, name, spoil, cause):
    files = containers.im2rec_files(FOUR)
    with pytest.raises(InputError, match=cause):
        open_source(str(folder(tmp_path, files | {name: spoil(files[name])})))


def test_a_record_over_the_limit_is_never_read(tmp_path, listed, caplog):
    with (tmp_path / "train.rec").open("wb") as pack:
        pack.write(recordio.pack(0, 1, b"A"))
        pack.write(MAGIC + struct.pack("<IIfQQ", MAX_IMAGE_BYTES + 24, 0, 2, 1, 0))
        pack.truncate(pack.tell() + MAX_IMAGE_BYTES)
    assert listed(tmp_path) == {"0": ("1", b"A"), "1": ("2", None)}
    assert "over the limit of 64 MiB" in caplog.text
