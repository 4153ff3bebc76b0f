"""Answers the page's requests. Each opens the warehouse read-only, and closes it before it is answered."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from breadcrumbs import explain
from breadcrumbs.audit.impact import impact
from breadcrumbs.errors import BreadcrumbsError, BusyError, EngineError, UsageError
from breadcrumbs.explorer import closes, deliveries, questions, tables, versions
from breadcrumbs.explorer.chosen_row import ChosenRow
from breadcrumbs.explorer.reading import reading
from breadcrumbs.explorer.table_routes import Asked, Download, TableApi, routes_of
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.explorer.working_copy import Opened
from breadcrumbs.lineage.blast import blast
from breadcrumbs.lineage.current import current_graph
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.masking import PredicateFailed
from breadcrumbs.questions.causes import Cause
from breadcrumbs.questions.why_changed import CellChange
from breadcrumbs.util.csvtext import as_rows
from breadcrumbs.util.jsontext import plain


class Api(TableApi[Visit]):
    """The answers to one request about a project. Each public method is a route."""

    def __init__(self, project: Opened, asked: Asked, folder: Path, held: ExitStack, *, show_pii: bool) -> None:
        super().__init__(asked, folder, held, show_pii=show_pii)
        self._project = project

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
        return closes.close(self._visit)

    def since(self) -> object:
        return closes.since(self._visit)

    def verify(self) -> object:
        return closes.verified(self._visit)

    def evidence(self) -> Download:
        found = closes.evidence(self._visit, self._folder / "evidence.zip", with_data=self._asked.with_data)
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


ROUTES = routes_of(Api)
