"""The wheel, away from the checkout that would hide what it lacks."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_and_runs_the_demo(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for name in ("curation", "flows"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = {path.relative_to(source).as_posix() for path in source.rglob("*.*")}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)

    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(installed)
        held = {name for name in wheel.namelist() if ".dist-info" not in name}
    assert held == {f"curation/{name.removeprefix('curation/')}" for name in files}
    demo = "import curation; assert 'installed' in curation.__file__; curation.demo()"
    variables = os.environ | {"PYTHONPATH": str(installed)}
    subprocess.run([sys.executable, "-c", demo], cwd=tmp_path, env=variables, check=True)
    assert (tmp_path / "demo-run/report.html").exists()
