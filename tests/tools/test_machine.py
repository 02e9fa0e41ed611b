"""What `curate doctor` says, and what happens on a machine that lacks something."""

import os
import subprocess
import sys

import pytest

import curation
from curation.drawn import inputs
from curation.errors import InputError
from tests.planted import People


def test_the_doctor_loads_given_files_and_tries_the_store(yunet, tmp_path):
    def examine(**settings):
        return {each["what"]: each for each in curation.doctor(**settings)}

    sound = examine(model=inputs.MODEL, detector=yunet, cache=tmp_path / "new" / "store")
    assert all(sound[what]["usable"] for what in ("cpu", "--model", "--detector", "store"))

    (wrong := tmp_path / "wrong.onnx").write_text("<html>Sign in</html>")
    broken = examine(model=wrong, detector=wrong, cache=wrong)
    for what in ("--model", "--detector", "store"):
        assert not broken[what]["usable"]
        assert "wrong.onnx" in broken[what]["detail"]


@pytest.mark.parametrize(
    ("extra", "module", "source", "settings"),
    [
        ("cluster", "distributed", "pool", {"scheduler": "127.0.0.1:1"}),
        ("hdbscan", "hdbscan", "pool", {"cleaner": "hdbscan"}),
        ("s3", "s3fs", "s3://bucket/pool", {}),
    ],
)
def test_a_missing_extra_is_named(extra, module, source, settings, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"needs the extra '{extra}'"):
        curation.clean(source, tmp_path / "run", **settings)


def test_a_terminal_that_cannot_show_a_name_still_gets_the_answer(curate):
    people = People(0)
    run = curate({"josé": people.near(people.person(), 0.85, 5)})
    command = [sys.executable, "-m", "curation", "explain", run.path, "josé"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"jos\xe9" in printed
