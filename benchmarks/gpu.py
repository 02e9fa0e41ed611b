"""Run every test marked `cuda`, then time embedding on the GPU: `python -m benchmarks.gpu`.

It needs neither Prefect, OpenVINO nor ../shared.
"""

import subprocess
import sys
from pathlib import Path

from curation.errors import InputError
from curation.models.devices import resolve_device

ROOT = Path(__file__).parents[1]


def pytest_command() -> list[str]:
    """Names the files, since collecting the others would import what they test."""
    files = [
        str(path) for path in ROOT.glob("tests/**/test_*.py") if "mark.cuda" in path.read_text()
    ]
    return [sys.executable, "-m", "pytest", "-n0", "-m", "cuda", *sorted(files)]


def main() -> None:
    try:
        resolve_device("cuda")
    except InputError as error:  # Otherwise every test would be skipped, which looks like a pass.
        raise SystemExit(str(error)) from None
    timing = [sys.executable, "-m", "benchmarks.embedding", "--device", "cuda", *sys.argv[1:]]
    statuses = [subprocess.call(command, cwd=ROOT) for command in (pytest_command(), timing)]
    raise SystemExit(any(statuses))


if __name__ == "__main__":
    main()
