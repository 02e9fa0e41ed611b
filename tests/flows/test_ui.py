"""The Prefect UI in headless Chromium. Screenshots go to the test's temporary folder."""

from tests.flows.browser import log_in
from tests.flows.conftest import MARKUP
from tests.flows.serving import STEPS, until


def test_a_wrong_password_is_refused_and_the_right_one_is_never_shown(served, browser, page):
    page.goto("/v2/settings")
    page.get_by_text("auth_string").first.wait_for()
    assert served.password.split(":")[1] not in page.content()

    with browser.new_page(base_url=served.url) as stranger:
        stranger.goto("/v2/deployments")
        log_in(stranger, "curate:wrong")
        stranger.get_by_text("Invalid credentials").wait_for()
        assert stranger.get_by_role("link", name="Deployments").count() == 0


def test_a_run_from_the_form_shows_its_graph_and_artifacts(served, page, tmp_path):
    page.goto("/")
    page.get_by_role("link", name="Deployments").click()
    page.get_by_role("link", name="demo", exact=True).wait_for()
    page.goto(f"/v2/deployments/deployment/{served.deployment('demo')['id']}/run")
    page.get_by_text("Lower keeps fewer. It must be over 0 and at most 1.").wait_for()
    budget = page.get_by_role("spinbutton", name="budget")
    assert budget.input_value() == "400"
    budget.fill("300")
    page.screenshot(path=tmp_path / "form.png")
    with page.expect_response("**/create_flow_run") as answer:
        page.get_by_role("button", name="Submit").click()
    run = answer.value.json()["id"]
    assert served.finish(run)["type"] == "COMPLETED"
    served.logs(run, "Changed for this run: budget.")
    served.tasks(run, len(STEPS))

    with page.expect_response("**/graph-v2*") as graph:
        page.goto(f"/v2/runs/flow-run/{run}")
    assert set(STEPS) <= {node["label"].split(" - ")[-1] for _, node in graph.value.json()["nodes"]}
    page.locator("canvas").wait_for()
    page.get_by_role("tab", name="Artifacts").click()
    for kind in ("funnel", "groups", "changes", "contact-sheet"):
        page.get_by_text(f"demo-{kind}").wait_for()
    page.screenshot(path=tmp_path / "graph.png", full_page=True)

    artifacts = served.artifacts(run)
    for kind, shown in (
        ("funnel", page.get_by_role("row", name="selected 300")),
        ("groups", page.get_by_role("cell", name="indian")),
        ("changes", page.get_by_role("tab", name="Raw")),
        ("contact-sheet", picture := page.get_by_alt_text("Selected faces")),
    ):
        page.goto(f"/v2/artifacts/artifact/{artifacts[f'demo-{kind}']['id']}")
        shown.wait_for()
        page.screenshot(path=tmp_path / f"{kind}.png")
    until(lambda: picture.evaluate("image => image.naturalWidth") > 100, "the picture")

    page.goto(f"/v2/artifacts/artifact/{artifacts['demo-history']['id']}")
    chart = page.get_by_alt_text("The yield of each run")
    until(lambda: chart.evaluate("image => image.naturalWidth") > 100, "the chart")
    page.get_by_role("link", name="report", exact=True).first.click()
    page.get_by_role("heading", name="Findings").wait_for()
    page.goto(f"/v2/artifacts/artifact/{artifacts['demo-links']['id']}")
    page.get_by_role("link", name="review", exact=True).click()
    page.locator("a[href=identities]").first.click()
    page.locator("figure.card img").first.wait_for()


def test_names_stay_text_in_artifacts(served, page):
    run = served.submit("Odd name.1")
    assert served.finish(run)["type"] == "COMPLETED"
    [funnel] = (each for key, each in served.artifacts(run).items() if "funnel" in key)
    page.goto(f"/v2/artifacts/artifact/{funnel['id']}")
    shown = page.get_by_test_id("markdown-display")
    shown.get_by_text(f"Source {MARKUP}:").first.wait_for()
    assert page.locator("img[src=x], a[href*='example.invalid']").count() == 0
    # The page draws the code block again as it loads, so one look may find none.
    note = shown.get_by_text("overlap with real people was not checked")
    until(lambda: note.count() == 1, "the note, once")
