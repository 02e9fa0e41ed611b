"""No real person gets through because of how a reference is laid out, stored or damaged."""

import json
import runpy
import shutil

import numpy as np
import polars as pl
import pytest

import curation
from curation import CurationError, InputError
from curation.runs.summary import summarise
from curation.sources import write_table
from curation.store.embedding_cache import EmbeddingCache
from tests.planted import People, row, statuses


@pytest.mark.parametrize("bucket", [2, 20, 300])
def test_a_folder_of_strangers_hides_nobody(curate, bucket):
    people = People()
    faces = [people.person() for _ in range(bucket)]
    real = people.crowd(5, prefix="real") | {"25": [people.near(face, 0.8) for face in faces]}
    pool = people.crowd(5) | {"leak": people.near(faces[1], 0.8, 5)}
    run = curate(pool, real)
    assert [k for k, v in statuses(run, "identities").items() if v != "selected"] == ["leak"]
    match = run.table("reference_matches").filter(pl.col("key").is_null()).collect()
    assert match.select("matched_identity", "matched_key").rows() == [("25", "25/001")]
    assert run.record["references"][0]["strays"] == bucket
    assert f"{bucket} of the {40 + bucket} images of real are unlike" in summarise(run)

    # verify sees them too.
    lenient = curate(pool, real, overlap_threshold=1, copy_threshold=1)
    lenient.record["settings"]["overlap_threshold"] = 0.5
    (lenient.path / "run.json").write_text(json.dumps(lenient.record))
    assert "leak" in curation.verify(lenient).broken["no_overlap"][0]


def test_a_mislabelled_photo_is_a_person(curate):
    people = People()
    face, real = people.person(), people.crowd(5, 20, prefix="real")
    real["real002"][7] = people.near(face, 0.8)
    run = curate(people.crowd(5) | {"leak": people.near(face, 0.8, 5)}, real)
    assert row(run, "identities", identity="leak")["status"] == "reference_overlap"
    assert run.record["references"][0]["strays"] == 1


@pytest.mark.parametrize(
    "case", ["reference_named_by_attributes", "reference_list_with_na_identities"]
)
def test_real_strangers_under_one_name(shared, sface, yunet, tmp_path, cli, case):
    arguments = runpy.run_path(shared / "failing_inputs.py")[case](tmp_path, shared / "faces")
    flags = ["--model", sface, "--detector", yunet, "--precision", "fp32", "--labeller", "none"]
    assert cli(*arguments, *flags)[0] == 0
    found = statuses(curation.open_run(tmp_path / "run"), "identities")
    assert sorted(k for k, v in found.items() if v != "selected") == ["leak0", "leak1", "leak2"]


def test_an_embedding_removed_during_a_run_is_no_verdict(drawn, thin, tmp_path, monkeypatch):
    write = EmbeddingCache.write

    def write_then_lose_some(self, batches, *described):
        first, *rest = batches
        write(self, [first], *described)
        for shard in self.folder.rglob("*.shard"):
            shard.unlink()
        write(self, rest, *described)

    monkeypatch.setattr(EmbeddingCache, "write", write_then_lose_some)
    with pytest.raises(CurationError, match="embeddings were removed"):
        curation.clean(drawn / "synthetic", tmp_path / "run", **thin)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_every_part_of_a_table_counts(curate, tmp_path, order):
    people, source = People(), curate(People(1).crowd(4)).sources[0].path
    (tmp_path / "real").mkdir()
    described = [
        {"failed": 0, "runtimes": [{"precision": "fp32", "margin": 0}]},
        {"failed": 4, "runtimes": [{"precision": "int8", "margin": 0.02}]},
    ]
    for name, metadata in zip(order, described, strict=True):
        keys = pl.DataFrame({"key": [f"{name}{n}" for n in range(20)]})
        vectors = np.array([people.person() for _ in range(20)])
        write_table(tmp_path / f"real/{name}.parquet", keys, vectors, metadata)
    with pytest.raises(InputError, match="4 of the 44"):
        curation.clean(source, tmp_path / "run", tmp_path / "real")
    run = curation.clean(source, tmp_path / "run", tmp_path / "real", max_reference_failures=0.1)
    assert run.record["margin"] == 0.02


@pytest.mark.parametrize("change", ["all text", "one text", "deleted", "replaced", "grown"])
def test_verify_passes_no_reference_that_lost_a_face(drawn, thin, tmp_path, change):
    run = curation.clean(drawn / "synthetic", tmp_path / "run", drawn / "reference", **thin)
    photos = sorted((drawn / "reference").rglob("*.jpg"))
    for photo in photos[: {"all text": None, "one text": 1}.get(change, 0)]:
        photo.write_text(str(photo))
    if change in ("replaced", "grown"):
        more = photos[0].with_name("more.jpg")
        more.write_bytes(photos[1].read_bytes() + b"\0")
        shutil.copy(more, more.with_name("most.jpg"))
    if change in ("deleted", "replaced"):
        photos[0].unlink()
    problems = " ".join(curation.verify(run).broken["no_overlap"])
    assert ("could not be checked" in problems) == bool(problems) == (change != "grown")
