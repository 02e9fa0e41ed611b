import gzip
import os

import pytest

from curation.errors import InputError
from curation.sources import open_source
from curation.sources.listing import MAX_IMAGE_BYTES
from tests.sources.containers import casia_files, dcface_files, folder, tar_file, under, zip_file

FORMS = {
    "folder": lambda root, files: folder(root / "set", files),
    "zip of the folder": lambda root, files: zip_file(root / "set.zip", under("set", files)),
    "tar of the folder": lambda root, files: tar_file(root / "set.tgz", under("set", files), "gz"),
}


@pytest.fixture(params=FORMS)
def make(request, tmp_path):
    return lambda *names: str(FORMS[request.param](tmp_path, {n: n.encode() for n in names}))


def identities(path, **options):
    return dict(open_source(str(path), **options).items.select("key", "identity").rows())


def test_an_identity_is_the_whole_folder_path(make, listed):
    names = ["x/1/0.PNG", "y/1/0.png", "z/é (2)/01_00001x0.60_[084].JPEG", "z/a/b/c/0.webp"]
    assert listed(make(*names)) == {n: (n.rpartition("/")[0], n.encode()) for n in names}


def test_litter_runs_and_exports_are_not_images(make):
    litter = ["__MACOSX/a/._0.png", "a/._0.png", ".DS_Store", ".ipynb_checkpoints/x.png"]
    litter += ["a/Thumbs.db", "a/0.png:Zone.Identifier", "@eaDir/a/t.jpg", "a/0.txt", "LICENSE"]
    outputs = ["run/run.json", "run/manifest.parquet", "run/inputs/b/0.png"]
    outputs += ["a/out/export.json", "a/out/export.parquet", "a/out/0/0.png"]
    assert identities(make("a/0.png", *litter, *outputs)) == {"a/0.png": "a"}


def test_the_root_of_a_zip_is_found_past_its_litter(tmp_path):
    names = ["set/a/0.png", "__MACOSX/set/a/._0.png", "set/.DS_Store", "README.txt"]
    path = zip_file(tmp_path / "download.zip", dict.fromkeys(names, b"x"))
    assert identities(path) == {"a/0.png": "a"}


def test_a_zip_of_what_is_in_the_folder_keeps_a_lone_identity_or_group(tmp_path):
    for name, identity in (("a/0.png", "a"), ("Asian/Male/3/0.png", "Asian/Male/3")):
        assert identities(zip_file(tmp_path / "set.zip", {name: b"x"})) == {name: identity}


def test_frcsyn_folders_give_labels_but_never_to_a_reference(make):
    path = make(
        "dc/Asian/Female/34/0.jpg",
        "White_Male/7381461/49.png",
        "White/Al/0.png",
        "b/0.png",
        "c/0.png",
        "c/1.png",
    )
    items = open_source(path).items
    assert {row[0]: row[1:] for row in items.select("identity", "ethnicity", "gender").rows()} == {
        "dc/Asian/Female/34": ("asian", "female"),
        "White_Male/7381461": ("white", "male"),
        "White/Al": (None, None),
        "b": (None, None),
        "c": (None, None),
    }
    assert not any(open_source(path, reference=True).items["ethnicity", "gender"].count().row(0))


def test_flat_names_give_identities(make):
    found = identities(make("0_0.png", "0_1.png", "Ann_Lee_0001.jpg", "preview.png"))
    assert found == {
        "0_0.png": "0",
        "0_1.png": "0",
        "Ann_Lee_0001.jpg": "Ann_Lee",
        "preview.png": "preview.png",
    }


@pytest.mark.parametrize(
    "names",
    [
        ["00000.png", "00001.png"],
        ["gen_0001.png", "gen_0002.png"],
        ["IMG_0001.jpg", "IMG_0002.jpg", "DSC_0001.jpg"],
        ["images1024x1024/00000.png", "images1024x1024/00001.png"],
        ["train/1.jpg", "train/2.jpg", "val/1.jpg"],
        ["ffhq/00000/00000.png", "ffhq/00000/00999.png", "ffhq/12000/12345.png"],
    ],
)
def test_strangers_in_a_heap_are_never_one_identity(make, names):
    path = make(*names)
    with pytest.raises(InputError, match="no identities can be found"):
        open_source(path)
    assert identities(path, reference=True) == dict.fromkeys(names)


def test_strays_beside_the_identities_each_keep_a_row_of_their_own(make):
    found = identities(make("a/0.png", "a/1.png", "b/0.png", "grid.png", "loss.png"))
    assert (found["grid.png"], found["loss.png"], found["a/1.png"]) == ("grid.png", "loss.png", "a")


def test_compressed_notes_are_passed_over_and_compressed_packs_are_not(tmp_path):
    folder(tmp_path, {"a/0.png": b"", "prompts.gz": gzip.compress(b"a face")})
    assert identities(tmp_path) == {"a/0.png": "a"}
    folder(tmp_path, {"train.rec.gz": gzip.compress(casia_files({"1/0": b"A"})["train.rec"])})
    with pytest.raises(InputError, match="Unpack it"):
        open_source(str(tmp_path))


def test_links_are_followed_and_loops_are_not(tmp_path, listed):
    folder(tmp_path, {"set/a/0.png": b"a", "elsewhere/0.png": b"b", "private/0.png": b"c"})
    root = tmp_path / "set"
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "a/loop").symlink_to(root)
    (root / "a/up").symlink_to(tmp_path)
    (root / "a/gone.png").symlink_to(tmp_path / "gone.png")
    assert listed(root) == {
        "a/0.png": ("a", b"a"),
        "a/gone.png": ("a", None),
        "b/0.png": ("b", b"b"),
    }
    (root / "c").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="leads nowhere"):
        open_source(str(root))


def test_odd_files_get_a_row_and_never_block(tmp_path, listed):
    folder(tmp_path, {"a/bare": b"\xff\xd8\xff\xe0", "a/empty.jpg": b"", "a/huge.png": b""})
    os.truncate(tmp_path / "a/huge.png", MAX_IMAGE_BYTES + 1)
    os.mkfifo(tmp_path / "a/pipe.jpg")
    assert {key: data for key, (_, data) in listed(tmp_path).items()} == {
        "a/bare": b"\xff\xd8\xff\xe0",
        "a/empty.jpg": b"",
        "a/huge.png": None,
        "a/pipe.jpg": None,
    }


def test_names_that_are_not_utf8_stay_apart(tmp_path, listed):
    try:
        folder(tmp_path, {os.fsdecode(b"Ren\xe9/0.png"): b"1", os.fsdecode(b"Ren\xe8/0.png"): b"2"})
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    assert sorted(listed(tmp_path).values()) == [("Ren\\xe8", b"2"), ("Ren\\xe9", b"1")]


def test_a_rewrite_that_restores_size_and_date_changes_the_stamp(tmp_path):
    file = folder(tmp_path, {"a/0.png": b"old"}) / "a/0.png"
    before, dates = open_source(str(tmp_path)).items["stamp"][0], file.stat()
    while file.stat().st_ctime_ns == dates.st_ctime_ns:
        file.write_bytes(b"new")
        os.utime(file, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert open_source(str(tmp_path)).items["stamp"][0] != before


def test_globs_start_at_the_last_plain_folder(tmp_path):
    root = folder(tmp_path / "set [v2]", {f"{part}/a/0.png": b"" for part in ("p1", "p2", "q")})
    assert identities(root / "p*") == {"p1/a/0.png": "p1/a", "p2/a/0.png": "p2/a"}
    assert len(identities(root)) == len(identities(root / "**")) == 3


def test_two_forms_of_a_set_in_one_folder_are_not_merged(tmp_path):
    files = {f"{n}/0.png": b"x" for n in range(8)}
    folder(tmp_path / "pack", casia_files(files) | {"teaser.png": b""})
    assert open_source(str(tmp_path / "pack")).kind == "recordio"
    zip_file(folder(tmp_path / "both", files) / "set.zip", files)
    with pytest.raises(InputError, match=r"both loose images and archives of images \(set.zip\)"):
        open_source(str(tmp_path / "both"))


@pytest.mark.parametrize(
    ("files", "name", "cause"),
    [
        ({}, "missing", "does not exist"),
        ({}, "*.zip", "Nothing matches"),
        ({}, "", "holds no images"),
        ({"a/notes.txt": b"x"}, "", "holds no images"),
        ({"a.png": b"\x89PNG"}, "a.png", "no identities"),
        ({"a.7z": b"7z\xbc\xaf"}, "", "Unpack it"),
        ({"a.zip": b"<html>Quota exceeded"}, "a.zip", "not a zip"),
        ({"a.rec": b""}, "a.rec", "holds no images"),
        ({"list.xlsx": b"PK\x03\x04"}, "list.xlsx", "as CSV"),
        ({"lfw.bin": b"\x80\x02\xff"}, "lfw.bin", "neither"),
        ({"run.json": b"{}", "manifest.parquet": b""}, "", "is a run"),
    ],
)
def test_what_is_no_dataset_is_refused_with_the_cause(tmp_path, files, name, cause):
    with pytest.raises(InputError, match=cause):
        open_source(str(folder(tmp_path, files) / name))


def test_images_exported_beside_their_pack_are_passed_over(tmp_path):
    files = {f"{n % 3}/{n}.png": b"x" for n in range(8)}
    folder(tmp_path, dcface_files(files) | under("images", files))
    assert open_source(str(tmp_path)).kind == "recordio"
    with pytest.raises(InputError, match="both loose images and RecordIO"):
        open_source(str(folder(tmp_path, {"images/new/0.png": b"x"})))
