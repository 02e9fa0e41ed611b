"""The report of runs on tables: its findings and its cases against what was planted."""

import html
import re

import polars as pl
import pytest

import curation
from curation.report.contact_sheet import contact_sheet
from curation.runs.privacy import with_withheld
from curation.runs.summary import summarise
from tests.planted import REAL_NAME, People, poor_photo, unit, write


def text(run, start="<body", end="</html>"):
    """The words of the page between two pieces of its markup."""
    page = (run.path / "report.html").read_text()
    part = page[max(0, page.find(start)) :].partition(end)[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", part)).split())


def findings(run):
    return text(run, '<section id="findings"', "</section>")


def test_the_findings_count_the_planted_faults(planted):
    found = findings(planted.run)
    assert found.startswith("Findings serious pool resembles real people.")
    for sentence in (
        "3 of 51 identities (5.9%) matched as a whole",
        "1 image nearly copied a reference image",
        "pool repeats identities. 3 of 51 identities",
        "1 of 392 images (0.3%) did not look like the rest of their identity",
        "1 of 392 images (0.3%) repeated another",
        "1 of 51 identities (2.0%) had fewer than 3 clean images",
    ):
        assert sentence in found
    assert REAL_NAME not in (planted.run.path / "report.html").read_text()
    assert REAL_NAME not in (planted.run.path / "run.json").read_text()
    assert contact_sheet(planted.run) is None


def test_the_histograms_hold_every_score_and_draw_the_threshold_at_its_tick(planted):
    page = (planted.run.path / "report.html").read_text()
    scored = planted.run.images.select(pl.col("identity_similarity").count()).collect().item()
    assert f"images against their own identity ({scored})" in page
    chart = page.partition("Histogram: Each identity")[2].partition("</svg>")[0]
    [tick] = re.findall(r'<text x="([\d.]+)" y="\d+">0\.5<', chart)
    assert f'class="limit" d="M{tick} ' in chart


def test_a_collapsed_and_skewed_generator_is_named_and_a_sound_one_is_not(curate_sources):
    people = People(3, width=256)
    face = people.person()
    collapsed = {f"c{n}": people.near(face, 0.8, 4) for n in range(15)}
    sound = people.crowd(12)
    groups = dict.fromkeys(collapsed, "black") | dict.fromkeys(sound, "white")
    found = findings(curate_sources("run", {"gan": collapsed, "diffusion": sound}, groups))
    assert found.startswith("Findings serious Overlap with real people was not checked.")
    assert "14 are nearest to one face" in found and "The identities of gan are crowded" in found
    assert "falls hardest on the black group" in found and "are labelled white" in found
    assert not re.search(r"(?<!tables )diffusion", found)


def test_images_that_vary_less_than_real_ones_are_a_finding(tmp_path):
    source = write(tmp_path / "gan.parquet", People(0).crowd(9, similarity=0.98))
    real = write(tmp_path / "real.parquet", People(1).crowd(9, similarity=0.8))
    found = findings(curation.clean(source, tmp_path / "run", real, cache=tmp_path / "cache"))
    assert "vary little in gan. Their variety is 0.04, against 0.36" in found
    assert "holds for these references, this model and these thresholds only" in found


@pytest.mark.parametrize("count", [1, 2])
def test_the_smallest_runs_get_a_report(curate_sources, count):
    sources = {
        "gan": People().crowd(count, images=1),
        "vae": {"same": People().crowd(1, 1)["p000"]},
    }
    page = text(curate_sources("run", sources, min_images=1))
    assert f"of {count} identit" in page and "nan" not in page.split()


def test_a_balanced_run_shows_what_each_group_lacks(curate_sources):
    pool = People().crowd(12, images=4)
    groups = dict(zip(pool, ["black"] * 2 + ["white"] * 10, strict=True))
    shares = {"black": 0.5, "white": 0.5}
    run = curate_sources(
        "run", {"gan": pool}, groups, balance="identities", shares=shares, budget=80
    )
    table = text(run, '<section id="groups"', "</section>").partition("Shortfall by group")[2]
    assert "black 50.0% 2 2 8 8 32 8 8 white" in table


def test_one_image_of_a_real_person_withholds_its_folder_whatever_its_status(planted):
    run = planted.curate("unguarded", overlap_threshold=0.99, copy_threshold=0.99)
    assert not run.record["counts"]["images"]["reference_overlap"]
    folders = with_withheld(run, run.images).group_by("identity").agg(pl.col("withheld").all())
    withheld = set(folders.filter("withheld").collect()["identity"])
    assert withheld >= {"p011", "leak2", "leak3", "leak4"}
    # A few strangers are withheld by chance.
    assert len([name for name in withheld if name.startswith("p")]) <= 4


def test_what_may_be_a_real_person_is_not_named(tmp_path):
    people = People(width=512)
    pool, real = people.crowd(12), people.crowd(5, prefix="Real")
    centres = [unit(photos.sum(axis=0)) for photos in real.values()]
    pool["Real000"] = people.near(centres[0], 0.9, 5)
    pool["p001"][7] = people.near(centres[1], 0.33)  # Far under the threshold, far over chance.
    pool["p002"][7] = people.person()  # An outlier, so the run never checks it for copies.
    real["Real002"][0] = poor_photo(real["Real002"], pool["p002"][7])
    pool["p003"][7] = people.person()
    paths = write(tmp_path / "gan.parquet", pool), write(tmp_path / "real.parquet", real)
    page = text(curation.clean(paths[0], tmp_path / "run", paths[1]))
    assert "p003/007" in page
    assert not [name for name in ("Real0", "p001/007", "p002/007") if name in page]


def serious(run):
    return [each["headline"] for each in run.record["findings"] if each["severity"] == "serious"]


@pytest.mark.parametrize("seed", range(4))
def test_strangers_who_match_by_chance_are_no_serious_finding(curate, seed):
    people = People(seed, width=56)  # So narrow that strangers often match.
    run = curate(people.crowd(300, 4, 0.9), people.crowd(600, 4, 0.9))
    lost = run.record["counts"]["identities"]["reference_overlap"]
    assert lost > 2 and serious(run) == []
    assert lost / 3 < 300 * run.record["chance"]["overlap"]["identities"] < lost * 3
    assert f"{lost} of 300 identities" in findings(run) and "where chance gives" in findings(run)


def test_the_summary_gives_a_threshold_that_chance_seldom_trips_and_a_rate_sets_it(curate):
    people = People(1, width=40)
    pool, real = people.crowd(600, 3, 0.9), people.crowd(500, 3, 0.9)

    def lost(run):
        return run.record["counts"]["identities"]["reference_overlap"] / 600

    run = curate(pool, real)
    [advised] = re.findall(r"At --overlap-threshold ([\d.]+)", summarise(run))
    assert lost(run) > 0.1 and lost(curate(pool, real, overlap_threshold=advised)) < 0.04
    run = curate(pool, real, false_alarm_rate=0.02, copy_threshold=0.8)
    assert lost(run) < 0.04 and curation.verify(run).ok
    assert run.settings.overlap_threshold >= float(advised) and run.settings.copy_threshold == 0.8


def test_leaks_beyond_chance_are_serious_and_sources_share_a_finding(tmp_path):
    people = People()
    real, sources = people.crowd(40, prefix="real"), []
    for n, photos in enumerate(list(real.values())[:6]):
        pool = people.crowd(4) | {"leak": people.near(unit(photos.sum(axis=0)), 0.85, 5)}
        sources.append(write(tmp_path / f"gan{n}.parquet", pool))
    run = curation.clean(sources, tmp_path / "run", write(tmp_path / "real.parquet", real))
    assert serious(run) == ["gan0, gan1, gan2 and 3 more sources resemble real people."]
    assert "6 of 30 identities" in run.record["findings"][0]["text"]
