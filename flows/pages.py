"""A run's pages on our own server, behind its password.

A link cannot carry the password, which Prefect's UI keeps in the browser's storage, and a cookie
would go to every other user's port on this machine too. So a link leads to a door: a page that
sends the password, and gets an address with a ticket in it. A ticket opens one page of one run,
until the server stops.
"""

import hmac
import secrets
from base64 import b64encode
from functools import partial
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import Receive, Scope, Send

from curation.config.catalog import Catalog
from curation.errors import CurationError, InputError
from curation.flows.links import PAGES, PREFIX
from curation.flows.reviews import ReviewSites
from curation.runs.history import RUN_NAME, past_runs
from curation.runs.run import Run
from curation.runs.schema import REPORT

_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_DOOR = "default-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'"
# Whoever can write the runs' folder must not get to read the password from the browser.
_REPORT = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def run_pages(catalog: Path, password: str) -> Starlette:
    key, authorization = secrets.token_bytes(32), b"Basic " + b64encode(password.encode())
    sites = ReviewSites()

    def door_of(request: Request, page: str) -> str:
        recipe, run = request.path_params["recipe"], request.path_params["run"]
        if page not in PAGES or not RUN_NAME.fullmatch(run):
            raise HTTPException(404)
        return f"{PREFIX}/{quote(recipe)}/{run}/{page}"

    def ticket_for(door: str) -> str:
        return hmac.new(key, door.encode(), "sha256").hexdigest()[:32]

    def require_ticket(request: Request, page: str) -> None:
        door = door_of(request, page)
        if not hmac.compare_digest(
            request.path_params["ticket"].encode(), ticket_for(door).encode()
        ):
            raise HTTPException(303, headers={"Location": door})

    def opened(request: Request) -> Run:
        recipes, recipe = Catalog.load(catalog), request.path_params["recipe"]
        recipes.job(recipe)
        root, name = recipes.runs(recipe), request.path_params["run"]
        try:
            return Run.open(root / name)
        except InputError:
            if any(run.removed and run.location.name == name for run in past_runs(root)):
                raise InputError(f"The recipe's `keep` has removed the run {name}.") from None
            raise

    def door(request: Request) -> Response:
        address = door_of(request, request.path_params["page"])
        if request.method != "POST":
            page = files("curation.flows").joinpath("door.html").read_bytes()
            return HTMLResponse(page, headers=_PRIVATE | {"Content-Security-Policy": _DOOR})
        given = request.headers.get("authorization", "").encode()
        if not hmac.compare_digest(given, authorization):
            raise HTTPException(401)
        return PlainTextResponse(f"{address}/{ticket_for(address)}/", headers=_PRIVATE)

    def report(request: Request) -> Response:
        require_ticket(request, "report")
        run = opened(request)
        if not (file := run.path / REPORT).is_file() or file.is_symlink():
            raise InputError(f"{run.location} has no {REPORT} that this machine can show.")
        return HTMLResponse(
            file.read_bytes(), headers=_PRIVATE | {"Content-Security-Policy": _REPORT}
        )

    async def review(scope: Scope, receive: Receive, send: Send) -> None:
        require_ticket(request := Request(scope), "review")
        site = await sites.get(door_of(request, "review"), partial(opened, request))
        await site(scope, receive, send)

    def explain(request: Request, error: Exception) -> Response:
        return PlainTextResponse(str(error), 404, _PRIVATE | {"X-Content-Type-Options": "nosniff"})

    routes = [
        Route("/{recipe}/{run}/{page}", door, methods=["GET", "POST"]),
        Route("/{recipe}/{run}/report/{ticket}/", report),
        Mount("/{recipe}/{run}/review/{ticket}", review),
    ]
    return Starlette(routes=routes, exception_handlers={CurationError: explain})
