"""Keeps a busy database from showing in the UI.

SQLite refuses a transaction that read before another one wrote, and Prefect answers 503. Its
Python client then asks again, but its pages do not.
"""

import asyncio
from http import HTTPStatus

from starlette.types import ASGIApp, Message, Receive, Scope, Send

SECONDS_BEFORE_RETRIES = (0, *[0.05] * 10, *[0.5] * 10)


class RetryWhenBusy:
    """ASGI middleware that repeats a request while its answer is 503."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.turn = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        received: list[Message] = []

        async def answered(last: bool = False) -> bool:
            replay, busy = list(received), False

            async def receive_again() -> Message:
                if replay:
                    return replay.pop(0)
                received.append(message := await receive())
                return message

            async def send_unless_busy(message: Message) -> None:
                nonlocal busy
                if message["type"] == "http.response.start":
                    busy = message["status"] == HTTPStatus.SERVICE_UNAVAILABLE and not last
                if not busy:
                    await send(message)

            try:
                await self.app(dict(scope), receive_again, send_unless_busy)
            except Exception:
                # Starlette raises a fault again once it has answered it.
                if not busy:
                    raise
            return not busy

        if await answered():
            return
        for delay in SECONDS_BEFORE_RETRIES:
            await asyncio.sleep(delay)
            # One at a time, or the repeats would refuse each other.
            async with self.turn:
                if await answered():
                    return
        await answered(last=True)
