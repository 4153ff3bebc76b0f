"""Serves the explorer's routes. Each request opens the warehouse read-only, and closes it before it is answered."""

from collections.abc import Awaitable, Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import pydantic
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from xstatic.pkg import dagre

from breadcrumbs import explain
from breadcrumbs.audit.impact import impact
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.errors import BreadcrumbsError, BusyError, EngineError
from breadcrumbs.explorer import deliveries, tables
from breadcrumbs.explorer.reading import reading
from breadcrumbs.jsontext import plain
from breadcrumbs.lineage.blast import blast
from breadcrumbs.lineage.current import current_graph
from breadcrumbs.project import Project
from breadcrumbs.settings import Strict, validated

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
BUDGET = 30  # queries for one graph request
LARGEST_EXACT = 2**53  # JavaScript's
Count = Annotated[int, pydantic.Field(ge=0, le=10**12)]


class Asked(Strict):
    """A request's parameters."""

    table: str = ""
    version: str = ""  # the schema of a replay or close
    sort: str = ""
    descending: bool = False
    filters: pydantic.Json[dict[str, str]] = {}
    offset: Count = 0
    column: str = ""
    row: str = ""
    duplicate: Annotated[int, pydantic.Field(ge=0, le=tables.PAGE)] = 0
    generation: str = ""
    path: Annotated[str, pydantic.Field(max_length=2000)] = ""
    name: str = ""
    upstream: bool = False
    tag: str = ""


class Api:
    def __init__(self, project: Project, asked: Asked, show_pii: bool) -> None:
        self.project = Project(project.dir, project.target)  # read afresh, since the server outlives edits
        self.asked = asked
        self.show_pii = show_pii

    def overview(self) -> object:
        with reading(self.project) as warehouse:
            return {**tables.overview(self.project, warehouse), "masked": not self.show_pii}

    def rows(self) -> object:
        asked = self.asked
        shown = tables.Choice(asked.sort, asked.descending, asked.filters, asked.offset)
        with reading(self.project) as warehouse:
            return tables.page(self.project, warehouse, asked.table, asked.version, shown, show_pii=self.show_pii)

    def generation(self) -> object:
        with reading(self.project) as warehouse:
            builds = Builds.read(warehouse)
            record = tables.find(self.project, warehouse, builds, self.asked.table, self.asked.version)
        return explain.generation(builds, record)

    def explanation(self) -> object:
        return self._of_cell(lambda explanation: explanation.answer(BUDGET))

    def inputs(self) -> object:
        return self._of_cell(lambda explanation: explanation.expand(self.asked.path, self.asked.offset, BUDGET))

    def cells(self) -> object:
        return self._of_cell(lambda explanation: explanation.cells("value", self.asked.offset))

    def _of_cell(self, ask: Callable[[Any], object]) -> object:
        asked = self.asked
        cell = explain.Cell(
            asked.table, asked.column, None, asked.row, asked.duplicate, asked.generation, asked.version or None
        )
        with (
            reading(self.project) as warehouse,
            explain.open_explanation(self.project, warehouse, cell, mask_pii=not self.show_pii) as explanation,
        ):
            return ask(explanation)

    def names(self) -> object:
        return [vertex.id for vertex in current_graph(self.project).vertices.values() if vertex.type != "job"]

    def blast(self) -> object:
        return blast(current_graph(self.project), [self.asked.name], upstream=self.asked.upstream)

    def deliveries(self) -> object:
        with reading(self.project) as warehouse:
            return deliveries.listed(self.project, warehouse, show_pii=self.show_pii)

    def quarantine(self) -> object:
        with reading(self.project) as warehouse:
            return deliveries.quarantine(
                self.project, warehouse, self.asked.tag, self.asked.offset, show_pii=self.show_pii
            )

    def impact(self) -> object:
        graph = current_graph(self.project)
        with reading(self.project) as warehouse:
            return impact(self.project, warehouse, graph, self.asked.tag)


ROUTES = [name for name in vars(Api) if not name.startswith("_")]


def make_app(project: Project, *, show_pii: bool = False) -> Starlette:
    def answer(request: Request) -> Response:
        try:
            if request.path_params["name"] not in ROUTES:
                return JSONResponse({"error": "There is no such page."}, 404)
            api = Api(project, validated(Asked, dict(request.query_params), "The request"), show_pii)
            return JSONResponse(plain(_exact(getattr(api, request.path_params["name"])())))
        except BreadcrumbsError as error:
            status = 503 if isinstance(error, BusyError) else 409 if isinstance(error, explain.Rebuilt) else 400
            # An engine's message may quote a value.
            hidden = isinstance(error, EngineError) and not show_pii
            return JSONResponse({"error": "The warehouse refused the query." if hidden else str(error)}, status)

    return Starlette(
        routes=[
            Route("/api/{name}", answer),
            Mount("/dagre", StaticFiles(directory=dagre.BASE_DIR)),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"], www_redirect=False),
            Middleware(BaseHTTPMiddleware, dispatch=_guard),
        ],
    )


async def _guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    """Another site may link to the page, but may not have the browser call its routes."""
    if request.url.path.startswith("/api/") and request.headers.get("sec-fetch-site", "none") not in (
        "none",
        "same-origin",
    ):
        return JSONResponse({"error": "Only the explorer's own pages may ask this."}, 403)
    response = await proceed(request)
    response.headers.update(HEADERS)
    return response


def _exact(value: Any) -> Any:
    """Numbers that JavaScript would round, as text."""
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_exact(item) for item in value]
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value) if isinstance(value, int) and abs(value) >= LARGEST_EXACT else value
