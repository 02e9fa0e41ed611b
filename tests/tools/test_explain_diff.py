import json
import shutil
import subprocess
import sys

import pytest

import curation
from tests.planted import REAL_NAME, People, unit


@pytest.mark.parametrize(
    ("name", "step", "reason"),
    [
        ("p020/000", "sample", "selected"),
        ("p010/007", "clean", "outside_cluster"),
        ("p011/007", "de-overlap", "image_near_reference"),
        ("p012/007", "de-overlap", "copy_of_reference"),
        ("leak4", "de-overlap", "centre_near_reference"),
        ("pool/twin4/", "separate", "centre_near_identity"),
        ("small", "clean", "too_few_images"),
    ],
)
def test_explain_finds_each_planted_fault(planted, cli, name, step, reason):
    [answer] = curation.explain(planted.run, name)
    assert (answer["step"], answer["reason"]) == (step, reason)
    for flags in ([], ["--json"]):
        status, out, _ = cli("explain", planted.run.path, name, *flags)
        assert status == 0 and reason in out and REAL_NAME not in out


def test_explain_gives_the_score_the_threshold_and_the_match(planted, cli):
    twin, original = (unit(planted.pool[name].sum(axis=0)) for name in ("twin4", "p004"))
    [answer] = curation.explain(planted.run, "twin4")
    assert answer["score"] == pytest.approx(twin @ original, abs=1e-5)
    assert (answer["threshold"], answer["matched_identity"]) == (0.5, "p004")
    assert f"twin4 of pool, at {twin @ original:.4f}" in cli("explain", planted.run.path, "p004")[1]
    assert "at least 3 clean images" in cli("explain", planted.run.path, "small")[1]
    _, out, _ = cli("explain", planted.run.path, "p012/007", "--show-reference")
    assert f"{REAL_NAME}_11/005 of real" in out


def test_a_run_that_showed_real_people_does_not_make_explain_name_them(planted, cli):
    run = planted.curate("shown", show_reference=True)
    assert REAL_NAME in (run.path / "report.html").read_text()
    assert REAL_NAME not in cli("explain", run.path, "leak4", "--json")[1]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("TWIN4", "twin4"), ("twni4", "twin4"), ("p010/07", "p010/007"), ("39", "p039")],
)
def test_a_near_miss_gets_a_suggestion(planted, cli, typed, meant):
    status, _, message = cli("explain", planted.run.path, typed)
    assert status == 2 and f"'{meant}'" in message


def test_a_name_in_two_sources_gets_two_answers_and_odd_names_stay_text(curate_sources, cli):
    odd = "a\x1b[2J\nb"
    sources = {name: People(n).crowd(4) for n, name in enumerate(("gan", "vae"))}
    sources["gan"][odd] = People(7).crowd(1)["p000"]
    run = curate_sources("run", sources)
    assert [each["source"] for each in curation.explain(run, "p001")] == ["gan", "vae"]
    assert [each["source"] for each in curation.explain(run, "p001", "vae")] == ["vae"]
    assert [each["source"] for each in curation.explain(run, "vae/p001/002")] == ["vae"]
    assert "Did you mean 'vae'" in cli("explain", run.path, "p001", "--source", "vaee")[2]
    _, out, _ = cli("explain", run.path, odd)
    assert r"a\x1b[2J\nb" in out and "\x1b" not in out and "not checked" in out


def test_diff_says_what_came_and_went_and_why(curate_sources, cli):
    people = People()
    before = people.crowd(10)
    after = {name: images.copy() for name, images in before.items() if name != "p000"}
    after["p001"] = after["p001"][:3]
    after["p002"][0] = people.near(unit(after["p002"].sum(axis=0)), 0.85)
    after |= people.crowd(3, prefix="new")
    old, new = (
        curate_sources("old", {"gan": before}),
        curate_sources("new", {"gan": after}, min_images=4),
    )

    result = json.loads(cli("diff", old.path, new.path, "--json")[1])
    assert result == curation.diff(old, new) and not result["same"]
    assert result["settings"] == {"min_images": {"old": 3, "new": 4}}
    identities, images = result["identities"], result["images"]
    assert (identities["stayed"], identities["came"]["by_status"]) == (8, {"not_in_input": 3})
    assert [(each["identity"], each["status"]) for each in identities["went"]["examples"]] == [
        ("p000", "not_in_input"),
        ("p001", "too_few_images"),
    ]
    # The changed file both goes and comes.
    assert images["went"]["by_status"] == {"not_in_input": 8 + 5 + 1, "too_few_images": 3}
    assert (images["came"]["count"], images["stayed"]) == (24 + 1, 63)
    _, out, _ = cli("diff", old.path, new.path)
    assert "Source gan changed: images 80 -> 91 (+11)" in out and "min_images: 3 -> 4" in out
    assert "overlap was not checked" in out


def test_diff_follows_a_renamed_source_and_knows_a_repeat(curate_sources):
    pool = People().crowd(5)
    old, again, renamed = (curate_sources(n, {name: pool}) for n, name in ("xa", "ya", "zb"))
    assert curation.diff(old, again)["same"]
    result = curation.diff(old, renamed)
    assert result["renamed"] == {"a": "b"}
    assert (result["images"]["stayed"], result["images"]["went"]["count"]) == (40, 0)


def test_diff_names_nobody_real(planted, cli):
    lenient = planted.curate("lenient", overlap_threshold=0.99, copy_threshold=0.99)
    _, out, _ = cli("diff", lenient.path, planted.run.path, "--json")
    assert json.loads(out)["identities"]["went"]["by_status"] == {"reference_overlap": 3}
    assert REAL_NAME not in out


def test_a_folder_that_is_no_run_is_refused(planted, cli, tmp_path):
    for arguments in (
        ["diff", planted.run.path, tmp_path],
        ["explain", tmp_path, "x"],
        ["sweep", tmp_path],
    ):
        status, _, message = cli(*arguments)
        assert status == 2 and "is not a run" in message


def test_explain_and_diff_load_neither_the_pipeline_nor_a_model_runtime(planted):
    script = """if True:
        import sys
        from curation.cli import main
        assert main(["explain", sys.argv[1], "p000"]) == main(["diff", *sys.argv[1:] * 2]) == 0
        heavy = {"curation.pipeline.curate", "torch", "cv2", "scipy", "onnxruntime", "prefect"}
        assert not heavy & set(sys.modules), heavy & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, planted.run.path], check=True)


def test_diff_names_a_corrupt_file_and_a_switch_of_alignment(orl, sface, yunet, tmp_path, cli):
    for person in ("s1", "s2"):
        (tmp_path / "faces" / person).mkdir(parents=True)
        for n in range(1, 6):
            shutil.copy(orl / person / f"{n}.pgm", tmp_path / "faces" / person)
    models = {"model": sface, "detector": yunet, "labeller": "none", "precision": "fp32"}
    settings = models | {"quality": "off", "identity_threshold": 0.9, "max_stranger_similarity": 1}
    old = curation.clean(tmp_path / "faces", tmp_path / "old", align="never", **settings)
    key = old.manifest.collect()["key"][0]
    (tmp_path / "faces" / key).write_bytes(b"not an image")
    new = curation.clean(tmp_path / "faces", tmp_path / "new", align="always", **settings)

    out = cli("diff", old.path, new.path)[1]
    assert f"faces/{key} (unreadable)" in out and "not_in_input" not in out
    assert "faces switched its alignment from never to always" in out
    assert curation.diff(new, new)["preparation"] == {}
