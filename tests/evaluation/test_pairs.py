import os
import pickle

import numpy as np
import pytest

from curation.errors import InputError
from curation.evaluation.images import open_images
from curation.evaluation.packs import read_pack, write_pack
from curation.evaluation.pairs import read_pairs
from tests.sources.containers import folder, zip_file

IMAGES = [b"\xff\xd8one", b"\xff\xd8two", b"\xff\xd8three", b""]
PAIRS = [("a/1.jpg", "a/2.jpg", True), ("a/1.jpg", "b/1.jpg", False)]


def parse(tmp_path, text):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    return read_pairs(tmp_path / "pairs.txt")


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    "as_image", [bytes, bytearray, lambda data: np.frombuffer(data, np.uint8).reshape(-1, 1)]
)
@pytest.mark.parametrize(
    "same",
    [[True, False], [1, 0], np.array([True, False]), np.array([1, 0]), [np.True_, np.False_]],
)
def test_packs_of_every_protocol_and_element(tmp_path, protocol, as_image, same):
    (tmp_path / "pack").write_bytes(pickle.dumps((list(map(as_image, IMAGES)), same), protocol))
    pairs = read_pairs(tmp_path / "pack")
    rows = pairs.table.select("first", "second", "same").rows()
    found = [(pairs.packed[a], pairs.packed[b], one) for a, b, one in rows]
    assert found == [(*IMAGES[:2], True), (*IMAGES[2:], False)]


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x02]q\x00(U\x03\xff\xd8aq\x01U\x03\xff\xd8bq\x02e]q\x03\x88a\x86q\x04.",
        b"((lp0\nS'\\xff\\xd8a'\np1\naS'\\xff\\xd8b'\np2\na(lp3\nI01\natp4\n.",
    ],
)
def test_python_2_strings_load_as_bytes(data):
    assert read_pack(data, "lfw.bin") == ([b"\xff\xd8a", b"\xff\xd8b"], [True])


def test_a_real_pack_gives_whole_jpegs(shared):
    data = (shared / "formats/small_lfw.bin").read_bytes()
    images, same = read_pack(data, "small_lfw.bin")
    assert same == [True] * 10
    assert len(images) == 20
    assert all(image.startswith(b"\xff\xd8") and image.endswith(b"\xff\xd9") for image in images)


def test_a_written_pack_loads_with_plain_pickle(tmp_path):
    write_pack(tmp_path / "a.bin", IMAGES, [True, False])
    assert pickle.loads((tmp_path / "a.bin").read_bytes()) == (IMAGES, [True, False])


def test_any_other_class_is_refused_by_name_and_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match="mkdir"):
        read_pack(pickle.dumps(([MakesFolder()], [])), "a.bin")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "data",
    [
        b"",
        pickle.dumps((IMAGES, [True, False]))[:-9],
        pickle.dumps((IMAGES, [True])),
        pickle.dumps((IMAGES, [2, 0])),
        pickle.dumps({"images": IMAGES, "same": [1, 0]}),
        pickle.dumps(([np.array([b"x"], object)] * 2, [True])),
        pickle.dumps(([np.zeros(3)] * 2, [True])),
        b"\x80\x05\x96" + (1 << 40).to_bytes(8, "little"),
        b"\x80\x02]r\xff\xff\xff\xff.",
    ],
)
def test_a_damaged_pack_gets_a_message(data):
    with pytest.raises(InputError, match=r"a\.bin"):
        read_pack(data, "a.bin")


@pytest.mark.parametrize(
    "text",
    [
        "first,second,same\na/1.jpg,a/2.jpg,1\na/1.jpg,b/1.jpg,0\n",
        "\ufeffMy pairs\r\n\r\nLabel;Image 1;Image 2\r\n"
        "TRUE;a\\1.jpg;a\\2.jpg\r\nFALSE; a/1.jpg;b/1.jpg",
        ",path_a,path_b,issame\n0,a/1.jpg,a/2.jpg,1.0\n1,a/1.jpg,b/1.jpg,0.0\n",
        "a/1.jpg,a/2.jpg,1\na/1.jpg,b/1.jpg,0\n",
        "# pairs\na/1.jpg  a/2.jpg 1\na/1.jpg b/1.jpg -1\n",
        "file_x,file_y,Decision\na/1.jpg,a/2.jpg,Yes\na/1.jpg,b/1.jpg,No\n",
        "a/1.jpg 1\na/2.jpg 1\na/1.jpg 0\nb/1.jpg 0\n",
        "a/1.jpg 10\r\na/2.jpg 10\r\na/1.jpg 0\r\nb/1.jpg 0\r\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    assert parse(tmp_path, text).table.select("first", "second", "same").rows() == PAIRS


def test_a_group_keeps_its_first_spelling(tmp_path):
    text = "first,second,same,group\na,b,1,East Asian\na,c,0,east  asian.\na,d,0,White\n"
    assert parse(tmp_path, text).table["group"].to_list() == ["East Asian", "East Asian", "White"]


@pytest.mark.parametrize("counts", ["10\t300\n", "1100\n", "name\timagenum1\timagenum2\t\n", ""])
@pytest.mark.parametrize("gap", ["\t", " ", ","])
def test_lfw_lists(tmp_path, counts, gap):
    pairs = parse(tmp_path, (counts + "Al_B\t1\t12\nAl_B\t1\tCy\t3\n").replace("\t", gap))
    assert pairs.table.select("first", "second", "same").rows() == [
        ("Al_B/Al_B_0001.jpg", "Al_B/Al_B_0012.jpg", True),
        ("Al_B/Al_B_0001.jpg", "Cy/Cy_0003.jpg", False),
    ]


@pytest.mark.parametrize("header", ["", "first;second\n"])
def test_a_comparison_list_has_no_labels(tmp_path, header):
    pairs = parse(tmp_path, header + "a/1.jpg;a/2.jpg\na/1.jpg;b/1.jpg\n")
    assert not pairs.labelled
    assert pairs.table.select("first", "second").rows() == [pair[:2] for pair in PAIRS]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("first,second,same\na,b,1\n\na,c,maybe\n", "line 4: same is 'maybe'"),
        ("first,second,same\na,b,\n", "line 2: same is empty"),
        ("first,second,same\na,,1\n", "line 2: second is empty"),
        ("first,second,truth\na,b,1\n", "no column called 'same'"),
        ("first,second,same,group\na,b,1,x\na,c,0,\n", "line 3: group is empty"),
        ("first,second,same,coverage\na,b,1,35\n", "line 2: coverage is '35'"),
        ("a.jpg,b.jpg,1\na.jpg,c.jpg\na.jpg,d.jpg,0\n", "line 2: expected two images, then"),
        ("a.jpg 1\nb.jpg 1\nc.jpg 0\n", "line 3: no line with the same number"),
        ("a.jpg 1\nb.jpg 0\n", "line 1: .* CPLFW"),
        ("first,second,same\n", "holds no pairs"),
        ("", "is empty"),
    ],
)
def test_a_wrong_list_names_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, text)


def test_a_numbered_list_finds_its_images_and_lfw_may_have_numbers_for_names(tmp_path):
    folder(tmp_path, {"0.jpg": b"A", "1.png": b"B", "2.jpg": b"C"})
    pairs = parse(tmp_path, "0 1 1\n0 2 0\n")
    assert pairs.table.select("first", "second", "same").rows() == [
        ("0", "1", True),
        ("0", "2", False),
    ]
    assert open_images(pairs, None).read(["0", "1", "2"]) == [b"A", b"B", b"C"]
    assert parse(tmp_path, "45 2 1\n45 1 7 1\n").table["second"][1] == "7/7_0001.jpg"


@pytest.mark.parametrize("place", ["casia", "casia/faces.zip", None])
def test_a_pack_is_found_in_the_download_that_it_came_with(tmp_path, place):
    files = {"faces/lfw.bin": pickle.dumps((IMAGES, [True, False])), "faces/cfp_fp.bin": b"x"}
    real = zip_file(tmp_path / place, files) if place else folder(tmp_path / "casia", files)
    pairs = read_pairs(tmp_path / "casia/lfw.bin")
    assert list(pairs.packed.values()) == IMAGES
    assert open_images(pairs, None).footprint.lies_in(real.resolve())
    with pytest.raises(InputError, match="Cannot read"):
        read_pairs(tmp_path / "casia/agedb.bin")


def test_two_packs_of_one_name_are_not_chosen_between(tmp_path):
    folder(tmp_path, {"a/lfw.bin": b"x", "b/lfw.bin": b"x"})
    with pytest.raises(InputError, match="could mean"):
        read_pairs(tmp_path / "lfw.bin")
