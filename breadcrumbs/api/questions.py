"""Defines the methods that ask about cells and rows."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from breadcrumbs.api.arguments import require_counts, require_page
from breadcrumbs.api.hold import Holder, reads
from breadcrumbs.engines import connect
from breadcrumbs.errors import UsageError
from breadcrumbs.util.results import Page, Rows

if TYPE_CHECKING:
    from breadcrumbs.api.answers import Explained, Followed, WhyChanged, WhyMissing

NO_LINEAGE = "dbt cannot compile the project, so its users are not known"


class Questions(Holder):
    """The questions about cells and rows."""

    @reads
    def explain(
        self,
        model: str,
        column: str,
        where: str | None = None,
        *,
        schema: str | None = None,
        offset: int = 0,
        limit: int = 5,
        budget: int = 40,
        show_pii: bool = False,
    ) -> "Explained":
        """Shows how one cell was calculated, and the source cells that made it."""
        from breadcrumbs.api.answers import Explained
        from breadcrumbs.explain import Cell
        from breadcrumbs.explain.explain_cell import explain_cell
        from breadcrumbs.rows import CELL_COLUMNS, Gap

        require_page(offset, limit)
        require_counts(budget=budget)
        hold, side = self.hold, self.hold.side(schema, show_pii)
        opened = hold.stack.enter_context(explain_cell(side.state.workspace, Cell(model, column, where, schema=schema)))
        answer = opened.answer(budget, offset, limit)
        hold.rests_on(side, [side.find(model)])

        def cells(role: str, start: int, most: int | None) -> Iterable[dict[str, Any]]:
            return opened.cells(role, start, most)["page"] if most else opened.all_cells(role)

        for name, role in (("source_cells", "value"), ("source_rows", "rows")):
            answer[name] = hold.page(answer[name]["count"], offset, answer[name]["page"], partial(cells, role))
            answer[name].columns = CELL_COLUMNS
        return Explained(**answer | {"gaps": Rows(Gap(**gap) for gap in answer["gaps"])})

    @reads
    def why_changed(
        self,
        model: str,
        column: str,
        where: str | None = None,
        *,
        since: str,
        until: str = "current",
        offset: int = 0,
        limit: int = 10,
        show_pii: bool = False,
    ) -> "WhyChanged":
        """Says why one cell differs from an earlier side: which source rows, which code, and by how much."""
        from breadcrumbs.api.answers import WhyChanged
        from breadcrumbs.questions.why_changed import why_changed

        require_page(offset, limit)
        hold, sides = self.hold, self.hold.sides((since, until), show_pii)
        found = why_changed(sides[0], sides[1], model, column, where)
        for side in sides:
            hold.rests_on(side, [side.find(found.model)])
        causes = found.causes

        def listed(start: int, most: int | None) -> Iterable[Any]:
            return causes.page(start, most) if most else causes

        def items(start: int, most: int | None) -> Iterable[Any]:
            return causes.items(start, most or causes.count)

        pages: dict[str, Any] = {
            "causes": hold.page(causes.count, offset, listed(offset, limit), listed),
            "items": hold.page(causes.item_count, offset, items(offset, limit), items),
        }
        return WhyChanged(**vars(found) | pages, complete=found.complete, code_changed=found.code_changed)

    @reads
    def why_missing(self, model: str, where: str, *, schema: str | None = None, show_pii: bool = False) -> "WhyMissing":
        """Says where a row that a model lacks was lost: in a delivery, at a filter or in a join."""
        from breadcrumbs.api.answers import WhyMissing
        from breadcrumbs.questions.why_missing import why_missing

        found = why_missing(self.hold.side(schema, show_pii), model, where)
        return WhyMissing(**vars(found), found=found.found, complete=found.complete)

    @reads
    def follow(
        self,
        dataset: str,
        where: str,
        *,
        schema: str | None = None,
        offset: int = 0,
        limit: int = 5,
        show_pii: bool = False,
    ) -> "Followed":
        """Lists the rows of every model that rest on some source rows, and the reports and people who use them."""
        from breadcrumbs.api.answers import Followed, FollowedModel
        from breadcrumbs.questions.follow import ReachedRows, Use, follow, use_of
        from breadcrumbs.rows import WHOLE, Gap

        require_page(offset, limit)
        hold, graph = self.hold, self.hold.graph_if_any
        trail = follow(side := hold.side(schema, show_pii), dataset, where)
        hold.rests_on(side, [one.record for one in (trail.chosen, *trail.models)])
        name, use = trail.chosen.record.name, use_of(trail, graph) if graph else Use([], [], [])
        gaps = Rows([*trail.gaps, *([] if graph else [Gap(name, WHOLE, NO_LINEAGE)])])

        def rows(one: ReachedRows) -> Page[dict[str, Any]]:
            page = hold.page(one.count, offset, one.page(offset, limit), lambda at, n: one.page(at, n) if n else one)
            page.columns, page.gaps, page.keeps_nested = [column.name for column in one.record.columns], gaps, True
            return page

        models = Rows(FollowedModel(one.record.name, rows(one), one.columns) for one in trail.models)
        told = side.state.workspace.mask.without_names(Rows(use.consumers))
        reached = (models, trail.passed_by, use.reports, use.other_reports, told)
        return Followed(name, trail.chosen.count, rows(trail.chosen), not gaps, *reached, gaps, trail.stale)

    @reads
    def sql(self, query: str) -> Rows[dict[str, Any]]:
        """Runs a read-only query in the warehouse's own dialect. Its rows are not masked."""
        stream = self.stream(query)
        names = list(next(stream))
        rows = Rows((dict(zip(names, row, strict=True)) for row in stream), names)
        rows.keeps_nested = True
        return rows

    def stream(self, query: str) -> Iterator[Any]:
        """Yields a query's column names, and then its rows, while the project is held."""
        warehouse = self.hold.stack.enter_context(connect(self, read_only=True))  # needs no manifest
        if not warehouse.only_reads(query):
            raise UsageError("`sql` runs one query that only reads. Change tables through dbt or a delivery.")
        return warehouse.stream(query)
