"""Answers the requests for tables and explanations, which a project and a zip of evidence both serve."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from pathlib import Path
from typing import Annotated, Generic, TypeVar

import pydantic

from breadcrumbs.declared.settings import Strict
from breadcrumbs.errors import Rebuilt
from breadcrumbs.explain.explain_cell import explain_cell
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.explorer import tables
from breadcrumbs.explorer.chosen_row import cell_at
from breadcrumbs.explorer.visit import TableVisit
from breadcrumbs.rows import CELL_COLUMNS
from breadcrumbs.util.csvtext import as_rows, write_rows

SomeVisit = TypeVar("SomeVisit", bound=TableVisit)
BUDGET = 30  # queries for one graph request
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
    stamp: str = ""  # the ledger's, when the page was shown
    path: Annotated[str, pydantic.Field(max_length=2000)] = ""
    counted: bool = False  # the rows that were counted, not the cells
    other: str = ""  # the version to compare with
    key: pydantic.Json[list[str]] | None = None  # the columns by which a row is the same in both
    name: str = ""
    upstream: bool = False
    tag: str = ""
    file: str = ""
    line: Count = 0
    with_data: bool = False


@dataclasses.dataclass(frozen=True)
class Download:
    """A file that a request is answered with."""

    path: Path
    name: str
    notes: Mapping[str, object]  # what the page says beside it


class TableApi(ABC, Generic[SomeVisit]):
    """The answers to one request. Each public method is a route."""

    def __init__(self, asked: Asked, folder: Path, held: ExitStack, *, show_pii: bool) -> None:
        """`folder` is for a download, and lasts until that has been sent. `held` closes what the route opens."""
        self._asked, self._folder, self._held, self._show_pii = asked, folder, held, show_pii

    @abstractmethod
    def _visiting(self) -> AbstractContextManager[SomeVisit]: ...

    @cached_property
    def _visit(self) -> SomeVisit:
        """Opens the warehouse. A route that needs the lineage graph must get it first, as that opens it too."""
        return self._held.enter_context(self._visiting())

    def table(self) -> object:
        return tables.sheet(self._visit, self._asked.table).about

    def generation(self) -> object:
        return self._visit.generation(self._visit.find(self._asked.table))

    def rows(self) -> object:
        return self._rows().page()

    def rows_csv(self) -> Download:
        self._require_generation()
        rows = self._rows()
        name = f"{rows.record.name}{'-stale' if self._visit.stale(rows.record) else ''}"
        return self._csv(name, [column.name for column in rows.record.columns], rows.stream())

    def _rows(self) -> tables.FilteredRows:
        asked = self._asked
        choice = tables.PageChoice(asked.sort, asked.descending, asked.filters, asked.offset)
        return tables.FilteredRows(self._visit.warehouse, tables.sheet(self._visit, asked.table), choice)

    def _csv(
        self, name: str, names: Sequence[str], rows: Iterable[Sequence[object]], *, whole: bool = True
    ) -> Download:
        """Writes rows as a download. Its name says if it is incomplete, since it leaves the page that says so."""
        path = self._folder / "rows.csv"
        with path.open("wb") as out:
            write_rows(out, names, rows)
        parts = (name, self._asked.version, "" if whole else "INCOMPLETE")
        return Download(path, f"{'-'.join(filter(None, parts))}.csv", {})

    def _require_generation(self) -> None:
        record = self._visit.find(self._asked.table)
        if self._asked.generation not in ("", self._visit.generation(record)):
            raise Rebuilt(f"{record.name}, or what it is made from, has changed since it was read.")

    def _explained(self, *, is_first: bool = False) -> Explanation:
        asked, visit = self._asked, self._visit
        chosen = {"copy": asked.duplicate, "schema": visit.version or None, "as_built": True}
        cell = cell_at(visit, visit.find(asked.table), asked.row, asked.column, **chosen)
        self._require_generation()
        opened = self._held.enter_context(explain_cell(visit.state.workspace, cell))
        # A source without a contract may change with no entry in the ledger.
        if opened.build and opened.build["stale"] and not is_first:
            raise Rebuilt(f"{asked.table} has become stale: {opened.build['stale']}.")
        return opened

    def explanation(self) -> object:
        return self._explained(is_first=True).answer(BUDGET)

    def inputs(self) -> object:
        return self._explained().expand(self._asked.path, self._asked.offset, BUDGET)

    def cells(self) -> object:
        return self._explained().cells("rows" if self._asked.counted else "value", self._asked.offset)

    def cells_csv(self) -> Download:
        explanation = self._explained()
        name, whole = f"{self._asked.table}.{self._asked.column}-sources", explanation.cells()["complete"]
        return self._csv(name, CELL_COLUMNS, as_rows(CELL_COLUMNS, explanation.all_cells()), whole=whole)


def routes_of(api: type[TableApi]) -> list[str]:
    return [name for name in dir(api) if not name.startswith("_")]
