"""The site as an ASGI app. Its links are relative, so it can be mounted under any path.

It asks for no password: whoever mounts it must.
"""

from collections.abc import Callable
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from curation.decisions.decision import NOT_APPLIED
from curation.errors import CurationError, InputError
from curation.report.cards import Case
from curation.report.templates import environment
from curation.review import pages
from curation.review.choices import choices, decision_from, needs_note
from curation.review.ledger import StaleError
from curation.review.session import Review
from curation.review.snapshot import Snapshot, handle_of
from curation.runs.privacy import is_guarded
from curation.runs.reasons import STATUSES
from curation.runs.record import Json
from curation.runs.run import Run
from curation.runs.summary import funnel

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'self'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # Faces stay out of the browser's cache, and Back never shows an outdated decision.
    "Cache-Control": "no-store",
}
_PAGES: dict[str, tuple[str, pages.Page]] = {
    "": ("overview", pages.overview),
    "identities": ("listing", pages.listing("identities")),
    "images": ("listing", pages.listing("images")),
    "identity": ("identity", pages.identity),
    "queue": ("queue", pages.queue),
    "decisions": ("decisions", pages.decisions),
    "changes": ("changes", pages.changes),
}
_FILES = {
    "shared.css": ("curation.report", "text/css"),
    "site.css": ("curation.review", "text/css"),
    "site.js": ("curation.review", "text/javascript"),
}


def make_site(
    run: Run, decisions: Path | None = None, *, show_reference: bool = False
) -> Starlette:
    review = Review(run, decisions, show_reference=show_reference)
    ledger, templates = review.ledger, environment("curation.review", "curation.report")

    def render(name: str, request: Request, snapshot: Snapshot, values: Json) -> str:
        query = dict(request.query_params)

        def link(**changed: Any) -> str:
            return f"?{urlencode({k: v for k, v in (query | changed).items() if v})}"

        return templates.get_template(f"templates/{name}.html").render(
            {"pending": 0, "here": request.url.path.rpartition("/")[2]} | values,
            run=snapshot.run.record,
            location=snapshot.run.location,
            guarded=is_guarded(snapshot.run),
            funnel=funnel(snapshot.run.record),
            statuses=STATUSES,
            review=review,
            query=query,
            link=link,
            choices=choices,
            needs_note=needs_note,
            handle_of=handle_of,
            state=lambda case: _state(review, snapshot, case),
        )

    def page(name: str, values_of: pages.Page) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            snapshot, shown, status = review.snapshot, name, 200
            try:
                values = {"pending": ledger.pending(), "missing": snapshot.people.library.missing}
                values |= values_of(review, snapshot, request.query_params)
            except TimeoutError:
                shown, values, status = "message", {"problem": None}, 202
            except CurationError as error:
                shown, values, status = "message", {"problem": str(error)}, 400
            return HTMLResponse(render(shown, request, snapshot, values), status, HEADERS)

        return respond

    def decide(form: Json) -> Json:
        snapshot = review.snapshot
        case = snapshot.find(int(form["id"]))
        decision = decision_from(snapshot, case, form)
        try:
            answer = {"undo": ledger.decide(case, form["seen"], decision)}
        except StaleError as error:
            answer = {"problem": str(error)}
        except InputError as error:
            # The message quotes rows.
            unnamed = "The decisions file cannot be written, or has a row that contradicts this."
            answer = {"problem": unnamed if case["suspect"] else str(error)}
        return answer | _state(review, snapshot, case) | {"pending": ledger.pending()}

    def undo(form: Json) -> Json:
        case = ledger.undo(form["undo"])
        return _state(review, review.snapshot, case) | {"pending": ledger.pending()}

    def apply(form: Json) -> Json:
        if form.get("start"):
            review.apply()
        return asdict(review.applying) if review.applying else {"done": True}

    routes = [Route(f"/{path}", page(*each)) for path, each in _PAGES.items()]
    routes += [Route(f"/{name}", _file(name)) for name in _FILES]
    routes += [Route(f"/{f.__name__}", _action(f), methods=["POST"]) for f in (decide, undo, apply)]
    site = Starlette(routes=routes)
    site.state.review = review
    return site


def _state(review: Review, snapshot: Snapshot, case: Case) -> Json:
    """What the file says of a case now."""
    rows, words = review.ledger.about(case), []
    for row in rows:
        words.append(str(row.action))
        if row.target:
            named = snapshot.identities.filter(source=case["source"], identity=row.target)
            words[-1] += f" into {'another' if named['suspect'].all() else row.target}"
        if row.note and not case["suspect"]:
            words[-1] += f" (“{row.note}”)"
        if cause := NOT_APPLIED.get(review.ledger.outcome(row) or ""):
            words[-1] += f". Not applied: {cause}"
    return {
        "id": str(case["id"]),
        "action": rows[-1].action if rows else "",
        "words": ", ".join(words),
        "seen": review.ledger.version(case),
    }


def _action(work: Callable[[Json], Json]) -> Callable[[Request], Any]:
    async def respond(request: Request) -> Response:
        # Behind a password that the browser remembers, another site's page could post here too.
        own = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        if not (own and request.headers.get("content-type") == "application/json"):
            return JSONResponse({"problem": "Only the site's own pages may do that."}, 403, HEADERS)
        try:
            answer, status = await run_in_threadpool(work, await request.json()), 200
        except InputError as error:
            answer, status = {"problem": str(error)}, 400
        except (KeyError, ValueError, TypeError, AttributeError, OverflowError):
            answer, status = {"problem": "The request is not one that the site makes."}, 400
        return JSONResponse(answer, status, HEADERS)

    return respond


def _file(name: str) -> Callable[[Request], Response]:
    package, kind = _FILES[name]
    return lambda _: Response(files(package).joinpath(name).read_bytes(), 200, HEADERS, kind)
