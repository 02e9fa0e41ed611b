"""Time a command and find its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Thread

import psutil

SECONDS_BETWEEN_SAMPLES = 0.1

# A process inherits its parent's peak memory, so the command is started by this small one
# rather than by a benchmark that may hold gigabytes.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as report:
    report.write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


@dataclass(frozen=True)
class Measured:
    seconds: float
    """Wall clock, start-up included."""
    peak_bytes: int
    """The most resident memory of the command and its children together."""
    output: str = ""
    """What it wrote to standard output."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_bytes / 1e9:.2f} GB"


def run(command: list[str], env: dict[str, str] | None = None) -> Measured:
    """Run `command` to its end, with `env` added to the environment. Exits if it fails."""
    sampled, finished = [0], Event()

    def sample(launcher: psutil.Process) -> None:
        while not finished.wait(SECONDS_BETWEEN_SAMPLES):
            with suppress(psutil.Error):
                family = launcher.children(recursive=True)
                sampled.append(sum(member.memory_info().rss for member in family))

    with tempfile.NamedTemporaryFile("r") as report:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", LAUNCHER, report.name, *map(str, command)],
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        Thread(target=sample, args=[psutil.Process(process.pid)], daemon=True).start()
        output, errors = process.communicate()
        seconds = time.perf_counter() - started
        finished.set()
        if process.returncode:
            raise SystemExit(f"{command} failed with status {process.returncode}:\n{errors}")
        largest_process = int(report.read()) * (1 if sys.platform == "darwin" else 1024)
    return Measured(seconds, max(largest_process, *sampled), output)
