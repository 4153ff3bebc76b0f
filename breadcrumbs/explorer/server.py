"""Serves the explorer's pages and routes, on loopback and to its own pages only."""

import dataclasses
import json
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from breadcrumbs.api.served_errors import message
from breadcrumbs.declared.settings import validated
from breadcrumbs.errors import BreadcrumbsError, BusyError, Rebuilt, UsageError
from breadcrumbs.evidence.verify import OpenedEvidence
from breadcrumbs.explorer.evidence_routes import EVIDENCE_ROUTES, EvidenceApi, ServedEvidence
from breadcrumbs.explorer.layout import Cards, lay_out
from breadcrumbs.explorer.routes import ROUTES, Api
from breadcrumbs.explorer.table_routes import Asked, Download
from breadcrumbs.explorer.working_copy import WorkingCopy
from breadcrumbs.project import Project
from breadcrumbs.util.jsontext import plain

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
TYPED = "X-Typed"  # a header with more parameters: what people type may be personal, and stays out of addresses
NOTES = "X-Notes"
LARGEST_EXACT = 2**53  # JavaScript's
MakeApi = Callable[[Asked, Path, ExitStack], object]


def make_app(project: Project, *, show_pii: bool = False) -> Starlette:
    """Makes the explorer's web application for one project."""
    working_copy = WorkingCopy(project)

    def opened() -> tuple[Path, MakeApi]:
        found = working_copy.open()
        return found.work_dir, partial(Api, found, show_pii=show_pii)

    return _app(ROUTES, opened, show_pii=show_pii)


def make_evidence_app(name: str, opened: OpenedEvidence, *, show_pii: bool = False) -> Starlette:
    """Makes it for a zip of evidence, which must hold."""
    served = ServedEvidence(name, opened, opened.require_intact())
    return _app(EVIDENCE_ROUTES, lambda: (None, partial(EvidenceApi, served, show_pii=show_pii)), show_pii=show_pii)


def _app(routes: list[str], opened: Callable[[], tuple[Path | None, MakeApi]], *, show_pii: bool) -> Starlette:
    """`opened` gives, for each request, the folder for its downloads and what makes its answers."""

    def answer(request: Request) -> Response:
        if (name := request.path_params["name"]) not in routes:
            return JSONResponse({"error": "There is no such page."}, 404)
        given = {**request.query_params, **dict(parse_qsl(request.headers.get(TYPED, "")))}
        asked, (work_dir, make_api) = validated(Asked, given, "The request"), opened()
        folder = tempfile.TemporaryDirectory(prefix="explorer-", dir=work_dir)
        try:
            with ExitStack() as held:
                found = getattr(make_api(asked, Path(folder.name), held), name)()
        except BaseException:
            folder.cleanup()
            raise
        if isinstance(found, Download):
            notes = {NOTES: json.dumps({"name": found.name, **found.notes})}
            return FileResponse(found.path, 200, notes, filename=found.name, background=BackgroundTask(folder.cleanup))
        folder.cleanup()
        return JSONResponse(plain(_exact(found)))

    def refuse(_: Request, error: Exception) -> Response:
        assert isinstance(error, BreadcrumbsError)
        status = 503 if isinstance(error, BusyError) else 409 if isinstance(error, Rebuilt) else 400
        return JSONResponse({"error": message(error, is_masked=not show_pii)}, status)

    return Starlette(
        routes=[
            Route("/api/layout", _layout, methods=["POST"]),
            Route("/api/{name}", answer),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"], www_redirect=False),
            Middleware(BaseHTTPMiddleware, dispatch=_guard),
        ],
        exception_handlers={BreadcrumbsError: refuse},
    )


async def _layout(request: Request) -> Response:
    try:
        cards = Cards.model_validate_json(await request.body())
    except ValidationError:
        raise UsageError("The graph is too large to draw, or is not a graph.") from None
    return JSONResponse(await run_in_threadpool(lay_out, cards))


async def _guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    """Adds the security headers, and refuses calls of the routes that another site has the browser make."""
    is_foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if request.url.path.startswith("/api/") and is_foreign:
        return JSONResponse({"error": "Only the explorer's own pages may ask this."}, 403)
    response = await proceed(request)
    response.headers.update(HEADERS)
    return response


def _exact(value: Any) -> Any:
    """Numbers that JavaScript would round, as text."""
    if dataclasses.is_dataclass(value):
        return _exact(vars(value))
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_exact(item) for item in value]
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value) if isinstance(value, int) and abs(value) >= LARGEST_EXACT else value
