"""What `curate doctor` says, and what happens without an extra."""

import sys

import pytest

import curation
from curation.drawn import inputs
from curation.errors import InputError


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
