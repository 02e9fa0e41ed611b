"""Serve the site on loopback, at an address that only its user knows."""

import os
import secrets
import socket
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Mount

from curation.errors import InputError

HOST = "127.0.0.1"


def serve(site: Starlette, port: int, announce: Callable[[str], None]) -> None:
    """Until it is interrupted. Port 0 takes a free one."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else "it is no port"
        raise InputError(
            f"Cannot listen on port {port}: {cause.lower()}. Choose another with --port."
        ) from None
    # In the path, since a cookie would also go to every other user's port on this machine.
    secret = secrets.token_urlsafe(18)
    refusal = PlainTextResponse("Open the whole address that `curate review` printed.", 403)
    app = Starlette(
        routes=[Mount(f"/{secret}", site)],
        # Or a site could reach it through a name of its own that resolves to loopback.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])],
        exception_handlers={404: lambda request, error: refusal},
    )
    with listener:
        announce(f"http://{HOST}:{listener.getsockname()[1]}/{secret}/")
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])
