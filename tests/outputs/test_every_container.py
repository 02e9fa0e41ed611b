"""The same images give the same verdicts in every container."""

import pytest

from curation.files.hashing import content_hash
from tests.sources.containers import CONTAINERS, casia_files, folder, zip_file


def verdicts(run):
    columns = ("identity", "content_hash", "status", "score")
    manifest = run.manifest.select("identity", "content_hash", "label", "centre_similarity")
    return sorted(run.images.select(columns).collect().rows()), sorted(manifest.collect().rows())


@pytest.fixture(scope="module")
def expected(clean, images, tmp_path_factory):
    root = tmp_path_factory.mktemp("expected")
    return verdicts(clean(folder(root / "set", images), root / "run", budget=14))


def test_the_folder_run_finds_what_was_planted(expected, images):
    status = {(identity, name): status for identity, name, status, _ in expected[0]}
    assert status["1", content_hash(images["1/intruder.jpg"])] == "outlier"
    assert status["12", content_hash(images["12/cut.jpg"])] == "unreadable"
    assert status["2", content_hash(images["2/4.jpg"])] == "reference_overlap"
    assert {"duplicate_image", "over_budget", "selected"} < {row[2] for row in expected[0]}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_source(clean, images, expected, container, tmp_path):
    path = CONTAINERS[container](tmp_path / "set", dict(reversed(images.items())))
    assert verdicts(clean(path, tmp_path / "run", budget=14)) == expected


def test_a_reference(clean, images, real, expected, tmp_path):
    files = {str(file.relative_to(real))[1:]: file.read_bytes() for file in real.rglob("*.png")}
    pack = zip_file(tmp_path / "casia.zip", casia_files(files))
    run = clean(folder(tmp_path / "set", images), tmp_path / "run", references=pack, budget=14)
    assert verdicts(run) == expected
