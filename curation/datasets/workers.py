"""Who does the work: this machine's threads, or a dask.distributed cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from curation import extras
from curation.config.settings import EmbedSettings
from curation.errors import CurationError
from curation.models.devices import cores
from curation.parallel import bounded_map

Result = TypeVar("Result")
SECONDS_TO_CONNECT = 15
ONE_THREAD = dict.fromkeys(
    ("OPENCV_FOR_THREADS_NUM", "POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"
)
"""For processes that are one a core already."""


@dataclass(frozen=True)
class Workers:
    executor: Executor
    size: Callable[[], int]
    """How many tasks it can run at once. A cluster may grow."""
    remote: bool = False
    processes: bool = False
    """On this machine."""

    def ahead(self) -> int:
        """How many tasks `map` keeps in flight."""
        return 2 * self.size()

    def map(self, work: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
        return bounded_map(self.executor, work, items, self.ahead)

    def call(self, work: Callable[[], Result]) -> Result:
        """Run something where the models are."""
        return self.executor.submit(work).result() if self.remote else work()


@contextmanager
def open_workers(settings: EmbedSettings) -> Iterator[Workers]:
    if settings.scheduler:
        with _cluster(settings.scheduler) as workers:
            yield workers
        return
    size = settings.workers or cores()
    with ThreadPoolExecutor(size, "decode") as threads:
        yield Workers(threads, lambda: size)


@contextmanager
def in_processes(workers: Workers) -> Iterator[Workers]:
    """As many processes: a GPU takes more than threads can decode."""
    from loky import ProcessPoolExecutor

    # Idle workers leave by themselves, so that none outlives a killed run.
    processes = ProcessPoolExecutor(workers.size(), timeout=20, env=ONE_THREAD)
    try:
        yield Workers(processes, workers.size, processes=True)
    finally:
        processes.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    extras.require("cluster")
    from cachetools.func import ttl_cache
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CurationError(
            f"Cannot reach a dask scheduler at {address} ({error}). Start it, or drop --scheduler."
        ) from None
    size = ttl_cache(ttl=10)(lambda: max(1, sum(client.nthreads().values())))
    with client:
        try:
            yield Workers(client.get_executor(pure=False), size, remote=True)
        except KilledWorker as error:
            raise CurationError(f"The cluster's workers keep dying. {error}") from None
