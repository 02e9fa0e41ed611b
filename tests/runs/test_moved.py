"""A run outlives its place, its store, its inputs' containers and their growth."""

import shutil
from pathlib import Path

import pytest

import curation
from curation.drawn.inputs import MODEL
from curation.errors import InputError
from curation.outputs.dataset import RunDataset
from tests.planted import People, write
from tests.sources.containers import CONTAINERS


def files(root):
    return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*.jpg")}


def exported(run, **options):
    curation.export(run, "out", format="folders", **options)
    return files(Path("out"))


def repacked(root, container):
    """Under other names, in another order."""
    people = sorted({file.parent for file in root.rglob("*.jpg")}, reverse=True)
    images = {
        f"{label}/{n}.jpg": file.read_bytes()
        for label, person in enumerate(people)
        for n, file in enumerate(person.glob("*.jpg"))
    }
    return CONTAINERS[container](Path(f"new-{root.name}").absolute(), images)


@pytest.fixture(scope="module")
def made(tmp_path_factory, drawn_once):
    root = tmp_path_factory.mktemp("made") / "project"
    for name, count in (("synthetic", 12), ("reference", 4)):
        people = sorted({file.parent for file in (drawn_once / name).rglob("*.jpg")})
        for person in people[:count]:
            shutil.copytree(person, root / "data" / name / person.name)
    model = shutil.copy(MODEL, root / "thin.safetensors")
    settings = {"align": "never", "labeller": "none", "quality": "off", "precision": "fp32"}
    data = root / "data/synthetic", root / "runs/first", root / "data/reference"
    run = curation.clean(*data, model=model, cache=root / "store", budget=30, **settings)
    curation.export(run, root.parent / "export", format="folders")
    return root.rename(root.with_name("away")), files(root.parent / "export")


@pytest.fixture
def expected(made, tmp_path, monkeypatch):
    """The run's export. The whole project is now the working directory."""
    monkeypatch.chdir(shutil.copytree(made[0], tmp_path / "moved"))
    return made[1]


RUN = "runs/first"


def test_a_run_moved_with_its_data_works_also_without_its_store(
    expected, made, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    # Something else now has the old place.
    (old := made[0].with_name("project") / "data/synthetic").mkdir(parents=True)
    try:
        assert exported(RUN) == expected
        status, _, messages = cli("verify", RUN)
        assert (status, "Embedding" in messages) == (0, False)
    finally:
        shutil.rmtree(old.parents[1])
    shutil.rmtree("store")
    status, _, messages = cli("verify", RUN)
    assert (status, "Embedding" in messages) == (0, True)
    assert not old.parents[1].exists()


def test_only_a_needed_image_may_not_change(expected, cli):
    run, source = curation.open_run(RUN), Path("data/synthetic")
    before = curation.sweep(RUN, ["identity"], [0.4])["kept"]
    selected = source / run.manifest.collect()["key"][0]
    (source / "newcomer").mkdir()
    for place in (source / "newcomer/0.jpg", selected.with_name("new.jpg")):
        place.write_bytes(selected.read_bytes() + place.name.encode())
    status, _, messages = cli("verify", RUN)
    assert (status, "gained 2" in messages, "Embedding" in messages) == (0, True, False)
    assert curation.sweep(RUN, ["identity"], [0.4])["kept"] == before

    unused = run.images.join(run.manifest, on="identity", how="anti").collect()["key"]
    (source / unused[0]).unlink(), (source / unused[1]).write_text("another")
    assert curation.verify(RUN).ok and exported(RUN) == expected
    with pytest.raises(InputError, match="need all that it had"):
        curation.sweep(RUN)

    selected.write_text("another")
    broken = curation.verify(RUN).broken
    assert all(broken[promise] for promise in ("separation", "no_overlap", "accounted_for"))
    with pytest.raises(InputError, match=f"{selected.name}.*moved with the run"):
        exported(RUN)


@pytest.mark.parametrize("container", ["RecordIO, CASIA", "tar, gzip"])
def test_locate_takes_the_same_content_in_any_container(expected, cli, container):
    before = curation.sweep(RUN, ["overlap"], [0.4])["kept"]
    places = {n: repacked(Path("data", n), container) for n in ("synthetic", "reference")}
    shutil.rmtree("data"), shutil.rmtree("store/results")
    status, _, message = cli("verify", RUN)
    assert status == 2 and "comes from run.json" in message and "reference=PATH" in message
    places["model"] = Path("thin.safetensors").rename("renamed.safetensors")
    flags = [f"--locate={name}={path}" for name, path in places.items()]
    assert cli("verify", RUN, *flags)[0] == 0
    assert curation.sweep(RUN, ["overlap"], [0.4], locate=places)["kept"] == before
    assert exported(RUN, locate=places) == expected
    assert len(exported(RUN, locate=places, real="reference")) > len(expected)
    assert len(RunDataset(curation.open_run(RUN, places)).__getitems__(range(30))) == 30


def test_other_content_never_passes_for_an_input(expected, cli):
    other = shutil.copytree("data/reference", "other")
    first, second, *_ = sorted(Path(other).iterdir())
    shutil.rmtree("store/results")
    # The same images, but one of them has changed hands.
    next(first.iterdir()).rename(second / "moved.jpg")
    [problem] = curation.verify(RUN, {"reference": other}).broken["no_overlap"]
    assert "could not be checked" in problem and "comes from --locate" in problem
    assert not curation.verify(RUN, {"synthetic": other}).ok
    for locate, cause in (("reference", "checked against"), ("synthetic", "changed or gone")):
        with pytest.raises(InputError, match=cause):
            exported(RUN, locate={locate: other}, real="reference")


def test_a_located_input_is_guarded_and_a_wrong_flag_names_its_fix(expected, cli):
    shutil.copytree("data/synthetic", "copy")
    export = ("export", RUN, "--format", "folders", "--out", "copy/out")
    for flags, words in (
        (["synthetic=copy"], "is inside"),
        (["sinthetic=copy"], "Did you mean 'synthetic'"),
        (["copy"], "NAME=PATH"),
        (["synthetic="], "empty"),
        (["synthetic=nowhere"], "from --locate synthetic, does not exist"),
        (["synthetic=copy", "synthetic=data"], "twice"),
    ):
        status, _, message = cli(*export, *(f"--locate={flag}" for flag in flags))
        assert status == 2 and words in message


def test_a_grown_table_is_verified_and_a_lost_row_of_it_is_not(curate):
    people = People()
    pool = people.crowd(5)
    run = curate(pool, people.crowd(2, prefix="real"))
    write(run.sources[0].path, {"first": pool["p000"][:3] * -1} | pool)
    assert curation.verify(run).ok
    assert curation.sweep(run, ["identity"], [0.5])["kept"]["identity"][0]["clean"]["images"] == 40
    write(run.sources[0].path, pool | {"p004": pool["p004"][1:]})
    assert "could not be checked" in curation.verify(run).broken["separation"][0]
