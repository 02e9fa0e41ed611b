"""The pipeline's logs and progress, shown in the UI."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast
from uuid import UUID

from httpx import HTTPError
from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact

from curation import progress
from curation.flows.markdown import verbatim

LONG_WORK = ("embed", "train")
"""Titles that get a bar. All slow work gets log lines."""
SECONDS_BETWEEN_UPDATES = 2


class _ToRun(logging.Handler):
    """Keeps its run's logger, because the pipeline's threads have no Prefect context."""

    def __init__(self) -> None:
        super().__init__()
        self.logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self.logger.log(record.levelno, record.getMessage())


@contextmanager
def shown_in_ui() -> Iterator[None]:
    """Report to the current flow run or task run, and to nothing else."""
    log = progress.log
    before = log.handlers, log.propagate, log.level
    log.handlers, log.propagate = [_ToRun()], False
    log.setLevel(logging.INFO)
    token = progress.display.set(_display)
    try:
        yield
    finally:
        progress.display.reset(token)
        log.handlers, log.propagate, level = before
        log.setLevel(level)


@contextmanager
def _display(title: str, total: int, unit: str) -> Iterator[progress.Advance]:
    with progress.log_lines(title, total, unit) as lines:
        if not total or not title.startswith(LONG_WORK):
            yield lines
            return
        done, last_update = 0, time.monotonic()

        def caption() -> str:
            return verbatim([title, f"{done:,} of {total:,} {unit}"])

        bar = cast(UUID, create_progress_artifact(0, description=caption()))

        def advance(count: int) -> None:
            nonlocal done, last_update
            lines(count)
            done += count
            if done >= total or time.monotonic() - last_update >= SECONDS_BETWEEN_UPDATES:
                # A bar that cannot be moved is no reason to stop hours of work.
                with suppress(HTTPError):
                    update_progress_artifact(bar, min(100 * done / total, 100), caption())
                last_update = time.monotonic()

        yield advance
