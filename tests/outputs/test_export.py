import json
import struct
import tarfile
from collections import Counter

import numpy as np
import polars as pl
import pytest

from curation import CurationError, InputError, export
from curation.cli import main
from curation.images.template import displacement
from curation.occlusion import find_landmarks
from curation.outputs.export import writers
from curation.sources import open_source
from tests.outputs.conftest import decode, encode
from tests.sources.containers import folder

FORMS = [
    {"format": "recordio"},
    {"format": "recordio", "shuffle": True},
    {"format": "folders"},
    {"format": "webdataset"},
]


def read_as_insightface(out):
    """The logic of arcface_torch's, AdaFace's and CVLface's readers."""
    pack = (out / "train.rec").read_bytes()
    index = dict(
        map(int, line.split("\t")) for line in (out / "train.idx").read_text().splitlines()
    )

    def record(key):
        length, flag, label = struct.unpack_from("<4xIIf", pack, index[key])
        body = pack[index[key] + 32 : index[key] + 8 + length]
        return (np.frombuffer(body, "<f4", flag) if flag else label), body[4 * flag :]

    header, _ = record(0)
    if np.isscalar(header):
        return {key: record(key) for key in index}, None
    ranges = [record(key)[0].tolist() for key in range(int(header[0]), int(header[1]))]
    return {key: record(key) for key in range(1, int(header[0]))}, ranges


def read_as_trainer(out, form):
    if form == "recordio":
        return [(int(label), data) for label, data in read_as_insightface(out)[0].values()]
    if form == "folders":
        classes = sorted(path for path in out.iterdir() if path.is_dir())
        return [(n, file.read_bytes()) for n, path in enumerate(classes) for file in path.iterdir()]
    samples = {}
    for shard in out.glob("*.tar"):
        with tarfile.open(shard) as archive:
            for member in archive:
                key, field = member.name.split(".", 1)
                samples.setdefault(key, {})[field] = archive.extractfile(member).read()
    return [(int(sample["cls"]), sample["jpg"]) for sample in samples.values()]


def contents(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.parametrize("options", FORMS, ids=str)
def test_a_trainer_gets_each_manifest_row_and_so_does_the_reader(
    curated, images, crops, options, tmp_path, monkeypatch
):
    monkeypatch.setattr(writers, "SHARD_IMAGES", 10)
    record = export(curated.run, tmp_path / "out", **options)
    found = read_as_trainer(tmp_path / "out", options["format"])

    assert set(curated.manifest["identity"]) == {"1", "10", "11", "12"}
    assert (record["num_classes"], record["num_image"]) == (4, 4 * (5 + 2))
    upright = curated.manifest.filter(pl.col("key") != "10/0.jpg")
    copied = Counter((label, images[key]) for label, key in upright.select("label", "key").rows())
    assert len(found) == curated.manifest.height and not copied - Counter(found)
    [(_, turned)] = Counter(found) - copied
    assert np.abs(decode(turned).astype(int) - crops[3][0]).mean() < 2

    back = open_source(str(tmp_path / "out"))
    data = back.reader.read(back.items)
    assert Counter(zip(map(int, back.items["identity"]), data, strict=True)) == Counter(found)
    table = pl.read_parquet(tmp_path / "out/export.parquet").filter("original")
    by_key = dict(zip(back.items["key"], data, strict=True))
    assert all(by_key[new] == images[old] for new, old in table.select("export_key", "key").rows())


def test_recordio_has_a_header_ranges_and_the_list_that_cvlface_pairs_by_position(
    curated, tmp_path
):
    export(curated.run, tmp_path / "out", format="recordio")
    records, ranges = read_as_insightface(tmp_path / "out")
    assert ranges == [[1, 8], [8, 15], [15, 22], [22, 29]]
    assert [label for label, _ in records.values()] == np.repeat(range(4), 7).tolist()
    lines = [line.split("\t") for line in (tmp_path / "out/train.tsv").read_text().splitlines()]
    assert [(int(key), int(path.split("/")[0]), int(label)) for key, path, label in lines] == [
        (key, label, label) for key, (label, _) in records.items()
    ]
    assert (tmp_path / "out/property").read_text() == "4,112,112"


def test_the_shuffled_form_starts_at_key_0_and_follows_its_seed(curated, tmp_path):
    orders = []
    for seed in (0, 0, 1):
        export(curated.run, tmp_path / "out", format="recordio", shuffle=True, seed=seed)
        records, ranges = read_as_insightface(tmp_path / "out")
        assert ranges is None and list(records) == list(range(28))
        orders.append([label for label, _ in records.values()])
    assert orders[0] == orders[1] != orders[2] != sorted(orders[2])


def test_folder_names_sort_as_their_labels_do(tmp_path):
    rows = pl.DataFrame({"label": range(12), "suffix": "jpg"})
    writers.write_folders(tmp_path, rows, (b"%d" % label for label in range(12)))
    assert read_as_trainer(tmp_path, "folders") == [(n, b"%d" % n) for n in range(12)]


@pytest.mark.parametrize("by", ["name", "path"])
def test_a_real_set_follows_with_labels_of_its_own(curated, real, crops, by, tmp_path):
    name = "real" if by == "name" else str(folder(tmp_path / "copy", contents(real)))
    record = export(curated.run, tmp_path / "out", format="folders", real=name)
    found = read_as_trainer(tmp_path / "out", "folders")
    # p3 has only a broken file, and leaves no gap.
    assert (record["num_classes"], record["real_classes"], record["num_image"]) == (7, 3, 40)
    for label, person in zip((4, 5, 6), (2, 6, 7), strict=True):
        own = {decode(data).tobytes() for each, data in found if each == label}
        assert own == {crop.tobytes() for crop in crops[person][:4]}


def test_a_real_set_needs_identities_and_a_name_that_exists(curated, images, tmp_path):
    flat = folder(tmp_path / "flat", {"0.jpg": images["1/0.jpg"], "1.jpg": images["2/0.jpg"]})
    for name, cause in ((str(flat), "no identities"), ("casia", "need no path: real")):
        with pytest.raises(InputError, match=cause):
            export(curated.run, tmp_path / "out", format="folders", real=name)
    assert not (tmp_path / "out").exists()


def test_unaligned_and_blue_sources_come_out_aligned_and_natural(clean, crops, yunet, tmp_path):
    def photo(crop):
        return encode(np.pad(crop[..., ::-1], ((60, 20), (10, 70), (0, 0)), "edge"), "PNG")

    files = {f"{n}/{k}.png": photo(crops[n][k]) for n in (1, 3) for k in range(3)}
    settings = {"align": "auto", "colours": "swapped", "detector": str(yunet), "references": ()}
    run = clean(folder(tmp_path / "set", files), tmp_path / "run", **settings)
    export(run, tmp_path / "out", format="folders")
    found = read_as_trainer(tmp_path / "out", "folders")
    assert len(found) == len(files)
    for pixels in (decode(data) for _, data in found):
        assert pixels.shape == (112, 112, 3) and pixels[..., 0].mean() > 1.3 * pixels[..., 2].mean()
        assert displacement(find_landmarks(pixels, str(yunet))) < 6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda root: (root / "1/0.jpg").write_bytes(b"new"), "1/0.jpg"),
        (lambda root: (root / "1/0.jpg").unlink(), "1 of the images .* such as 1/0.jpg"),
    ],
)
def test_a_changed_source_stops_it_and_the_last_export_stays(
    clean, images, change, cause, tmp_path
):
    run = clean(folder(tmp_path / "set", images), tmp_path / "run")
    (tmp_path / "set/1/1.jpg").touch()  # A new date alone is no change.
    export(run, tmp_path / "out", format="recordio")
    before = contents(tmp_path / "out")
    change(tmp_path / "set")
    with pytest.raises(InputError, match=f"set changed since the run: .*{cause}"):
        export(run, tmp_path / "out", format="folders")
    assert contents(tmp_path / "out") == before


def test_only_an_export_is_replaced_and_added_files_stay(curated, clean, tmp_path):
    mine = folder(tmp_path / "mine", {"export.json": b"{}"})
    for out in (mine, curated.run.path, curated.source):
        with pytest.raises(InputError, match=r"not an export|only ever read"):
            export(curated.run, out, format="folders")
    assert contents(mine).keys() == {mine.joinpath("export.json").relative_to(mine)}

    out = tmp_path / "out"
    export(curated.run, out, format="folders")
    with pytest.raises(InputError, match="only ever read"):
        export(clean(out, tmp_path / "again"), out, format="recordio")
    (out / "lfw.bin").write_bytes(b"validation")
    export(curated.run, out, format="recordio")
    names = {
        "export.json",
        "export.parquet",
        "README.md",
        "croissant.json",
        "lfw.bin",
        *writers.RECORDIO_FILES,
    }
    assert {path.name for path in out.iterdir()} == names


def test_a_write_that_fails_leaves_nothing_behind(curated, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(CurationError, match="Nothing was replaced"):
            export(curated.run, tmp_path / "out", format="recordio")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [path for path in tmp_path.iterdir() if path.suffix != ".lock"]


def test_the_command_prints_the_counts_or_the_fix(curated, tmp_path, capsys):
    command = ["export", str(curated.run.path), "--out", str(tmp_path / "out")]
    assert main([*command, "--format", "recordio"]) == 0
    assert "num_classes = 4\n  num_image = 28" in capsys.readouterr().out
    assert main([*command, "--format", "webdataset", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["num_image"] == 28
    for wrong, fix in (
        ([], "--format"),
        (["--format", "lmdb"], "recordio"),
        (["--format", "folders", "--occlude", "30"], "less than or equal to 1"),
        (["--format", "folders", "--occlusions", "masks"], "Did you mean 'mask'"),
    ):
        assert main(command + wrong) == 2
        assert fix in capsys.readouterr().err
