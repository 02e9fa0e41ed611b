"""The review sites that are open on our own server."""

import asyncio
import gc
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp

from curation.runs.run import Run

SECONDS_UNTIL_IDLE = 1800


class ReviewSites:
    """A site holds its run's tables in memory and keeps the run in use, so an idle one closes."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[ASGIApp, asyncio.TimerHandle]] = {}
        self._turn = asyncio.Lock()

    async def get(self, name: str, opened: Callable[[], Run]) -> ASGIApp:
        async with self._turn:
            if name in self._open:
                site, timer = self._open[name]
                timer.cancel()
            else:
                site = await run_in_threadpool(_site, opened)
            timer = asyncio.get_running_loop().call_later(SECONDS_UNTIL_IDLE, self._close, name)
            self._open[name] = site, timer
            return site

    def _close(self, name: str) -> None:
        del self._open[name]
        gc.collect()


def _site(opened: Callable[[], Run]) -> ASGIApp:
    from curation.review.site import make_site  # Slow, and the server must go on answering.

    return make_site(opened())
