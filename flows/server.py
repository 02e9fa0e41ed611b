"""A private Prefect server on loopback.

Prefect reads its settings as it is imported, so this module imports it only in the child.
"""

import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import httpx
from filelock import FileLock, Timeout
from platformdirs import user_data_path

from curation.errors import CurationError, InputError
from curation.files.atomic import private_folder
from curation.files.hashing import fingerprint
from curation.flows import links, login
from curation.flows.busy import RetryWhenBusy

HOST = "127.0.0.1"
SECONDS_TO_END = 10
# Some of Prefect's pages load logos from GitHub and elsewhere.
_OWN_ORIGIN_ONLY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


def configure(catalog: Path, port: int) -> Path:
    """Point this process and its children at a catalog's own server. Returns its data folder."""
    home = user_data_path("face-curation") / "prefect" / fingerprint(catalog.resolve())
    private_folder(home)
    # These name the user's own Prefect set-up, which is not ours to write to.
    for name in ("PREFECT_PROFILE", "PREFECT_PROFILES_PATH", "PREFECT_API_KEY"):
        os.environ.pop(name, None)
    database = f"sqlite+aiosqlite:///{home / 'prefect.db'}"
    direct = f"{HOST},{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}".rstrip(",")
    os.environ.update(
        PREFECT_HOME=str(home),
        PREFECT_API_URL=f"http://{HOST}:{port}/api",
        PREFECT_SERVER_DATABASE_CONNECTION_URL=database,
        PREFECT_API_DATABASE_CONNECTION_URL=database,
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "ui"),
        # Relative, so that the UI works on any port, also at the far end of a tunnel.
        PREFECT_SERVER_UI_API_URL="/api",
        # By default, any site open in the user's browser could start runs.
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=f"http://{HOST}:{port}",
        no_proxy=direct,
    )
    os.environ[links.CATALOG] = str(catalog)
    return home


@contextmanager
def running(home: Path, port: int) -> Iterator[BaseProcess]:
    """Start the server that `configure` described, and wait until it answers."""
    with _only_user_of(home), _listen(port) as listener:
        server = multiprocessing.get_context("spawn").Process(target=_serve, args=(listener,))
        server.start()
        listener.close()
        try:
            while not _answers(port):
                if not server.is_alive():
                    raise CurationError(
                        "The Prefect server did not start; its messages are above. If its "
                        f"database is damaged, move {home} away. The runs' folders are not in it."
                    )
                time.sleep(0.2)
            yield server
        finally:
            server.terminate()
            server.join(SECONDS_TO_END)
            server.kill()
            server.join()


@contextmanager
def _only_user_of(home: Path) -> Iterator[None]:
    try:
        held = FileLock(home / "serve.lock").acquire(blocking=False)
    except Timeout:
        raise InputError("Another `curate serve` is serving this catalog. Stop it first.") from None
    with held:
        yield


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0).lower()}. Choose "
            "another with --port, or set PREFECT_API_URL to use a Prefect server that is running."
        ) from None


def _answers(port: int) -> bool:
    try:
        return httpx.get(f"http://{HOST}:{port}/api/health", timeout=1).is_success
    except httpx.TransportError:
        return False


def _end_with(parent: BaseProcess) -> None:
    """For `kill -9`. Prefect does the same in the process of each run."""
    parent.join()
    time.sleep(2)  # The runs record their end first.
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SECONDS_TO_END)
    os._exit(1)


def _serve(listener: socket.socket) -> None:
    # Out of the terminal's reach, it outlasts Ctrl-C until the runs have been cancelled.
    os.setsid()
    parent = multiprocessing.parent_process()
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()

    import uvicorn
    from prefect.server.api import collections
    from prefect.server.api.server import create_app
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.routing import Mount

    from curation.flows.pages import run_pages

    # With no address to ask, the server uses the lists that it ships instead of GitHub's.
    collections.KNOWN_VIEWS.update(dict.fromkeys(collections.KNOWN_VIEWS, ""))
    app = create_app(final=True)
    pages = run_pages(Path(os.environ[links.CATALOG]), os.environ[login.VARIABLES[0]])
    app.routes.insert(0, Mount(links.PREFIX, pages))  # Prefect's UI takes every path after it.
    # Or a site could reach the server through a name of its own that resolves to loopback.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])

    @app.middleware("http")
    async def keep_pages_local(request: Any, respond: Callable[[Any], Awaitable[Any]]) -> Any:
        response = await respond(request)
        response.headers.setdefault("Content-Security-Policy", _OWN_ORIGIN_ONLY)
        return response

    config = uvicorn.Config(RetryWhenBusy(app), log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])
