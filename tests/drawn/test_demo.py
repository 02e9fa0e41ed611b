import json
import shutil
import subprocess
import sys

import curation


def test_the_demo_finds_what_was_planted_and_can_be_verified_anywhere(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli("demo", "--out", "first")
    assert (status, "for demonstration" in out) == (0, True)

    # The recipe needs no catalog.
    status, out, _ = cli("run", "demo", "--out", "first", "--json")
    for tally in json.loads(out)["planted"].values():
        assert tally["found"] == tally["planted"] > 0
        assert tally["false_alarms"] <= 2
    moved = shutil.move(tmp_path / "first", tmp_path / "moved")
    assert curation.verify(moved, cache=tmp_path / "empty store").ok


def test_help_loads_nothing_heavy():
    code = "import sys, curation.cli as c; c.main(['--help']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded.isdisjoint({"numpy", "polars", "pyarrow", "torch", "prefect", "cv2"})


def test_a_folder_of_the_users_in_the_cache_is_left_alone(cli, tmp_path):
    (mine := tmp_path / "drawn/inputs/mine.txt").parent.mkdir(parents=True)
    mine.touch()
    status, _, message = cli("demo", "--cache", tmp_path, "--out", tmp_path / "run")
    assert (status, "Choose another --cache" in message, mine.exists()) == (2, True, True)
