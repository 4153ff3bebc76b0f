"""Has the Python interface answer through a request's own connection, which gives way to a run."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from breadcrumbs.api.hold import Hold
from breadcrumbs.engines import Warehouse
from breadcrumbs.explorer.versions import versions
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.explorer.working_copy import Opened
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows.recorded import Workspace


class RequestHold(Hold):
    """A hold on a request's visit. It masks as the visit does, and its sides are the page's versions, by schema."""

    def __init__(self, project: Opened, stack: ExitStack, visit: Callable[[], Visit]) -> None:
        super().__init__(project, stack)
        self._visit = visit

    @property
    def warehouse(self) -> Warehouse:
        return self._visit().warehouse

    def workspace(self, show_pii: bool) -> Workspace:
        return self._visit().state.workspace

    def side(self, schema: str | None, show_pii: bool) -> Side:
        return self._visit().side(schema)

    def sides(self, names: Iterable[str], show_pii: bool) -> list[Side]:
        named = {version.schema: version.name for version in versions(self._visit())}
        return [self._visit().side(schema, named[schema]) for schema in names]
