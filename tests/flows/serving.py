"""Drives a real `curate serve` from outside, through its process and its HTTP API."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import yaml

CURATE = [sys.executable, "-m", "curation"]
PATIENCE = 240
STEPS = ["read", "embed", "clean", "de-overlap", "label", "separate", "sample", "publish"]


def until(found, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := found()):
        assert time.monotonic() < deadline, f"Waited in vain for {what}."
        time.sleep(0.3)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(folder):
    """A new user's: the product has to set every switch itself."""
    switches = ("PREFECT_", "DO_NOT_TRACK", "HF_HUB_", "OPENVINO_", "ORT_")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(switches) and not name.lower().endswith("_proxy")
    }
    homes = {"HOME": "home", "XDG_DATA_HOME": "home/data", "XDG_CACHE_HOME": "home/cache"}
    (folder / "home").mkdir(exist_ok=True)
    return kept | {name: str(folder / path) for name, path in homes.items()}


def curate(folder, *arguments, **variables):
    return subprocess.run(
        [*CURATE, *map(str, arguments)],
        cwd=folder,
        env=environment(folder) | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if is_alive(process)]


class Served:
    """`curate serve` on a catalog, with its own server or else on that of `host`."""

    def __init__(self, folder, catalog, host=None, prefix=()):
        self.folder, self.catalog, self.host, self.prefix = folder, catalog, host, prefix
        self.port = host.port if host else free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=f"{self.url}/api", timeout=PATIENCE, trust_env=False)
        self.save()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        family = self.family()
        for process in family[: 1 + bool(self.prefix)]:
            process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        for process in alive(family):
            process.kill()

    def start(self):
        api = self.host.variables if self.host else {}
        with (self.folder / "serve.log").open("w") as log:
            self.process = subprocess.Popen(
                [*self.prefix, *CURATE, "serve", *([] if api else ["--port", str(self.port)])],
                cwd=self.folder,
                env=environment(self.folder) | api,
                stdout=log,
                stderr=log,
                start_new_session=True,
                # A shell starts background jobs with Ctrl-C ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        until(lambda: "Ctrl-C stops" in self.output or self.process.poll() is not None, "a start")
        assert self.process.poll() is None, self.output
        self.http.headers["Authorization"] = f"Basic {b64encode(self.password.encode()).decode()}"

    @property
    def password_file(self):
        return Path(re.search("kept in (.*)", (self.host or self).output)[1])

    @property
    def password(self):
        return self.password_file.read_text().strip()

    @property
    def variables(self):
        """What the manual has a user export for Prefect's own commands."""
        return {"PREFECT_API_URL": f"{self.url}/api", "PREFECT_API_AUTH_STRING": self.password}

    @property
    def output(self):
        return (self.folder / "serve.log").read_text()

    def family(self):
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return alive([parent, *parent.children(recursive=True)])

    def save(self):
        (self.folder / "data_catalog.yaml").write_text(yaml.safe_dump(self.catalog))

    def add(self, name, **recipe):
        """Put a recipe in the catalog, as an operator would while it is served."""
        before = self.output.count("Updated the deployments")
        self.catalog["recipes"][name] = recipe
        self.save()
        until(lambda: self.output.count("Updated the deployments") > before, f"the recipe {name}")

    def ask(self, path, body=None):
        def answer():
            # A busy SQLite answers 503, and a kept connection may have just been closed.
            with suppress(httpx.TransportError):
                response = self.http.get(path) if body is None else self.http.post(path, json=body)
                return response.status_code != 503 and response

        return until(answer, path).raise_for_status().json()

    def deployment(self, name, flow="curate"):
        return self.ask(f"/deployments/name/{flow}/{name}")

    def submit(self, name, flow="curate", **parameters):
        path = f"/deployments/{self.deployment(name, flow)['id']}/create_flow_run"
        return self.ask(path, {"parameters": parameters})["id"]

    def state(self, run):
        return self.ask(f"/flow_runs/{run}")["state"]

    def finish(self, run, patience=PATIENCE):
        ends = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        until(lambda: self.state(run)["type"] in ends, "the end of a run", patience)
        return self.state(run)

    def tasks(self, run, count):
        """Prefect records task runs a little after they end."""

        def ended():
            tasks = self.ask("/task_runs/filter", {"flow_runs": {"id": {"any_": [run]}}})
            return len(tasks) >= count and all(task["end_time"] for task in tasks) and tasks

        return sorted(until(ended, "the tasks"), key=lambda task: task["start_time"])

    def logs(self, run, text):
        """A run's log lines, once one of them holds `text`."""

        def lines():
            found = self.ask("/logs/filter", {"logs": {"flow_run_id": {"any_": [run]}}})
            return any(text in line["message"] for line in found) and found

        return until(lines, f"'{text}' in the logs")

    def artifacts(self, run):
        found = self.ask("/artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run]}}})
        return {artifact["key"] or artifact["type"]: artifact for artifact in found}

    def latest(self, name):
        return (self.folder / "runs" / name / "latest").resolve()
