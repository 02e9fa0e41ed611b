"""The password of `curate serve`."""

import json
import os
import sys

import httpx
import pytest
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from curation.errors import InputError
from curation.flows import login
from tests.flows.serving import curate

SERVER, CLIENT = "PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING"


@pytest.fixture
def variables(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    return os.environ


def test_a_generated_password_is_private_lasts_and_shows_only_on_a_terminal(
    tmp_path, variables, monkeypatch
):
    logged = login.require(tmp_path)
    file = tmp_path / "password"
    password = file.read_text().strip()
    assert variables[SERVER] == variables[CLIENT] == password
    assert file.stat().st_mode & 0o777 == 0o600
    assert str(file) in logged
    assert password not in logged

    variables.clear()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert password in login.require(tmp_path)

    variables.update({SERVER: "", CLIENT: ""})
    file.write_text("\n")
    login.require(tmp_path)
    assert variables[SERVER] == file.read_text().strip() != password
    assert len(variables[SERVER]) > 32


@pytest.mark.parametrize("given", [{SERVER: "a:b"}, {CLIENT: "a:b"}, {SERVER: "a:b", CLIENT: "c"}])
def test_prefects_variables_override_it(tmp_path, variables, given):
    variables.update(given)
    assert "a:b" not in login.require(tmp_path)
    assert variables[SERVER] == variables[CLIENT] == "a:b"
    assert not (tmp_path / "password").exists()


def test_a_password_that_nobody_could_log_in_with_is_refused(tmp_path, variables):
    variables[SERVER] = "me:contraseña"
    with pytest.raises(InputError, match=SERVER):
        login.require(tmp_path)


def test_the_api_needs_it_and_no_page_gives_it_away(served):
    start = f"/api/deployments/{served.deployment('tables')['id']}/create_flow_run"
    secret = served.password.split(":")[1]
    for auth in (None, ("curate", "wrong")):
        with httpx.Client(base_url=served.url, auth=auth, trust_env=False) as stranger:
            assert stranger.post(start, json={}).status_code == 401
            assert stranger.get("/api/admin/settings").status_code == 401
            for path in ("/", "/ui-settings", "/openapi.json", "/api/health"):
                assert secret not in stranger.get(path).raise_for_status().text
    assert secret not in json.dumps(served.ask("/admin/settings")) + served.output


@pytest.mark.parametrize(
    "path",
    [
        "events/in",
        "events/out",
        "logs/out",
        "task_runs/subscriptions/scheduled",
        "work_pools/any/workers/connect",
    ],
)
def test_websockets_need_it(served, path):
    def greet(token, subprotocols=("prefect",)):
        address = f"ws://127.0.0.1:{served.port}/api/{path}"
        with connect(address, subprotocols=subprotocols, proxy=None) as socket:
            socket.send(json.dumps({"type": "auth", "token": token}))
            return json.loads(socket.recv())["type"]

    assert greet(served.password) == "auth_success"
    for arguments in (["curate:wrong"], [None], [None, None]):
        try:
            answer = greet(*arguments)
        except WebSocketException:
            answer = "auth_failure"
        assert answer == "auth_failure"


def test_a_server_whose_password_is_missing_is_refused_with_the_fix(served, tmp_path):
    done = curate(tmp_path, "serve", PREFECT_API_URL=f"{served.url}/api")
    assert done.returncode == 2
    assert CLIENT in done.stderr
