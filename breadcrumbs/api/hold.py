"""Holds what one call has open, and reads a page's other rows after the call has let go of it."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import BreadcrumbsError, BusyError, Rebuilt, ReplacedError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.util.results import Page, Source

if TYPE_CHECKING:
    from breadcrumbs.lineage.graph import Graph
    from breadcrumbs.questions.sides import Side
    from breadcrumbs.rows.recorded import Workspace
    from breadcrumbs.state.ledger.builds import Record

RESTARTS = 3
CHANGED = "The tables have changed since this was answered, so its other rows cannot be read. Ask again."
Given = ParamSpec("Given")
Found = TypeVar("Found")
Row = TypeVar("Row")


class Hold:
    """The read-only connection of one call, opened when it is first needed, and the pages that read from it."""

    def __init__(self, project: ParsedProject, stack: ExitStack) -> None:
        self.project, self.stack = project, stack
        self.pages: list[Page[Any]] = []
        self.basis: list[object] = []  # what the pages' rows depend on
        self._workspaces: dict[bool, Workspace] = {}

    @cached_property
    def graph(self) -> "Graph":
        """Today's lineage. Get it before the warehouse, since making it opens that too."""
        from breadcrumbs.lineage.current import current_graph

        return current_graph(self.project)

    @cached_property
    def graph_if_any(self) -> "Graph | None":
        """Today's lineage, or None if dbt cannot make it."""
        try:
            return self.graph
        except BusyError:
            raise
        except BreadcrumbsError:
            return None

    @property
    def warehouse(self) -> Warehouse:
        return self._warehouse

    @cached_property
    def _warehouse(self) -> Warehouse:
        _ = self.project.manifest  # parsed before the warehouse is held
        return self.stack.enter_context(connect(self.project, read_only=True))

    def workspace(self, show_pii: bool) -> "Workspace":
        """Gives what questions read. From here on, the call's errors pass its mask."""
        from breadcrumbs.explain import open_workspace

        if show_pii not in self._workspaces:
            self._workspaces[show_pii] = open_workspace(self.project, self.warehouse, mask_pii=not show_pii)
            self.stack.enter_context(self._workspaces[show_pii].mask.errors())
        return self._workspaces[show_pii]

    def side(self, schema: str | None, show_pii: bool) -> "Side":
        """Gives the current tables, or a close or a replay."""
        from breadcrumbs.questions.sides import schema_side

        return schema_side(self.workspace(show_pii), schema)

    def sides(self, names: Iterable[str], show_pii: bool) -> list["Side"]:
        """Finds each of `current`, a close, a replay, a run or another dbt target."""
        from breadcrumbs.questions.sides import CURRENT, find_side

        project = self.project
        targets = [(name, name if name in project.profile.targets else project.target) for name in names]
        holds = {one: Hold(ParsedProject(project.dir, one), self.stack) for _, one in targets} | {project.target: self}
        for _, target in targets:
            _ = holds[target].project.manifest  # each is parsed before any warehouse is held
        return [
            find_side(holds[target].workspace(show_pii), CURRENT if name == target else name, name)
            for name, target in targets
        ]

    def rests_on(self, side: "Side", records: Iterable["Record"]) -> None:
        """Notes the builds that the pages' rows come from."""
        from breadcrumbs.state.catalog.builds import builds_behind

        behind = (one for record in records for one in builds_behind(side.state.builds, record))
        self.basis += [(one.key, one.generation, one.finished, one.verified_for) for one in behind]

    def page(self, count: int | None, offset: int, rows: Iterable[Row], source: Source[Row]) -> Page[Row]:
        page = Page(count, offset, list(rows))
        page.source = source
        self.pages.append(page)
        self.basis.append((count, page.to_dict()))
        return page


class Holder(ParsedProject):
    """A project whose calls each open the warehouse, and close it before they return."""

    _hold: Hold | None = None

    @property
    def hold(self) -> Hold:
        assert self._hold is not None, "only inside `holding`"
        return self._hold

    def afresh(self) -> Self:
        """Gives the project as its files are now."""
        return self if self._hold else type(self)(self.dir, self._target)

    def within(self, hold: Hold) -> Self:
        """Gives this project, with its calls all reading through `hold`."""
        held = copy.copy(self)
        held._hold = hold
        return held

    @contextmanager
    def holding(self) -> Iterator[Self]:
        """Keeps the warehouse open after a call, so that its pages can be streamed."""
        with ExitStack() as stack:
            now = self.afresh()
            now._hold = now._hold or Hold(now, stack)
            yield now


Reader = TypeVar("Reader", bound=Holder)


def reads(method: Callable[Concatenate[Reader, Given], Found]) -> Callable[Concatenate[Reader, Given], Found]:
    """Gives a method its `hold`. It starts over if a run replaced what it was reading."""

    def once(project: Reader, /, *arguments: Given.args, **options: Given.kwargs) -> Found:
        with project.holding() as now:
            found = method(now, *arguments, **options)
        basis = (now.hold.basis, getattr(found, "gaps", None))

        def again(place: int, offset: int, limit: int | None) -> list[Any]:
            with project.holding() as later:
                try:
                    repeated = method(later, *arguments, **options)
                except UsageError as error:  # as when its row has gone
                    raise Rebuilt(CHANGED) from error
                if (later.hold.basis, getattr(repeated, "gaps", None)) != basis:
                    raise Rebuilt(CHANGED)
                return list(later.hold.pages[place].source(offset, limit))

        for place, page in enumerate(now.hold.pages):
            page.source = functools.partial(again, place)
        return found

    @functools.wraps(method)
    def call(project: Reader, /, *arguments: Given.args, **options: Given.kwargs) -> Found:
        if project._hold:
            return method(project, *arguments, **options)
        for _ in range(RESTARTS):
            with suppress(ReplacedError):
                return once(project, *arguments, **options)
        return once(project, *arguments, **options)

    return call
