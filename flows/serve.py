"""`curate serve`: a server if there is none, and a catalog's recipes on it."""

import asyncio
import os
from contextlib import nullcontext
from pathlib import Path

import httpx

from curation.config.catalog import Catalog
from curation.errors import CurationError, InputError
from curation.flows import login, server
from curation.progress import log

DEFAULT_PORT = 4200


def serve(catalog: str | Path | None = None, port: int | None = None) -> None:
    """Serve every recipe until Ctrl-C or SIGTERM. Call it before anything imports Prefect."""
    recipes = Catalog.load(catalog)
    theirs = os.environ.get("PREFECT_API_URL")
    if theirs and port:
        raise InputError(
            "--port is for the local server, but PREFECT_API_URL names another. Drop one of them."
        )
    port = port or DEFAULT_PORT
    home = None if theirs else server.configure(recipes.path, port)
    how_to_log_in = login.require(home) if home else None

    from curation.flows.deployments import Service
    from curation.flows.plans import plan

    plans = plan(recipes)

    def ready() -> None:
        where = "on the server at PREFECT_API_URL" if theirs else f"at http://{server.HOST}:{port}"
        if how_to_log_in:
            log.info(how_to_log_in)
        log.info(f"Serving {', '.join(plans)} {where}. Ctrl-C stops.")

    if home:
        log.info(f"Starting a Prefect server, with its data in {home}.")
    else:
        _require_server()
    with server.running(home, port) if home else nullcontext() as own:
        try:
            asyncio.run(Service(recipes.path, own).run(plans, ready))
        except httpx.HTTPError as error:
            raise CurationError(f"Lost the Prefect server: {error!r}") from None


def _require_server() -> None:
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.raise_for_api_version_mismatch()
    except (RuntimeError, ValueError, httpx.HTTPError, httpx.InvalidURL) as error:
        raise InputError(
            f"PREFECT_API_URL does not lead to a Prefect server that can be used ({error}). Start "
            "it, fix the address (it ends in /api), put its password in PREFECT_API_AUTH_STRING, "
            "or unset the address to get a local server."
        ) from None
