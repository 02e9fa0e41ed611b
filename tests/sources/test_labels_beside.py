"""Identities from files beside the images, from lists without a header, and from a set depth."""

import json

import polars as pl
import pytest

from curation.errors import InputError
from curation.sources import open_source
from tests.sources.containers import folder, under, zip_file
from tests.sources.test_folders import identities

SHARDS = {"s0/0.jpg": "ann", "s0/1.jpg": "bo", "s1/2.jpg": "ann", "s1/3.jpg": "bo"}
IMAGES = dict.fromkeys(SHARDS, b"x")
BY_FOLDER = {name: name[:2] for name in SHARDS}


def metadata(labels, header="file_name,label"):
    return {"metadata.csv": "\n".join([header, *map(",".join, labels.items())]).encode()}


def test_metadata_wins_over_shard_folders_unless_a_depth_is_set(tmp_path):
    files = IMAGES | metadata(SHARDS)
    for path in folder(tmp_path / "set", files), zip_file(tmp_path / "a.zip", under("a", files)):
        assert identities(path) == SHARDS
        assert identities(path, identity_depth=1) == BY_FOLDER


def test_metadata_as_parquet_with_its_groups(tmp_path):
    rows = {"file_name": list(SHARDS), "person": list(SHARDS.values()), "race": "Black", "sex": 1}
    pl.DataFrame(rows).write_parquet(folder(tmp_path, IMAGES) / "metadata.parquet")
    found = open_source(str(tmp_path)).items["identity", "ethnicity", "gender"]
    assert found.rows() == [(person, "black", None) for person in SHARDS.values()]


@pytest.mark.parametrize(
    "notes",
    [
        metadata(SHARDS, "file_name,caption"),
        metadata(SHARDS, "file_name,id"),
        metadata({name: name[1] for name in SHARDS}),
        metadata({name: name[3] for name in SHARDS}),
        metadata(dict.fromkeys(SHARDS, "synthetic")),
        metadata({"other.jpg": "ann"}),
        {"metadata.csv": b""},
        {name.replace("jpg", "json"): b'{"id": 1, "label": [1]}' for name in SHARDS},
    ],
)
def test_notes_that_name_no_other_people_change_nothing(tmp_path, notes):
    assert identities(folder(tmp_path, IMAGES | notes)) == BY_FOLDER


def test_an_image_without_a_label_is_nobody_else(tmp_path):
    files = IMAGES | {"s1/4.jpg": b"x", "s1/5.jpg": b"x"} | metadata(SHARDS | {"s1/4.jpg": "n/a"})
    assert identities(folder(tmp_path, files)) == SHARDS | {n: n for n in ("s1/4.jpg", "s1/5.jpg")}


def test_two_identities_for_one_image_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"gives s0/0\.jpg two identities"):
        open_source(str(folder(tmp_path, IMAGES | metadata(SHARDS | {"./s0/0.jpg": "bo"}))))


@pytest.mark.parametrize("ending", [".json", ".jpg.json"])
def test_json_for_each_image(tmp_path, ending):
    notes = {n[:-4] + ending: json.dumps({"Subject ID": SHARDS[n]}).encode() for n in SHARDS}
    assert identities(folder(tmp_path, IMAGES | notes)) == SHARDS


@pytest.mark.parametrize(
    ("depth", "expected"),
    [(1, "a a b"), (2, "a/x a/y b/x"), (9, None), (-1, "x y x"), (0, "p p q")],
)
def test_identity_depth(tmp_path, depth, expected):
    folder(tmp_path, dict.fromkeys(["a/x/p_0.jpg", "a/y/p_1.jpg", "b/x/q_0.jpg"], b"x"))
    if expected:
        assert list(identities(tmp_path, identity_depth=depth).values()) == expected.split()
    else:
        with pytest.raises(InputError, match="9 folders deep"):
            identities(tmp_path, identity_depth=depth)


@pytest.mark.parametrize(
    "text",
    [
        "{a} 7\n{b} 8\n",
        "path identity\r\n{a}  7\r\n\r\n{b} 8",
        "# faces\n7 {a}\n8 {b}\n",
        "{a}\t7\n{b}\t8\n",
        '"{a}",7\n"{b}",8\n',
        "1\t{a}\t7\t0\t0\t9\t9\n1\t{b}\t8\n",
        "0\t7.000000\t{a}\n1\t8.000000\t{b}\n",
        '{{"file": "{a}", "label": 7}}\n{{"label": 8.0, "file": "{b}"}}\n',
    ],
)
def test_lists_without_a_header(tmp_path, text):
    a, b = "Lee, Ann/my 1.jpg", "b/2.PNG"
    folder(tmp_path, {a: b"x", b: b"x", "train.lst": text.format(a=a, b=b).encode()})
    assert identities(tmp_path / "train.lst") == {a: "7", b: "8"}


@pytest.mark.parametrize("line", ["{}\n", "5\t{}\t0\n"])
def test_a_list_without_labels_goes_by_its_paths(tmp_path, line):
    folder(tmp_path, IMAGES | {"list.txt": "".join(map(line.format, SHARDS)).encode()})
    assert identities(tmp_path / "list.txt") == BY_FOLDER


def test_words_for_nobody_never_join_strangers(tmp_path):
    words = ["n/a", "n/a", "NaN", "#N/A", "#VALUE!", "None", "-", "Nan", "Na"]
    rows = "".join(f"{n}.jpg,{word}\n" for n, word in enumerate(words))
    folder(tmp_path, {"0.jpg": b"x", "list.csv": f"path,identity\n{rows}".encode()})
    found = identities(tmp_path / "list.csv", reference=True)
    assert list(found.values()) == [*(f"{n}.jpg" for n in range(7)), "Nan", "Na"]
