"""One real server for all these tests. They reach it over HTTP, and never import Prefect."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from benchmarks.simulate import Recipe, simulate
from tests.flows.browser import browser, page  # noqa: F401
from tests.flows.inbox import BLOCK, inbox
from tests.flows.serving import Served

MARKUP = "<img src=x> ```**bold** www.example.invalid"


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    sizes = {"images": 600, "identities": 40, "reference_images": 200, "reference_identities": 20}
    truth = simulate(folder / "data", Recipe(**sizes, width=128, ethnicity=True))
    tables = {"sources": ["pool"], "references": ["real"], "settings": {"budget": 200}}
    # Not during the tests, but within the 100 days that the scheduler looks ahead.
    yearly = f"0 2 1 {(datetime.now().month + 1) % 12 + 1} *"
    catalog = {
        "datasets": {"pool": str(truth.pool), MARKUP: str(truth.pool), "gone": "data/gone"},
        "references": {"real": str(truth.reference)},
        "recipes": {
            "missing": {"sources": ["gone"]},
            "demo": {"drawn": True},
            "tables": tables,
            "gated": tables | {"gates": {"min_identities": 20}},
            "held": tables | {"notify": BLOCK},
            "told": tables | {"notify": ["slack-webhook/absent", BLOCK]},
            "flaky": tables,
            "crowded": tables,
            "retired": tables,
            **dict.fromkeys(
                ["kept", "yearly", "paused", "upgraded"], tables | {"schedule": yearly}
            ),
            "Odd name.1": {"sources": [MARKUP]},
        },
    }
    with Served(folder, catalog) as served, inbox(served) as messages:
        served.told_of = lambda run: [each for each in messages if run in each["body"]]
        # Scheduled now, so that the wait passes while other tests run.
        zone = "Asia/Kathmandu"
        due = datetime.now(ZoneInfo(zone)) + timedelta(seconds=80)
        served.due = due.replace(second=0, microsecond=0)
        schedule = {"cron": f"{due.minute} {due.hour} * * *", "timezone": zone}
        served.add("nightly", **tables, schedule=schedule)
        yield served
