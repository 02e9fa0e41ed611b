"""The one parallel map."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

Result = TypeVar("Result")


def bounded_map(
    executor: Executor,
    work: Callable[[Any], Result],
    items: Iterable[Any],
    ahead: Callable[[], int],
) -> Iterator[Result]:
    """Results in order, with only `ahead()` items in flight, so that memory stays bounded and
    Ctrl-C has little to wait for."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(work, item))
            while len(pending) > ahead():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
