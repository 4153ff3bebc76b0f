"""Answers the page's requests. Each opens the warehouse read-only, and closes it before it is answered."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from breadcrumbs.api.answers import WhyChanged
from breadcrumbs.errors import BusyError, EngineError, Rebuilt
from breadcrumbs.explorer import closes, deliveries, questions, tables, versions
from breadcrumbs.explorer.chosen_row import ChosenRow
from breadcrumbs.explorer.hold import RequestHold
from breadcrumbs.explorer.reading import reading
from breadcrumbs.explorer.table_routes import Asked, Download, TableApi, routes_of
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.explorer.working_copy import Opened
from breadcrumbs.masking import PredicateFailed
from breadcrumbs.util.csvtext import as_rows


class Api(TableApi[Visit]):
    """The answers to one request about a project. Each public method is a route."""

    def __init__(self, project: Opened, asked: Asked, folder: Path, held: ExitStack, *, show_pii: bool) -> None:
        super().__init__(asked, folder, held, show_pii=show_pii)
        self._project = project
        self._answers = project.within(RequestHold(project, held, lambda: self._visit))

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

    def _change(self) -> tuple[WhyChanged, dict[str, Any]]:
        return questions.change(self._answers, self._visit, self._chosen(), self._asked)

    def changed(self) -> object:
        return questions.change_page(*self._change()) | {"stamp": self._visit.stamp}

    def causes_csv(self) -> Download:
        if self._asked.stamp not in ("", self._visit.stamp):
            raise Rebuilt("The tables have changed since this page was shown. Refresh it, then export.")
        found = self._change()[0]
        name, names = f"{found.model}.{found.column}-causes", found.causes.columns
        return self._csv(name, names, as_rows(names, found.causes.source(0, None)), whole=found.complete)

    def missing(self) -> object:
        return questions.missing(
            self._answers, self._visit, tables.sheet(self._visit, self._asked.table), self._asked.filters
        )

    def follow(self) -> object:
        asked, _ = self._asked, self._answers.hold.graph_if_any  # before the warehouse is held
        if asked.tag:
            row, answer = questions.quarantined(self._answers, self._visit, asked.tag, asked.file, asked.line)
        else:
            row, answer = self._chosen(), {}
        return answer | {"trail": row and questions.trail(self._answers, row, asked.name, asked.offset)}

    def close(self) -> object:
        return closes.close(self._visit)

    def since(self) -> object:
        return closes.since(self._visit)

    def verify(self) -> object:
        return closes.verified(self._answers, self._asked.version)

    def evidence(self) -> Download:
        found = closes.evidence(
            self._answers, self._visit, self._folder / "evidence.zip", with_data=self._asked.with_data
        )
        notes = {"sha256": found.sha256, "seal": found.seal, "gaps": found.gaps}
        return Download(Path(found.file), f"{self._asked.version}.zip", notes)

    def names(self) -> object:
        names = [one.id for one in self._answers.hold.graph.vertices.values() if one.type != "job"]
        return self._visit.mask.without_names(names)

    def blast(self) -> object:
        return self._answers.blast(self._asked.name, upstream=self._asked.upstream, show_pii=self._show_pii).to_dict()

    def deliveries(self) -> object:
        return deliveries.listed(self._visit)

    def quarantine(self) -> object:
        return deliveries.quarantine(self._visit, self._asked.tag, self._asked.offset)

    def impact(self) -> object:
        return self._answers.impact(self._asked.tag, show_pii=self._show_pii).to_dict()


ROUTES = routes_of(Api)
