"""Answers the page's requests. Each opens the warehouse read-only, and closes it before it is answered."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import pydantic

from breadcrumbs import explain
from breadcrumbs.audit.impact import impact
from breadcrumbs.declared.settings import Strict
from breadcrumbs.errors import BreadcrumbsError, BusyError, EngineError, UsageError
from breadcrumbs.explain.explain_cell import explain_cell
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.explorer import deliveries, questions, tables, versions
from breadcrumbs.explorer.chosen_row import ChosenRow, cell_at
from breadcrumbs.explorer.reading import reading
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.explorer.working_copy import Opened
from breadcrumbs.lineage.blast import blast
from breadcrumbs.lineage.current import current_graph
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.masking import PredicateFailed
from breadcrumbs.questions.causes import Cause
from breadcrumbs.questions.why_changed import CellChange
from breadcrumbs.rows import CELL_COLUMNS
from breadcrumbs.util.csvtext import as_rows, write_rows
from breadcrumbs.util.jsontext import plain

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


class Api:
    """The answers to one request. Each public method is a route."""

    def __init__(self, project: Opened, asked: Asked, folder: Path, held: ExitStack, *, show_pii: bool) -> None:
        """`folder` is for a download, and lasts until that has been sent. `held` closes what the route opens."""
        self._project, self._asked, self._folder, self._held, self._show_pii = project, asked, folder, held, show_pii

    @cached_property
    def _visit(self) -> Visit:
        """Opens the warehouse. A route that needs the lineage graph must get it first, as that opens it too."""
        return self._held.enter_context(self._visiting())

    @contextmanager
    def _visiting(self) -> Iterator[Visit]:
        with reading(self._project) as warehouse:
            visit = Visit(self._project, warehouse, self._asked.version, show_pii=self._show_pii)
            # DuckDB lets no run in while it is read. Other engines do, and an answer may then be of two builds.
            before = None if warehouse.can.runs_in_process else visit.stamp
            try:
                yield visit
            except (EngineError, PredicateFailed):
                with visit.mask.errors():  # only now, since opening the mask takes time
                    raise
            if before and before != visit.read_stamp():
                raise BusyError("A run is writing to the warehouse.")

    def stamp(self) -> object:
        return self._visit.stamp

    def overview(self) -> object:
        return versions.overview(self._visit)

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
            raise explain.Rebuilt(f"{record.name}, or what it is made from, has changed since it was read.")

    def _explained(self, *, is_first: bool = False) -> Explanation:
        asked, visit = self._asked, self._visit
        chosen = {"copy": asked.duplicate, "schema": asked.version or None, "as_built": True}
        cell = cell_at(visit, visit.find(asked.table), asked.row, asked.column, **chosen)
        self._require_generation()
        opened = self._held.enter_context(explain_cell(visit.state.workspace, cell))
        # A source without a contract may change with no entry in the ledger.
        if opened.build and opened.build["stale"] and not is_first:
            raise explain.Rebuilt(f"{asked.table} has become stale: {opened.build['stale']}.")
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

    def _chosen(self) -> ChosenRow:
        return ChosenRow.of_token(self._visit, self._visit.find(self._asked.table), self._asked.row)

    def _change(self) -> tuple[CellChange, dict[str, Any]]:
        return questions.change(self._visit, self._chosen(), self._asked.column, self._asked.other, self._asked.key)

    def changed(self) -> object:
        return questions.change_page(*self._change(), self._asked.offset) | {"stamp": self._visit.stamp}

    def causes_csv(self) -> Download:
        if self._asked.stamp not in ("", self._visit.stamp):
            raise explain.Rebuilt("The tables have changed since this page was shown. Refresh it, then export.")
        found, names = self._change()[0], [field.name for field in dataclasses.fields(Cause)]
        name = f"{found.model}.{found.column}-causes"
        return self._csv(name, names, as_rows(names, found.causes), whole=found.complete)

    def missing(self) -> object:
        return questions.missing(self._visit, tables.sheet(self._visit, self._asked.table), self._asked.filters)

    def follow(self) -> object:
        asked, graph = self._asked, self._graph_if_any()
        if asked.tag:
            row, answer = questions.quarantined(self._visit, asked.tag, asked.file, asked.line)
        else:
            row, answer = self._chosen(), {}
        return answer | {"trail": row and questions.trail(self._visit, row, graph, asked.name, asked.offset)}

    def _graph_if_any(self) -> Graph | None:
        """Gives the lineage graph, or None if dbt cannot make it, as while the working copy is broken."""
        try:
            return current_graph(self._project)
        except BusyError:
            raise
        except BreadcrumbsError:
            return None

    def close(self) -> object:
        return versions.close(self._visit)

    def evidence(self) -> Download:
        found = versions.evidence(self._visit, self._folder / "evidence.zip", with_data=self._asked.with_data)
        notes = {"sha256": found.sha256, "seal": found.seal, "gaps": found.gaps}
        return Download(Path(found.file), f"{self._asked.version}.zip", notes)

    def names(self) -> object:
        return self._of_lineage([one.id for one in current_graph(self._project).vertices.values() if one.type != "job"])

    def blast(self) -> object:
        graph = current_graph(self._project)
        try:
            return self._of_lineage(blast(graph, [self._asked.name], upstream=self._asked.upstream))
        except UsageError as error:  # it offers the nearest names
            raise UsageError(self._of_lineage(str(error))) from None

    def _of_lineage(self, found: object) -> Any:
        return self._visit.mask.without_names(plain(found))

    def deliveries(self) -> object:
        return deliveries.listed(self._visit)

    def quarantine(self) -> object:
        return deliveries.quarantine(self._visit, self._asked.tag, self._asked.offset)

    def impact(self) -> object:
        graph = current_graph(self._project)
        return self._of_lineage(impact(self._project, self._visit.warehouse, graph, self._asked.tag))


ROUTES = [name for name in vars(Api) if not name.startswith("_")]
