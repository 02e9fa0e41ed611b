"""Served runs, as an operator meets them."""

import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import polars as pl
from PIL import Image

from curation.telemetry import SWITCHES
from tests.flows.serving import PATIENCE, STEPS, alive, curate, environment, until


def record(folder):
    return json.loads((folder / "run.json").read_text())


def test_runs_queue_give_the_manifest_of_the_cli_and_say_when_nothing_changed(served):
    runs = [served.submit("tables") for _ in range(2)]
    assert curate(served.folder, "run", "tables", "--out", "by-cli").returncode == 0
    assert {served.finish(run)["type"] for run in runs} == {"COMPLETED"}
    first, second = sorted(
        (served.ask(f"/flow_runs/{run}") for run in runs), key=lambda run: run["start_time"]
    )

    assert first["end_time"] <= second["start_time"]
    assert (first["state_name"], second["state_name"]) == ("Completed", "Unchanged")
    [row] = json.loads(curate(served.folder, "history", "tables", "--json").stdout)
    assert first["state"]["message"].startswith(f"Yield {row['yield']:.1%}.")
    assert "unchanged" in served.artifacts(second["id"])["tables-changes"]["data"]
    assert list((served.folder / "runs/tables").glob("2*")) == [served.latest("tables")]
    manifest = pl.read_parquet(served.latest("tables") / "manifest.parquet")
    assert manifest.height == 200
    assert manifest.equals(pl.read_parquet(served.folder / "by-cli/manifest.parquet"))

    tasks = served.tasks(first["id"], len(STEPS))
    assert [task["name"] for task in tasks if task["name"] in STEPS] == STEPS
    assert tasks[1]["task_inputs"]["wait_for"][0]["id"] == tasks[0]["id"]
    logs = served.logs(first["id"], "600 embeddings")
    [line] = (line for line in logs if "600 embeddings" in line["message"])
    assert line["task_run_id"] == tasks[0]["id"]
    artifacts = served.artifacts(first["id"])
    people = manifest["identity"].n_unique()
    assert f"| selected | 200 | {people} |" in artifacts["tables-funnel"]["data"]
    white = manifest.filter(ethnicity="white")
    row = f"| white | {white['identity'].n_unique()} | {white.height} |"
    assert row in artifacts["tables-groups"]["data"]


def test_missing_data_fails_with_a_message_and_is_not_retried(served):
    state = served.finish(run := served.submit("missing"))
    assert state["type"] == "FAILED"
    assert "data/gone does not exist" in state["message"]
    assert [(task["name"], task["run_count"]) for task in served.tasks(run, 1)] == [("read", 1)]
    assert "Traceback" not in str(served.logs(run, "does not exist"))


def test_a_run_that_breaks_a_gate_fails_shows_why_and_is_not_latest(served):
    assert served.finish(served.submit("gated"))["type"] == "COMPLETED"
    good = served.latest("gated")
    state = served.finish(run := served.submit("gated", settings={"budget": 15}))

    assert state["type"] == "FAILED"
    assert "min_identities is 20, and it has 5" in state["message"]
    assert served.latest("gated") == good
    assert len(list(good.parent.glob("rejected-*"))) == 1
    artifacts = served.artifacts(run)
    assert "| selected | 15 | 5 |" in artifacts["gated-funnel"]["data"]
    assert "budget" in artifacts["gated-changes"]["data"]
    assert "| 15 | 5 | rejected |" in artifacts["gated-history"]["data"]
    last = served.tasks(run, len(STEPS) + 1)[-1]
    assert (last["name"], last["state_type"]) == ("gates", "FAILED")


def test_a_passing_fault_is_retried(served):
    """The store's disk is away when the run starts, and then comes back."""
    disk = served.folder / "disk"
    (served.folder / "mount").symlink_to(disk)
    run = served.submit("flaky", settings={"cache": "mount", "budget": 150})
    served.logs(run, "Retry 1/3")
    disk.mkdir()

    assert served.finish(run)["type"] == "COMPLETED"
    assert record(served.latest("flaky"))["counts"]["manifest_rows"] == 150
    assert sum(task["run_count"] > 1 for task in served.tasks(run, len(STEPS))) == 1


def test_fields_left_alone_follow_the_catalog(served):
    served.add("edited", sources=["pool"], settings={"budget": 150})
    form = served.deployment("edited")["parameters"]
    assert form["settings"]["budget"] == 150

    (served.folder / "data_catalog.yaml").write_text("recipes: [")
    until(lambda: "deployments stay as they were" in served.output, "a warning")
    served.add("edited", sources=["pool"], settings={"budget": 160, "min_images": 4})
    assert served.deployment("edited")["parameters"]["settings"]["budget"] == 160

    stale = form | {"settings": form["settings"] | {"identity_threshold": 0.45}}
    assert served.finish(served.submit("edited", **stale))["type"] == "COMPLETED"
    used = record(served.latest("edited"))["settings"]
    assert (used["budget"], used["min_images"], used["identity_threshold"]) == (160, 4, 0.45)

    del served.catalog["recipes"]["edited"]
    served.save()
    until(lambda: served.deployment("edited")["paused"], "the removed recipe to be paused")


def test_a_value_out_of_bounds_is_refused_before_a_run_exists(served):
    path = f"/deployments/{served.deployment('tables')['id']}/create_flow_run"
    response = served.http.post(path, json={"parameters": {"settings": {"copy_threshold": 7}}})
    assert response.status_code == 409
    assert "maximum" in response.text


def test_cancelling_leaves_no_process_and_later_runs_embed_only_the_rest(served, orl, sface, yunet):
    def generate(shift, people):
        for photo in (path for path in orl.glob("*/*.pgm") if path.parent.name in people):
            folder = served.folder / "generated" / photo.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            Image.open(photo).rotate(shift).save(folder / f"{photo.stem}-{shift}.png")

    def embedded():
        assert served.finish(served.submit("photos"))["type"] == "COMPLETED"
        return record(served.latest("photos"))["sources"][0]["newly_embedded"]

    for shift in range(3):
        generate(shift, [f"s{number}" for number in range(1, 41)])
    served.catalog["datasets"]["generated"] = "generated"
    models = {"model": str(sface), "detector": str(yunet), "labeller": "none"}
    served.add("photos", sources=["generated"], settings=models | {"precision": "fp32"})

    before, run = served.family(), served.submit("photos")
    until(lambda: served.artifacts(run).get("progress", {}).get("data"), "some progress")
    started = set(served.family()) - set(before)
    pids = [str(process.pid) for process in served.family()]
    listed = subprocess.run(
        ["ps", "-ww", "-o", "args", *pids], capture_output=True, text=True
    ).stdout
    assert "curation serve" in listed
    assert served.password.split(":")[1] not in listed
    served.ask(f"/flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})

    assert served.finish(run)["type"] == "CANCELLED"
    assert 0 < served.artifacts(run)["progress"]["data"] < 100
    said = str(served.logs(run, "was cancelled"))
    assert "Crash" not in said
    assert "Finished in state Running" not in said
    assert served.tasks(run, 2)[-1]["state_type"] == "CANCELLED"
    assert started
    until(lambda: not alive(started), "the run's processes to end")
    assert not served.latest("photos").exists()
    assert 0 < embedded() < 1200
    generate(4, ["s1"])
    assert embedded() == 10


def test_prefect_yaml_runs_a_recipe_in_a_work_pool(served, tmp_path):
    def prefect(*arguments, cwd):
        variables = served.variables | {"CURATION_FOLDER": str(served.folder)}
        done = subprocess.run(
            [sys.executable, "-m", "prefect", "--no-prompt", *arguments],
            cwd=cwd,
            env=environment(tmp_path) | variables | SWITCHES,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    served.add("dcface", sources=["pool"], settings={"budget": 120})
    (tmp_path / "prefect.yaml").write_text((Path(__file__).parents[2] / "prefect.yaml").read_text())
    prefect("work-pool", "create", "face-curation", "--type", "process", cwd=tmp_path)
    prefect("deploy", "--all", cwd=tmp_path)
    run = served.submit("dcface", flow="curate-recipe", settings={"max_images": 4})
    prefect("worker", "start", "--pool", "face-curation", "--run-once", cwd=tmp_path)

    assert served.finish(run)["type"] == "COMPLETED"
    used = record(served.latest("dcface"))["settings"]
    assert (used["budget"], used["max_images"]) == (120, 4)


def test_the_manuals_call_of_the_flow_from_python(served, tmp_path):
    page = (Path(__file__).parents[2] / "docs/scheduling.md").read_text()
    code = page.split("```python")[1].split("```")[0] + "assert state.is_completed()"
    variables = environment(tmp_path) | served.variables
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=variables, check=True)
    assert record(tmp_path / "runs/demo/latest")["counts"]["manifest_rows"] == 300


def test_a_cron_schedule_fires_in_its_time_zone(served):
    query = {"deployments": {"name": {"any_": ["nightly"]}}, "sort": "EXPECTED_START_TIME_ASC"}
    run = until(lambda: served.ask("/flow_runs/filter", query), "the scheduler")[0]
    assert run["auto_scheduled"]
    assert datetime.fromisoformat(run["expected_start_time"]) == served.due
    assert served.finish(run["id"])["type"] == "COMPLETED"
    assert record(served.latest("nightly"))["counts"]["manifest_rows"] == 200
