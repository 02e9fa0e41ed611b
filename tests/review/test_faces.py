"""The site of a run on images: whose faces it shows, and how it works in a browser."""

import html
import re
import shutil
import subprocess
import sys

import httpx
import pytest

import curation
from curation.decisions.file import read_decisions
from tests.planted import REAL_NAME
from tests.report.material import FLAGS, MARKUP, among, hidden_people, pictures_in
from tests.review.visitor import Visitor


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return hidden_people(tmp_path_factory.mktemp("drawn"))


def crawl(visitor):
    """The first page of everything that the site links to, and all the images."""
    seen, waiting, pages = set(), ["./", "images?page=2"], []
    while waiting:
        if (address := waiting.pop()) not in seen:
            seen.add(address)
            pages.append(visitor.page(address))
            waiting += map(html.unescape, re.findall(r'<a [^>]*href="([^"?][^"]*)"', pages[-1]))
    assert not [address for address in seen if address.startswith(("/", "http"))]
    pages = "".join(pages)
    return pages, pictures_in('"'.join(set(re.findall(r'base64,[^"]+', pages))))


def test_no_page_shows_a_real_face_or_name(drawn):
    visitor = Visitor(drawn.run)
    pages, shown = crawl(visitor)
    assert among(drawn.source / "id3/stranger.png", shown)
    assert not [f for f in [*drawn.private, *drawn.reference.glob("*/*")] if among(f, shown)]
    assert not [name for name in (REAL_NAME, "id2/copy.png", "id1/real", "leak") if name in pages]
    assert not visitor.cards("identities?q=leak") and not visitor.cards("images?q=real")


def test_show_reference_needs_no_new_run(drawn):
    page = Visitor(drawn.run, show_reference=True).page("queue?check=real-identities")
    assert among(drawn.reference / f"{REAL_NAME}_0/0.png", pictures_in(page)) and ">leak" in page


def test_without_embeddings_only_what_the_run_checked_is_shown_and_nothing_is_embedded(drawn):
    store = drawn.run.settings.cache_folder / "embeddings"
    aside = store.rename(store.with_name("aside"))
    try:
        visitor = Visitor(drawn.run, aside.with_name("decisions.csv"))
        pages = visitor.page("images") + visitor.page("images?page=2")
        shown = pictures_in(pages)
        assert "store lacks its embeddings" in pages and len(shown) > 20
        assert not [
            f for f in [*drawn.private, drawn.source / "id3/stranger.png"] if among(f, shown)
        ]
        assert "The store lacks" in visitor.apply() and not store.exists()
    finally:
        aside.rename(store)


def test_a_source_that_moved_into_a_zip_and_a_preview_show_the_right_faces(drawn, tmp_path):
    packed = shutil.make_archive(tmp_path / "set", "zip", drawn.source)
    run = curation.open_run(drawn.run, {drawn.source.name: packed})
    page = Visitor(run, show_reference=True).page("images?q=stranger")
    assert among(drawn.source / "id3/stranger.png", pictures_in(page))

    visitor = Visitor(drawn.curate("preview", preview=4))
    unseen = visitor.page("images?status=not_looked_at")
    assert "<figure" in unseen and not pictures_in(unseen) and "leak" not in unseen


def test_cache_points_the_site_at_a_store_that_has_moved(drawn, tmp_path):
    store = drawn.run.settings.cache_folder
    moved = store.rename(tmp_path / "moved")
    command = [sys.executable, "-m", "curation", "review", drawn.run.path, "--cache", moved]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[1]
            page = httpx.get(f"{address}images?q=stranger", timeout=60).text
        finally:
            server.kill()
            moved.rename(store)
    assert among(drawn.source / "id3/stranger.png", pictures_in(page))


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_by_keyboard_in_a_browser_and_through_a_kill(drawn, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    run, file = shutil.copytree(drawn.run.path, tmp_path / "run"), tmp_path / "run-decisions.csv"
    command = [sys.executable, "-m", "curation", "review", run, "--show-reference"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, events = server.stdout.readline().split()[1], []
            root = address.rsplit("/", 2)[0]
            assert root.startswith("http://127.0.0.1:")
            assert httpx.get(f"{root}/images", timeout=60).status_code == 403
            assert httpx.get(address, headers={"host": "elsewhere.test"}).status_code == 400
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"), args=FLAGS.split()
                )
                page = browser.new_page(viewport={"width": 390, "height": 800})
                for event in ("request", "console", "dialog", "pageerror"):
                    page.on(event, lambda each: events.append(getattr(each, "url", str(each))))
                page.goto(f"{address}queue?check=duplicates")
                expect(page.locator(".card.current")).to_contain_text(f"twin{MARKUP}")
                assert page.evaluate("document.documentElement.scrollWidth") == 390
                for key in "dkuus":
                    page.keyboard.press(key)
                expect(page.locator(".decided").first).to_contain_text("merge into")
                assert page.locator("[onerror], h1").count() == 1
                page.goto(f"{address}queue?check=real-identities")
                page.keyboard.press("x")
                page.locator("#ask input").press_sequentially("kids")
                page.keyboard.press("Enter")
                expect(page.locator("#pending")).to_have_text("2")
                page.keyboard.press("a")
                page.wait_for_url("**/changes", timeout=120_000)
                expect(page.locator("main")).to_contain_text("1 duplicate identity → merged")
                page.goto(f"{address}images?q=id5")
                page.keyboard.press("ArrowRight")
                page.keyboard.press("d")
                expect(page.locator("#pending")).to_have_text("1")
                assert not [each for each in events if not each.startswith(address)]
                browser.close()
        finally:
            server.kill()
    saved = [(each.action, each.note) for each in read_decisions(file)]
    assert saved == [("merge", None), ("keep", "kids"), ("drop", None)]
