"""Starting and stopping `curate serve`."""

import os
import signal
import socket

import psutil
import pytest
from filelock import FileLock

from tests.flows.serving import Served, alive, curate, free_port, until


def refusal(done):
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal(curate(tmp_path, "serve", "--port", port))
    assert f"port {port}: address already in use" in message


@pytest.mark.parametrize("cron", ["every night", "0 0 30 2 *"])
def test_a_bad_cron_line_is_named_with_its_recipe(tmp_path, cron):
    catalog = f"recipes: {{fine: {{drawn: true}}, late: {{drawn: true, schedule: '{cron}'}}}}"
    (tmp_path / "data_catalog.yaml").write_text(catalog)
    message = refusal(curate(tmp_path, "serve", "--port", free_port()))
    assert f"recipe 'late' has the schedule '{cron}'" in message


def test_an_address_with_no_server_is_refused(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        assert "PREFECT_API_URL" in refusal(curate(tmp_path, "serve", PREFECT_API_URL=url))


def test_a_catalog_is_served_once(served):
    assert "Another `curate serve`" in refusal(
        curate(served.folder, "serve", "--port", free_port())
    )


def test_the_server_is_for_this_machine_and_its_own_pages(served):
    connections = [each for process in served.family() for each in process.net_connections()]
    listening = {each.laddr.ip for each in connections if each.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}
    assert served.http.get("/health", headers={"Host": "site.invalid"}).status_code == 400
    answer = served.http.get("/health", headers={"Origin": "http://site.invalid"})
    assert "access-control-allow-origin" not in answer.headers
    [database] = (served.folder / "home/data/face-curation").rglob("prefect.db")
    assert database.parent.stat().st_mode & 0o077 == 0
    assert not (served.folder / "home/.prefect").exists()


def test_a_running_server_is_used_and_left_running(served, tmp_path):
    catalog = {
        "datasets": {"pool": served.catalog["datasets"]["pool"]},
        "recipes": {"guest": {"sources": ["pool"]}},
    }
    with Served(tmp_path, catalog, host=served) as guest:
        assert guest.finish(guest.submit("guest"))["type"] == "COMPLETED"
        family = guest.family()
        guest.process.terminate()
        assert guest.process.wait() == 0
        until(lambda: not alive(family), "every process to end")
    assert not list(tmp_path.rglob("prefect.db"))
    assert served.deployment("guest")["paused"]
    assert not served.deployment("tables")["paused"]


def shown(served, name):
    deployment = served.deployment(name)
    schedules = [(each["schedule"], each["active"]) for each in deployment["schedules"]]
    settings = deployment["parameters"]["settings"]
    rest = [deployment[key] for key in ("paused", "description", "tags")]
    return sorted(map(str, schedules)), settings, rest


def edit(served):
    """Change some deployments as the UI would. Returns what a restart should show."""

    def patch(deployment, **values):
        served.http.patch(f"/deployments/{deployment['id']}", json=values).raise_for_status()

    served.catalog["recipes"].pop("retired", None)
    served.save()
    until(lambda: served.deployment("retired")["paused"], "the removed recipe to be paused")

    paused = served.deployment("paused")
    paused["parameters"]["settings"]["budget"] = 90
    patch(paused, parameters=paused["parameters"], paused=True, description="Mine", tags=["mine"])
    added = {"schedule": {"cron": "0 4 * * 1"}, "active": False}
    served.ask(f"/deployments/{paused['id']}/schedules", [added])
    expected = {name: shown(served, name) for name in ("paused", "yearly", "upgraded", "retired")}

    # As version 0.1 left it.
    old = served.deployment("upgraded")
    [schedule] = old["schedules"]
    served.http.delete(f"/deployments/{old['id']}/schedules/{schedule['id']}").raise_for_status()
    served.ask(f"/deployments/{old['id']}/schedules", [{"schedule": schedule["schedule"]}])
    parameters = old["parameters"] | {"prefilled": old["parameters"]["settings"]}
    patch(old, parameters=parameters, paused=True, description="Run a recipe.")
    return expected


@pytest.mark.parametrize(
    ("stop", "state"),
    [
        pytest.param(lambda pid: os.killpg(pid, signal.SIGINT), "CANCELLED", id="ctrl-c"),
        pytest.param(lambda pid: os.kill(pid, signal.SIGKILL), "CRASHED", id="kill-9"),
    ],
)
def test_everything_ends_with_it_and_a_restart_carries_on(served, stop, state):
    # A restart would drop the scheduled run that another test waits for.
    until((served.folder / "runs/nightly/latest").exists, "the scheduled run")
    edited = edit(served)
    root = served.folder / "runs/held"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".queue.lock"):
        run = served.submit("held")
        served.logs(run, "Waiting for another run")
        family = served.family()
        stop(served.process.pid)
        status = served.process.wait()
        until(lambda: not alive(family), "every process to end")
    output, password = served.output, served.password
    served.start()
    assert served.password == password

    assert status == (0 if state == "CANCELLED" else -signal.SIGKILL), output
    assert served.state(run)["type"] == state
    assert len(served.told_of(run)) == (state == "CRASHED")
    assert {name: shown(served, name) for name in edited} == edited

    again, retired = served.submit("held"), served.submit("retired")
    assert served.finish(again)["type"] == "COMPLETED"
    assert not served.told_of(again)
    assert "no recipe 'retired'" in served.finish(retired)["message"]
    assert "no longer in the catalog" in served.deployment("retired")["description"]
