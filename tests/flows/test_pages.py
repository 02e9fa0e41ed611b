"""A run's pages, without Prefect around them."""

from contextlib import suppress
from urllib.parse import quote

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

import curation
from curation.flows import reviews
from curation.flows.pages import run_pages
from curation.runs.in_use import unless_in_use
from tests.flows.serving import until
from tests.planted import People, write

RECIPE, LOGIN = "Odd name+é", ("curate", "secret")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    write(folder / "pool.parquet", People().crowd(5))
    catalog = folder / "data_catalog.yaml"
    catalog.write_text(f"datasets: {{a: pool.parquet}}\nrecipes: {{{RECIPE}: {{sources: a}}}}")
    runs = [curation.run(RECIPE, catalog, budget=budget) for budget in (20, 30)]
    app = Starlette(routes=[Mount("/curate", run_pages(catalog, ":".join(LOGIN)))])
    with TestClient(app) as client:
        client.runs = runs
        client.links = [f"/curate/{quote(RECIPE)}/{run.path.name}" for run in runs]
        yield client


def test_the_password_opens_a_report_in_which_no_script_can_run(site):
    for run, link in zip(site.runs, site.links, strict=True):
        report = site.get(site.post(f"{link}/report", auth=LOGIN).text)
        assert report.content == (run.path / "report.html").read_bytes()
        assert report.headers["content-security-policy"].startswith("sandbox;")
        assert not site.cookies


def test_it_opens_a_review_site_which_keeps_its_run_in_use_until_idle(site, monkeypatch):
    def is_free():
        with suppress(BlockingIOError), unless_in_use([site.runs[0].path]):
            return True

    address = site.post(f"{site.links[0]}/review", auth=LOGIN).text
    until(lambda: "p004" in site.get(f"{address}identities").text, "the site", 60)
    assert not is_free()
    monkeypatch.setattr(reviews, "SECONDS_UNTIL_IDLE", 0.5)
    site.get(address).raise_for_status()
    until(is_free, "the site to close", 60)


@pytest.mark.parametrize("page", ["report", "review"])
def test_nothing_else_does(site, page):
    door, other = (f"{link}/{page}" for link in site.links)
    assert {site.post(door, auth=auth).status_code for auth in (None, ("curate", "x"))} == {401}
    others_ticket = site.post(other, auth=LOGIN).text.removeprefix(other)
    for ticket in ("/0/", "/é/", others_ticket):
        answer = site.get(door + ticket)
        assert answer.url.raw_path.decode() == door
        assert site.runs[0].record["run_id"] not in answer.text


def test_a_run_that_is_not_there_is_explained_only_after_the_password(site):
    door = f"/curate/{quote(RECIPE)}/20200101T000000.000Z/report"
    assert site.get(door).text == site.get(f"{site.links[0]}/report").text
    assert "is not a run" in site.get(site.post(door, auth=LOGIN).text).text
    assert site.post(f"/curate/{quote(RECIPE)}/%2e%2e/report", auth=LOGIN).status_code == 404
