"""What an operator does in the UI holds, and what the UI answers is true."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from curation.config.catalog import Catalog
from curation.errors import InputError
from tests.flows.inbox import BLOCK
from tests.flows.serving import until


def upcoming(served, name):
    query = {
        "deployments": {"name": {"any_": [name]}},
        "flow_runs": {"state": {"type": {"any_": ["SCHEDULED"]}}},
    }
    return until(lambda: served.ask("/flow_runs/filter", query), "the scheduler")


def test_edits_in_the_ui_last_until_the_catalog_changes_the_same_thing(served, page):
    def shown():
        deployment = served.deployment("kept")
        settings = deployment["parameters"]["settings"]
        schedules = [each["schedule"] for each in deployment["schedules"]]
        times = sorted(str(each.get("cron") or int(each["interval"])) for each in schedules)
        return settings["budget"], settings["min_images"], times

    address = f"/v2/deployments/deployment/{served.deployment('kept')['id']}"
    page.goto(f"{address}/edit")
    page.get_by_text("On the Edit page, it holds for every later run").wait_for()
    page.get_by_role("spinbutton", name="budget").fill("90")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Schedule", exact=True).click()
    with page.expect_response("**/schedules"):
        page.get_by_role("dialog").get_by_role("button", name="Save").click()
    yearly = served.catalog["recipes"]["kept"]["schedule"]
    assert shown() == (90, 3, [yearly, "3600"])
    bystanders = {run["id"] for run in upcoming(served, "yearly")}

    settings = {"budget": 200, "min_images": 4}
    served.add("kept", sources=["pool"], schedule="0 3 1 7 *", settings=settings)
    assert shown() == (90, 4, ["0 3 1 7 *", "3600"])
    assert "kept: as edited in the UI, not as in the catalog: budget." in served.output
    page.goto(address)
    page.get_by_role("switch", name="Every 1 hour").wait_for()

    served.add("kept", sources=["pool"], settings=settings | {"budget": 70})
    assert shown() == (70, 4, ["3600"])
    assert "kept: the catalog's change replaces the UI's: budget." in served.output
    assert bystanders <= {run["id"] for run in upcoming(served, "yearly")}


def test_the_form_takes_its_example_and_a_wrong_value_is_named_and_told_of(served, page):
    page.goto(f"/v2/deployments/deployment/{served.deployment('told')['id']}/run")
    example = re.search("{.*}", page.get_by_text("fold into groups").inner_text())[0]
    editors = page.locator(".cm-content")
    editors.nth(2).wait_for(timeout=60_000)  # fold, shares and source_caps load unevenly.
    editors.first.fill(example)
    page.get_by_role("spinbutton", name="budget").fill("2")
    with page.expect_response("**/create_flow_run") as answer:
        page.get_by_role("button", name="Submit").click()
    assert answer.value.ok, answer.value.text()
    run = answer.value.json()
    assert run["parameters"]["settings"]["fold"] == json.loads(example) != {}

    state = served.finish(run["id"])
    assert state["type"] == "FAILED"
    assert re.match("told, with (budget, fold|fold, budget) changed: a budget", state["message"])

    # The block that is missing comes first, and must not silence the other.
    served.logs(run["id"], "`notify` names 'slack-webhook/absent'")
    assert "told: `notify` names 'slack-webhook/absent'" in served.output
    [message] = until(lambda: served.told_of(run["id"]), "a notification")
    assert message["subject"] == "face-curation: a run of told failed"
    assert "budget" not in message["body"]
    page.goto(message["body"].split()[-1])
    page.get_by_text("a budget of 2 cannot hold").first.wait_for()


def test_submits_at_the_same_time_are_each_taken_once(served):
    path = f"/deployments/{served.deployment('crowded')['id']}/create_flow_run"
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: served.http.post(path, json={"state": later}), range(16)))
    assert [answer.status_code for answer in answers] == [201] * 16
    assert len(upcoming(served, "crowded")) == 16


def test_notify_takes_the_names_of_blocks(tmp_path):
    def job(notify):
        (tmp_path / "c.yaml").write_text(f"recipes:\n  a:\n    drawn: true\n    notify: {notify}")
        return Catalog.load(tmp_path / "c.yaml").job("a")

    assert job(BLOCK).notify == job(f"[{BLOCK}]").notify == (BLOCK,)
    with pytest.raises(InputError, match=r"line 4, .*'ops' does not name a Prefect block"):
        job("ops")
