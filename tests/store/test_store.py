"""Nothing is embedded twice, and nothing stale or damaged is trusted."""

import json
import os
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import curation
from curation import InputError
from curation.sources.tree import Tree
from curation.store.vectors import VectorFile, Vectors, addresses
from tests.planted import People, write


def embedded(run):
    return sum(each["newly_embedded"] for each in run.record["sources"] + run.record["references"])


@pytest.fixture
def clean(drawn, thin, tmp_path):
    def run(source=drawn / "synthetic", **settings):
        return curation.clean(source, tmp_path / "run", drawn / "reference", **thin | settings)

    return run


def test_reruns_embed_only_what_changed(clean, drawn, tmp_path, monkeypatch):
    first = clean()
    manifest = first.manifest.collect()
    assert embedded(first) > 600
    assert embedded(clean(identity_threshold=0.45, budget=300)) == 0

    moved = shutil.move(drawn / "synthetic", tmp_path / "synthetic")
    assert embedded(again := clean(moved)) == 0
    assert again.manifest.collect().equals(manifest)

    # Same name, size and modification time, but other content.
    photo = tmp_path / "synthetic" / manifest["key"][0]
    before, data = photo.stat(), bytearray(photo.read_bytes())
    data[-20] ^= 1
    photo.write_bytes(data)
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert embedded(clean(moved)) == 1
    assert embedded(clean(moved, channel_order="bgr")) == embedded(first)


def test_an_unchanged_folder_is_not_read_again(drawn, thin, tmp_path, monkeypatch):
    curation.embed(drawn / "synthetic", tmp_path / "first.parquet", **thin)
    monkeypatch.setattr(Tree, "read", None)
    curation.embed(drawn / "synthetic", tmp_path / "second.parquet", **thin)
    assert pl.read_parquet(tmp_path / "first.parquet").equals(
        pl.read_parquet(tmp_path / "second.parquet")
    )


@pytest.mark.parametrize("damage", ["flip", "cut", "empty"])
def test_damaged_store_files_are_never_trusted(clean, thin, damage):
    first = clean()
    images = first.images.collect()
    for path in thin["cache"].rglob("*"):
        if path.is_file():
            data = bytearray(path.read_bytes() or b"x")
            data[len(data) * 9 // 10] ^= 0x40
            path.write_bytes({"flip": data, "cut": data[: len(data) // 2], "empty": b""}[damage])
    again = clean()
    assert embedded(again) == embedded(first)
    assert again.images.collect().equals(images)


def test_a_damaged_import_of_a_table_is_made_again(curate, tmp_path):
    run = curate(People().crowd(5))
    manifest = run.manifest.collect()
    [copy] = (tmp_path / "cache").rglob("*.vectors")
    copy.write_bytes(bytes(copy.stat().st_size))
    again = curation.clean(run.sources[0].path, run.path, cache=tmp_path / "cache")
    assert again.manifest.collect().equals(manifest)


def test_only_the_owner_can_read_the_store(clean, thin):
    thin["cache"].mkdir(mode=0o755)
    clean()
    assert {path.stat().st_mode & 0o077 for path in thin["cache"].iterdir()} == {0}
    assert {path.stat().st_mode & 0o077 for path in thin["cache"].rglob("*.shard")} == {0}


def test_tables_give_the_run_that_their_images_give(clean, drawn, thin, tmp_path):
    on_images = clean(budget=300).images.collect()
    tables = [tmp_path / f"{name}.parquet" for name in ("synthetic", "reference")]
    for table in tables:
        curation.embed(drawn / table.stem, table, **thin)
    on_tables = curation.clean(tables[0], tmp_path / "tables", tables[1], budget=300)
    columns = ["source", "identity", "key", "status", "matched_identity", "content_hash"]
    readable = on_images.filter(pl.col("status") != "unreadable")
    assert on_tables.images.select(columns).collect().equals(readable.select(columns))
    assert on_tables.record["model"] is None


def test_tables_of_different_models_are_never_mixed(drawn, thin, tmp_path):
    source, reference = tmp_path / "source.parquet", tmp_path / "reference.parquet"
    curation.embed(drawn / "reference", source, **thin)
    curation.embed(drawn / "reference", reference, **thin, channel_order="bgr")
    for other in (reference, write(tmp_path / "narrow.parquet", People(width=7).crowd(2))):
        with pytest.raises(InputError, match="different models"):
            curation.clean(source, tmp_path / "run", other)
    with pytest.raises(InputError, match="different models"):
        curation.clean(drawn / "synthetic", tmp_path / "run", reference, **thin)


def test_cache_shows_and_removes(clean, cli, drawn, thin):
    first = clean()
    cache = ("--cache", thin["cache"], "--json")
    held = json.loads(cli("cache", *cache)[1])
    assert [(each["name"], each["images"]) for each in held["models"]] == [
        ("thin.safetensors", embedded(first))
    ]
    assert len(held["datasets"]) == 2

    assert json.loads(cli("cache", "remove", "--dataset", drawn / "reference", *cache)[1]) == {
        "removed": 100
    }
    assert embedded(clean()) == 100
    assert "thin.safetensors" in cli("cache", "remove", "--model", "thin.safetensor", *cache)[2]
    assert cli("cache", "remove", "--model", "thin.safetensors", *cache)[0] == 0
    assert embedded(clean()) == embedded(first)


@given(seed=st.integers(0, 10**6), count=st.integers(0, 60))
def test_vectors_on_disk_index_as_an_array_does(tmp_path_factory, seed, count):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("vectors")
    matrices, arrays = [], []
    for number, rows in enumerate(rng.integers(1, 9, 3)):
        array = rng.normal(size=(rows, 4)).astype(np.float32)
        (folder / str(number)).write_bytes(b"head" * number + array.tobytes())
        absent = rng.random(rows) < 0.2
        at = np.where(absent, -1, addresses(0, np.arange(rows)))
        matrices.append(Vectors((VectorFile(folder / str(number), 4 * number),), at, 4))
        arrays.append(array * ~absent[:, None])
    vectors, array = Vectors.joined(matrices, 4), np.concatenate(arrays)
    for rows in (rng.integers(0, len(array), (count, 2)), slice(1, count), np.arange(len(array))):
        assert np.array_equal(vectors[rows], array[rows])


def test_removing_a_dataset_spares_what_another_has(clean, cli, drawn, thin, tmp_path):
    shutil.copytree(drawn / "reference/000", tmp_path / "few/000")
    curation.embed(tmp_path / "few", tmp_path / "few.parquet", **thin)
    clean()
    out = cli("cache", "remove", "--dataset", drawn / "reference", "--cache", thin["cache"])[1]
    assert "Removed 95" in out and f"5 images that {tmp_path / 'few'} has" in out
    assert curation.embed(tmp_path / "few", tmp_path / "few.parquet", **thin)["newly_embedded"] == 0


def test_a_complete_store_serves_when_it_is_read_only(clean, drawn, thin):
    manifest, cache = clean().manifest.collect(), thin["cache"]
    mount = ["mount", "--bind", "-o", "ro", cache, cache]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a file system is not allowed here")
    try:
        for photo in drawn.rglob("0.jpg"):
            photo.touch()
        assert clean().manifest.collect().equals(manifest)
        assert curation.verify(clean(copy_threshold=0.5, neighbour_threshold=0.4)).ok
    finally:
        subprocess.run(["umount", "-l", cache], check=True)


def test_a_source_with_no_readable_file_gets_a_message(thin, tmp_path):
    (tmp_path / "gone/a").mkdir(parents=True)
    (tmp_path / "gone/a/0.jpg").symlink_to("nowhere")
    with pytest.raises(InputError, match="1 unreadable"):
        curation.clean(tmp_path / "gone", tmp_path / "run", labeller="none", **thin)
