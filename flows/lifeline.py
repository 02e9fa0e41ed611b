"""Ties a child process to `curate serve`."""

import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.process import BaseProcess

SECONDS_TO_END = 10


def end_with_parent() -> None:
    """End this process and its children when the parent ends, even by `kill -9`."""
    if parent := multiprocessing.parent_process():
        # Out of the terminal's group, Ctrl-C reaches only the parent, which stops things in order.
        with suppress(PermissionError):
            os.setsid()
        threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: BaseProcess) -> None:
    parent.join()
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(SECONDS_TO_END)
    os.killpg(os.getpid(), signal.SIGKILL)
