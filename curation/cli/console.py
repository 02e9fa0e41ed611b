"""Results go to standard output, and progress to standard error."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from curation import progress


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def _bar(title: str, total: int, unit: str) -> Iterator[progress.Advance]:
    from tqdm import tqdm

    with tqdm(desc=title, total=total, unit=f" {unit}", delay=1, dynamic_ncols=True) as bar:
        yield bar.update


@contextmanager
def show_progress() -> Iterator[None]:
    """Bars on a terminal, and plain lines anywhere else."""
    handler = _Lines()
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    # A dependency may give the root logger a handler, which would print each line again.
    progress.log.propagate = False
    token = progress.display.set(_bar if sys.stderr.isatty() else progress.log_lines)
    try:
        yield
    finally:
        progress.display.reset(token)
        progress.log.propagate = True
        progress.log.removeHandler(handler)


def show(text: str, data: Any, as_json: bool) -> None:
    print(json.dumps(data, indent=2, default=str) if as_json else text)
