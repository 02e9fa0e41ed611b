"""A run stops when its identities are not people, and goes on when they are only loose."""

import runpy

import numpy as np
import polars as pl
import pytest

import curation
from benchmarks.twins import TWINS
from curation import InputError
from curation.datasets import embedding
from curation.store.embedding_cache import EmbeddingCache
from tests.planted import People
from tests.sources.containers import folder


@pytest.fixture
def thin(thin):
    return thin | {"labeller": "none"}


def pictures(drawn):
    """{(person, number): bytes}"""
    files = sorted((drawn / "synthetic").rglob("*.jpg"))
    people = {parent: n for n, parent in enumerate(dict.fromkeys(f.parent for f in files))}
    return {(people[file.parent], n): file.read_bytes() for n, file in enumerate(files)}


@pytest.mark.parametrize("shards", [2, 30])
def test_shards_of_strangers_stop_the_run_unless_overridden(curate, shards):
    people = People()
    pool = {f"shard{n}": np.concatenate([*people.crowd(12, 3).values()]) for n in range(shards)}
    with pytest.raises(InputError, match=r"are not people.*--no-check-identities"):
        curate(pool)
    assert curate(pool, check_identities=False).manifest.collect().height


@pytest.mark.parametrize("seed", range(3))
def test_a_loose_generator_with_intruders_passes(curate, seed):
    vectors, _ = TWINS["cemiface"].draw(60, 10, strangers=0.2, seed=seed)
    names = [f"set{n % 12}/{n}" for n in range(60)]
    assert (
        curate(dict(zip(names, vectors.reshape(60, 10, -1), strict=True))).manifest.collect().height
    )


def test_clips_of_one_person_stop_the_run_and_the_depth_is_kept(drawn, thin, tmp_path):
    files = {f"p{who}/clip{n % 2}/{n}.jpg": data for (who, n), data in pictures(drawn).items()}
    source = folder(tmp_path / "set", files)
    with pytest.raises(InputError, match=r"are one person.*Pass --identity-depth 1\."):
        curation.clean(source, tmp_path / "run", **thin)
    run = curation.clean(source, tmp_path / "run", drawn / "reference", identity_depth=1, **thin)
    assert set(run.identities.collect()["identity"]) == {name.split("/")[0] for name in files}
    assert (run.sources[0].identity_depth, run.references[0].identity_depth) == (1, None)
    assert not any(curation.verify(run).broken.values())
    curation.export(run, tmp_path / "out", format="folders")
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == run.manifest.collect().height


def test_a_catalog_gives_each_dataset_its_depth(drawn, thin, tmp_path):
    files = {f"shard{n % 3}/{who}_{n}.jpg": data for (who, n), data in pictures(drawn).items()}
    folder(tmp_path / "set", files)
    (tmp_path / "catalog.yaml").write_text(
        "datasets: {set: {path: set, identity_depth: 0}}\nrecipes: {one: {sources: set}}"
    )
    run = curation.run("one", tmp_path / "catalog.yaml", identity_depth=1, **thin)
    assert run.identities.collect().height == len({who for who, _ in pictures(drawn)})
    assert not any(curation.verify(run).broken.values())


def test_the_stop_comes_before_most_of_the_embedding(drawn, thin, tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "TRIAL_SIZE", 4)
    written, write = [], EmbeddingCache.write

    def counting(self, batches, *rest):
        batches = list(batches)
        written.extend(name for batch in batches for name in batch.hashes)
        write(self, batches, *rest)

    monkeypatch.setattr(EmbeddingCache, "write", counting)
    files = {f"gpu{n % 3}/{n}.jpg": data for (_, n), data in pictures(drawn).items()}
    with pytest.raises(InputError, match=r"are not people.*--identity-depth"):
        curation.clean(folder(tmp_path / "set", files), tmp_path / "run", **thin)
    assert len(written) <= 100 < len(files) / 2


def test_real_faces_in_clips(shared, sface, yunet, tmp_path, cli):
    case = runpy.run_path(shared / "failing_inputs.py")["person_then_session_folders"]
    arguments = [*case(tmp_path, shared / "faces"), "--model", sface, "--detector", yunet]
    arguments += ["--precision", "fp32", "--labeller", "none"]
    status, _, message = cli(*arguments)
    assert status == 2 and "--identity-depth 1" in message
    assert cli(*arguments, "--identity-depth", 1)[0] == 0
    assert curation.open_run(tmp_path / "run").identities.collect()["images"].to_list() == [6] * 6


def test_each_unreadable_image_says_why(drawn, thin, tmp_path):
    files = {f"{who}/{n}.jpg": data for (who, n), data in pictures(drawn).items() if who < 5}
    whole = next(iter(files.values()))
    bad = {
        "cut_off_or_damaged": whole[:400],
        "not_an_image": b"<html>",
        "too_large": b"P5 9000 9000 255 ",
    }
    root = folder(tmp_path / "set", files | {f"0/{name}.jpg": bad[name] for name in bad})
    (root / "0/dangling_link.jpg").symlink_to("gone.jpg")
    reasons = [*bad, "dangling_link", "missing_file"]
    (root / "list.txt").write_text("\n".join([*files, *(f"0/{name}.jpg" for name in reasons)]))
    run = curation.clean(root / "list.txt", tmp_path / "run", **thin)
    found = run.images.filter(pl.col("key").str.contains("_"), status="unreadable").collect()
    assert dict(found["key", "reason"].rows()) == {f"0/{name}.jpg": name for name in reasons}
