"""How long work reports itself. The CLI and the flow each choose how it is shown."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

log = logging.getLogger("curation")

Item = TypeVar("Item")
Advance = Callable[[int], object]
Display = Callable[[str, int, str], AbstractContextManager[Advance]]
SECONDS_BETWEEN_LINES = 10


@contextmanager
def log_lines(title: str, total: int, unit: str) -> Iterator[Advance]:
    """Plain lines with the rate and the time left, for logs. Short work stays silent."""
    started = last_line = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        now = time.monotonic()
        if done and now - last_line >= SECONDS_BETWEEN_LINES:
            last_line, rate = now, done / (now - started)
            left = timedelta(seconds=round(max(total - done, 0) / rate))
            log.info(f"{title}: {done:,} of {total:,} {unit}, {rate:,.1f}/s, {left} left")

    yield advance


display: ContextVar[Display] = ContextVar("display", default=log_lines)


def track(title: str, total: int, unit: str = "images") -> AbstractContextManager[Advance]:
    """Report work: `with track("embed", n) as advance: advance(len(batch))`."""
    return display.get()(title, total, unit)


def counted(
    batches: Iterable[Item], title: str, total: int, size: Callable[[Any], int] = len
) -> Iterator[Item]:
    """Report batches of images as they are consumed."""
    with track(title, total) as advance:
        for batch in batches:
            yield batch
            advance(size(batch))
