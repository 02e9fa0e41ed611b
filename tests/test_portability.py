"""Only `curate serve` may need POSIX."""

import subprocess
import sys

WITHOUT_POSIX = """
import importlib, os, pkgutil, signal, sys

# Libraries choose their calls by platform, so those that we use are loaded first.
import concurrent.futures.thread, filelock, logging, numpy.random, onnxruntime, openvino
import platformdirs, polars, scipy.sparse, scipy.special, torch

for name in "register_at_fork fork setsid getuid geteuid sched_getaffinity pread pwrite".split():
    delattr(os, name)
for name in ("SIGKILL", "SIGHUP", "SIGALRM"):
    delattr(signal, name)
sys.modules.update(dict.fromkeys(("fcntl", "resource", "pwd", "grp", "termios")))

import curation.cli

for module in pkgutil.walk_packages(curation.__path__, "curation."):
    importlib.import_module(module.name)
for command in ("demo", "verify demo-run", "export demo-run --format folders --out faces", "cache"):
    assert curation.cli.main(command.split()) == 0
"""


def test_commands_run_without_the_calls_that_windows_lacks(tmp_path):
    subprocess.run([sys.executable, "-c", WITHOUT_POSIX], cwd=tmp_path, check=True)
