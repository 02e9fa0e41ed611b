import json
from pathlib import Path

import pytest

import curation
from curation import InputError
from curation.config.catalog import Catalog
from curation.errors import GateError
from tests.planted import People, write

CATALOG = """\
settings:
  cache: store
  min_images: 4
datasets:
  fake: data/fake.parquet
references:
  real:
    path: data/real.parquet
recipes:
  nightly:
    sources: [fake]
    references: [real]
    settings:
      budget: 40
      quality: off
"""


@pytest.fixture
def catalog(tmp_path):
    people = People()
    (tmp_path / "data").mkdir()
    write(tmp_path / "data" / "fake.parquet", people.crowd(6))
    write(tmp_path / "data" / "real.parquet", people.crowd(2, prefix="real"))
    (tmp_path / "data_catalog.yaml").write_text(CATALOG)
    return tmp_path / "data_catalog.yaml"


def rewrite(catalog, old, new):
    assert old in CATALOG
    catalog.write_text(CATALOG.replace(old, new))


def test_the_shipped_catalog_is_valid():
    shipped = Catalog.load(Path(__file__).parents[2] / "data_catalog.yaml")
    job = shipped.job("frcsyn-500k")
    assert [each.name for each in job.sources] == ["dcface", "gandiffface", "digiface"]
    assert (job.references[0].name, job.settings.model) == ("casia-webface", "casia-ir50")
    assert all(shipped.job(name).references or name == "demo" for name in shipped.recipes)


def test_flags_lie_over_the_recipe_and_the_recipe_over_the_defaults(catalog, cli, tmp_path):
    status, out, _ = cli("run", "nightly", "--catalog", catalog, "--max-images", 5, "--json")
    settings = json.loads(out)["settings"]
    assert status == 0
    assert [settings[key] for key in ("min_images", "budget", "max_images")] == [4, 40, 5]
    assert (settings["quality"], settings["cache"]) == ("off", str(tmp_path / "store"))


def test_latest_moves_only_on_success_and_unchanged_inputs_add_no_run(catalog, tmp_path):
    latest = tmp_path / "runs" / "nightly" / "latest"
    first = curation.run("nightly", catalog)
    assert curation.run("nightly", catalog).path == first.path == latest.resolve()

    write(tmp_path / "data" / "fake.parquet", People(1).crowd(7))
    second = curation.run("nightly", catalog)
    assert first.path != second.path == latest.resolve()

    catalog.write_text(CATALOG + "    gates: {min_identities: 8}\n")
    with pytest.raises(GateError, match="min_identities is 8, and it has 7") as broken:
        curation.run("nightly", catalog)
    assert curation.verify(broken.value.folder).ok
    (tmp_path / "data" / "real.parquet").unlink()
    with pytest.raises(InputError, match=r"real\.parquet"):
        curation.run("nightly", catalog)
    assert latest.resolve() == second.path


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("budget:", "bugdet:", ["line 14", "recipes.nightly.settings.bugdet", "mean 'budget'"]),
        ("    references:", "    refrences:", ["line 12", "mean 'references'"]),
        ("    path:", "    pth:", ["line 8", "references.real.pth", "mean 'path'"]),
        ("min_images", "min_imgs", ["line 3", "mean 'min_images'"]),
        ("[real]", "[reel]", ["line 12", "mean 'real'"]),
        ("[fake]", "[real]", ["line 11", "not declared under datasets"]),
        ("budget: 40", "budget: 0", ["line 14", "greater than or equal to 1"]),
        ("budget: 40", "budget: 500,000", ["line 14", "'500,000'"]),
        ("budget: 40", "budget: 3", ["recipes.nightly", "cannot hold one identity"]),
        ("    sources:", "    references: []\n    sources:", ["line 13", "given twice"]),
        ("    sources:", "\tsources:", ["line 11", "spaces"]),
        ("  nightly:", "  ../up:", ["becomes a folder"]),
        ("    sources:", "    gates: {min_identity: 1}\n    sources:", ["mean 'min_identities'"]),
        (
            "    sources:",
            "    schedule: {cron: 0 2 * * *, timezone: Europe/Madird}\n    sources:",
            ["Europe/Madrid"],
        ),
        (CATALOG, "- just\n- a list\n", ["mapping"]),
    ],
)
def test_a_mistake_names_its_place(catalog, old, new, words):
    rewrite(catalog, old, new)
    with pytest.raises(InputError) as error:
        Catalog.load(catalog)
    assert [word for word in words if word not in str(error.value)] == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("budget: 40", "budget: '40'"),
        ("budget: 40", "budget: 040"),
        ("min_images", "min-images"),
        ("[fake]", "fake"),
        ("    sources:", "    gates:\n    sources:"),
    ],
)
def test_other_ways_of_typing_it_mean_the_same(catalog, old, new):
    expected = Catalog.load(catalog).job("nightly")
    rewrite(catalog, old, new)
    assert Catalog.load(catalog).job("nightly") == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_catalog_saved_on_windows(catalog, encoding):
    expected = Catalog.load(catalog).job("nightly")
    catalog.write_text(CATALOG, encoding=encoding, newline="\r\n")
    assert Catalog.load(catalog).job("nightly") == expected


def test_an_alias_bomb_is_refused(catalog):
    layers = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    catalog.write_text("\n".join(["a0: &a0 x", *layers]))
    with pytest.raises(InputError, match="aliases"):
        Catalog.load(catalog)


@pytest.mark.parametrize("gates", ["{max_overlap: }", "\n      max_overlap:"])
def test_a_gate_without_a_value_is_refused(tmp_path, gates):
    (tmp_path / "catalog.yaml").write_text(f"recipes:\n  a:\n    drawn: true\n    gates: {gates}\n")
    with pytest.raises(InputError, match=r"line [45], recipes.a.gates.max_overlap: .* no value"):
        Catalog.load(tmp_path / "catalog.yaml")
