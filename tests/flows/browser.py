"""Headless Chromium, logged in to the served UI."""

import shutil

import pytest

from tests.flows.serving import PATIENCE

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


def log_in(page, password):
    page.locator("input[type=password]").fill(password)
    page.keyboard.press("Enter")


@pytest.fixture
def page(browser, served):
    """A page that must ask for nothing beyond the server."""
    page = browser.new_page(viewport={"width": 1200, "height": 900}, base_url=served.url)
    page.set_default_timeout(PATIENCE * 1000)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.on("websocket", lambda socket: requested.append(socket.url.replace("ws", "http", 1)))
    page.goto("/")
    log_in(page, served.password)
    page.get_by_role("link", name="Deployments").wait_for()
    yield page
    page.close()
    assert requested
    assert [url for url in requested if not url.startswith((served.url, "data:", "blob:"))] == []
