"""The report of a run on images: whose faces it shows, and how it looks in a browser."""

import io
import shutil

import numpy as np
import pytest

import curation
from curation import InputError
from curation.report.contact_sheet import contact_sheet
from curation.runs.faces import Faces
from tests.planted import REAL_NAME, row
from tests.report.material import FLAGS, MARKUP, among, hidden_people, pictures_in, pixels


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return hidden_people(tmp_path_factory.mktemp("drawn"))


def pictures(run):
    return pictures_in((run.path / "report.html").read_text())


def test_no_real_face_or_name_is_shown(drawn):
    shown, page = pictures(drawn.run), (drawn.run.path / "report.html").read_text()
    assert among(drawn.source / "id3/stranger.png", shown)
    assert not [f for f in [*drawn.private, *drawn.reference.glob("*/*")] if among(f, shown)]
    assert not [name for name in (REAL_NAME, "id2/copy.png", "id1/real", ">leak") if name in page]


def test_a_lenient_run_still_shows_no_real_face(drawn):
    run = drawn.curate("lenient", overlap_threshold=1, copy_threshold=1)
    assert row(run, "identities", identity="leak")["status"] == "selected"
    shown = pictures(run)
    assert shown and not [file for file in drawn.private if among(file, shown)]
    assert contact_sheet(run) is None


def test_the_contact_sheet_has_a_face_of_each_identity_that_no_real_person_is_in(drawn):
    sheet = pixels(io.BytesIO(contact_sheet(drawn.run)))
    tiles = [
        tile for strip in np.split(sheet, len(sheet) // 112) for tile in np.split(strip, 8, axis=1)
    ]
    shown = [file.parent.name for file in drawn.source.glob("*/*[0-4].png") if among(file, tiles)]
    selected = set(drawn.run.manifest.collect()["identity"])
    # A few more are withheld by chance.
    assert set(shown) <= selected - {"id1", "id2"} and len(set(shown)) == len(shown) >= 8


def test_show_reference_puts_leaks_beside_their_match(drawn):
    run = drawn.curate("shown", show_reference=True)
    shown, page = pictures(run), (run.path / "report.html").read_text()
    assert among(drawn.source / "id2/copy.png", shown) and among(
        drawn.source / "id1/real.png", shown
    )
    assert among(drawn.reference / f"{REAL_NAME}_0/0.png", shown)
    kept = page.partition("Images near a real person: closest")[2].partition("<h3>")[0]
    assert kept.count(f">{REAL_NAME}_") == kept.count("<figure") > 0
    assert f"{REAL_NAME}_0" in page and "This page shows real people" in page


def test_a_run_survives_thumbnails_that_cannot_be_read(drawn, monkeypatch):
    def gone(*_):
        raise InputError("its images are gone")

    monkeypatch.setattr(Faces, "locate", gone)
    monkeypatch.setattr("curation.report.library.thumbnail", gone)
    run = drawn.curate("blind")
    assert not pictures(run) and "id3/stranger.png" in (run.path / "report.html").read_text()
    assert contact_sheet(run) is None


def test_sweep_rebuilds_a_lost_store(drawn, tmp_path):
    [own] = curation.sweep(drawn.run, ["identity"], [0.5])["kept"]["identity"]
    assert own["selected"]["images"] == drawn.run.record["counts"]["images"]["selected"]
    assert curation.sweep(drawn.run, ["identity"], [0.5], cache=tmp_path)["kept"]["identity"] == [
        own
    ]


def test_explain_takes_a_path_on_disk(drawn, monkeypatch):
    monkeypatch.chdir(drawn.source / "id3")
    [answer] = curation.explain(drawn.run, "stranger.png")
    assert (answer["key"], answer["status"]) == ("id3/stranger.png", "outlier")


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_in_a_browser_markup_stays_text_and_the_page_fits(drawn):
    from playwright.sync_api import sync_playwright

    address, events = (drawn.run.path / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS.split()
        )
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        for event in ("request", "console", "dialog", "pageerror"):
            page.on(event, lambda each: events.append(getattr(each, "url", each)))
        page.goto(address)
        assert events == [address]
        assert page.locator("h1").all_inner_texts() == ["Curation of gen<b>&"]
        assert f"twin{MARKUP}" in page.inner_text("#separation")
        assert page.locator("script, [onerror]").count() == 0
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 10 and set(widths) == {112}
        overflowing = """[...document.querySelectorAll('html, section, .card')]
            .filter(each => each.scrollWidth > each.clientWidth).map(each => each.outerHTML)"""
        assert page.evaluate(overflowing) == []
        assert page.locator("#findings li").last.bounding_box()["y"] < 720
        # A phone, and the printable width of A4.
        page.set_viewport_size({"width": 390, "height": 720})
        assert page.evaluate(overflowing) == []
        assert page.locator("#funnel").bounding_box()["height"] < 720
        page.set_viewport_size({"width": 703, "height": 1000})
        page.emulate_media(media="print", color_scheme="dark")
        assert page.evaluate(overflowing.replace(".card", ".card, .wide")) == []
        paper = "getComputedStyle(document.body).backgroundColor"
        assert page.evaluate(paper) == "rgb(255, 255, 255)"
        page.emulate_media(media="screen")
        assert page.evaluate(paper) == "rgb(20, 24, 31)"
        dead = "[...document.links].filter(link => !document.querySelector(link.hash)).length"
        assert page.evaluate(dead) == 0
        browser.close()
