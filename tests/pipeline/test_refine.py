"""The second round, with the demo's model and faces."""

import itertools
import pickle

import polars as pl
import pytest
import yaml

import curation
from curation import InputError
from curation.pipeline.refine import REFINED
from tests.sources.containers import casia_files, under, zip_file


@pytest.fixture
def refine(drawn, thin, tmp_path):
    people = sorted(path.name for path in (drawn / "reference").iterdir())
    lines = ["first,second,same"]
    for one, other in itertools.pairwise(people):
        lines += [f"{one}/0.jpg,{one}/1.jpg,1", f"{one}/0.jpg,{other}/1.jpg,0"]
    (tmp_path / "pairs.csv").write_text("\n".join(lines))

    def run(pairs="pairs.csv", **train):
        recipe = {
            "sources": ["synthetic"],
            "references": ["reference"],
            "refine": {
                "pairs": pairs,
                "images": "drawn/reference",
                "train": {"batch_size": 32} | train,
            },
        }
        catalog = {
            "datasets": {"synthetic": "drawn/synthetic"},
            "references": {"reference": "drawn/reference"},
            "recipes": {"twice": recipe},
        }
        (tmp_path / "catalog.yaml").write_text(yaml.safe_dump(catalog))
        return curation.run("twice", tmp_path / "catalog.yaml", tmp_path / "run", **thin)

    return run


@pytest.fixture
def once(drawn, thin, tmp_path):
    return curation.clean(drawn / "synthetic", tmp_path / "once", drawn / "reference", **thin)


def overlapping(run):
    return set(run.images.filter(status="reference_overlap").collect()["key"])


def test_the_first_models_overlap_stays_out_and_is_verified(refine, once):
    run = refine(steps=3, freeze=True)
    assert run.record["refine"]["used"]
    assert run.settings.model == str(run.path / REFINED)
    assert run.record["model"]["sha256"] != once.record["model"]["sha256"]
    assert overlapping(run) >= overlapping(once) != set()
    assert curation.verify(run).ok

    leaked = once.images.filter(status="reference_overlap").collect().with_columns(repeat=False)
    manifest = run.manifest.collect()
    smuggled = leaked.select("source", "identity", "key", "content_hash", "repeat")
    pl.concat([manifest, smuggled], how="diagonal").write_parquet(run.path / "manifest.parquet")
    assert "first round's model" in " ".join(curation.verify(run).broken["no_overlap"])


def test_a_round_that_scores_worse_is_not_used(refine, once):
    run = refine(steps=1, scratch="thin")
    assert run.record["refine"]["accuracy_after"] < run.record["refine"]["accuracy_before"]
    assert not run.record["refine"]["used"]
    assert run.manifest.drop("run_id").collect().equals(once.manifest.drop("run_id").collect())


def test_missing_pairs_stop_the_run_before_any_embedding(refine, thin):
    with pytest.raises(InputError, match=r"nowhere\.bin"):
        refine(pairs="nowhere.bin")
    assert not list(thin["cache"].rglob("*.shard"))


def test_the_pairs_are_found_inside_a_reference_as_it_was_downloaded(drawn, thin, tmp_path):
    photos = {f"{f.parent.name}/{f.name}": f.read_bytes() for f in drawn.glob("reference/*/*")}
    pairs = [f"00{n + k * apart}/{k}.jpg" for apart in (0, 1) for n in range(4) for k in (0, 1)]
    pack = pickle.dumps(([photos[name] for name in pairs], [True] * 4 + [False] * 4))
    zip_file(tmp_path / "casia/faces.zip", under("faces", casia_files(photos) | {"lfw.bin": pack}))
    refine = {"pairs": "casia/lfw.bin", "train": {"batch_size": 32, "steps": 1, "freeze": True}}
    catalog = {
        "datasets": {"synthetic": "drawn/synthetic"},
        "references": {"casia": "casia"},
        "recipes": {"ctai": {"sources": "synthetic", "references": "casia", "refine": refine}},
    }
    (tmp_path / "catalog.yaml").write_text(yaml.safe_dump(catalog))
    run = curation.run("ctai", tmp_path / "catalog.yaml", tmp_path / "run", **thin)
    assert run.record["refine"]["accuracy_before"] >= 0.75
