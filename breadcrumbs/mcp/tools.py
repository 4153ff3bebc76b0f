"""Defines the tools that an assistant may call. Each docstring is what the assistant reads of its tool."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from breadcrumbs.errors import UsageError
from breadcrumbs.mcp.where import plain_where
from breadcrumbs.project import Project
from breadcrumbs.questions.sides import CURRENT, Side
from breadcrumbs.util.results import Result, Rows

Json = dict[str, Any]
Offset = Annotated[int, Field(ge=0, le=10**12, description="Entries to skip, in each list that has a count.")]
Limit = Annotated[int, Field(ge=1, le=100, description="Entries to give, of each list that has a count.")]
Where = Annotated[str, Field(description="A SQL predicate on the model's unmasked columns, such as month = '2025-09'.")]
Schema = Annotated[str | None, Field(description="A close or a replay. Default: the current tables.")]
SideName = Annotated[str, Field(description="A close, a replay's schema, a run id, or `current`.")]
GRAPH_BUDGET = 12  # queries; the graph would otherwise crowd out the rest


class Tools:
    """The read-only questions about one project. Each public method is a tool."""

    def __init__(self, project: Project, *, show_pii: bool) -> None:
        self._project, self._show_pii = project, show_pii

    def models(self, name: str | None = None, schema: Schema = None, offset: Offset = 0, limit: Limit = 50) -> Json:
        """List the models and sources. With `name`, give that one's columns and types, and which are masked."""
        with self._project.holding() as held:
            side = held.hold.side(schema, self._show_pii)
            mask, described = side.state.workspace.mask, {one.name: one.entry for one in held.manifest.nodes.values()}
            if name is None:
                listed = [
                    {"name": one.name, "kind": one.kind, "rows": one.row_count}
                    | {"description": mask.text(described.get(one.name, {}).get("description") or "")}
                    for one in side.records()
                ]
                return {"models": _page(listed, offset, limit)}
            mask.require([record := side.find(name)])
            hidden = mask.columns(record)
            columns = [{"name": c.name, "type": c.type, "masked": c.name.lower() in hidden} for c in record.columns]
            return {"name": record.name, "rows": record.row_count, "columns": _page(columns, offset, limit)}

    def status(self, offset: Offset = 0, limit: Limit = 20) -> Json:
        """Say which data is in force, and list held deliveries, stale and drifted models, and failing tests."""
        return _paged(self._project.status(), offset, limit)

    def closes(self, offset: Offset = 0, limit: Limit = 20) -> Json:
        """List the sealed periods: which are approved, which are restated, and which would now read differently."""
        return {"closes": _page(self._project.closes().to_dict(), offset, limit)}

    def verify_close(self, name: str, offset: Offset = 0, limit: Limit = 20) -> Json:
        """Check that a close is still as it was sealed and signed."""
        found = _paged(self._project.close(name, verify=True, show_pii=self._show_pii), offset, limit)
        for entry in found["entries"]["page"]:
            entry["tables"] = _page([{key: one[key] for key in ("name", "rows")} for one in entry["tables"]], 0, limit)
            entry["tests"] = _page([one for one in entry["tests"] if one["status"] != "pass"], 0, limit)
            entry["tests_not_passed"] = entry.pop("tests")
        return found

    def explain(
        self,
        model: str,
        column: str,
        where: Where | None = None,
        schema: Schema = None,
        offset: Offset = 0,
        limit: Limit = 10,
    ) -> Json:
        """Show how one cell was calculated, and the source cells, files and lines that made it.

        `where` must match exactly one row.
        """
        with self._project.holding() as held:
            where = where and self._where(where, model, [held.hold.side(schema, self._show_pii)])
            options: Json = {"schema": schema, "offset": offset, "limit": limit, "budget": GRAPH_BUDGET}
            return held.explain(model, column, where, **options, show_pii=self._show_pii).to_dict()

    def why_changed(
        self,
        model: str,
        column: str,
        since: SideName,
        where: Where | None = None,
        until: SideName = CURRENT,
        offset: Offset = 0,
        limit: Limit = 10,
    ) -> Json:
        """Say why one cell moved: the source rows and the code behind it, with a bridge of amounts that adds up.

        `where` must match one row. `closes` lists what `since` may be.
        """
        with self._project.holding() as held:
            sides = held.hold.sides(self._own(held, since, until), self._show_pii)
            options: Json = {"since": since, "until": until, "offset": offset, "limit": limit}
            where = where and self._where(where, model, sides)
            return held.why_changed(model, column, where, **options, show_pii=self._show_pii).to_dict()

    def why_missing(
        self, model: str, where: Where, schema: Schema = None, offset: Offset = 0, limit: Limit = 20
    ) -> Json:
        """Say where a row that a model lacks was lost: in a delivery, at a filter or in a join."""
        with self._project.holding() as held:
            where = self._where(where, model, [held.hold.side(schema, self._show_pii)])
            return _paged(held.why_missing(model, where, schema=schema, show_pii=self._show_pii), offset, limit)

    def follow(self, dataset: str, where: Where, schema: Schema = None, offset: Offset = 0, limit: Limit = 5) -> Json:
        """List the rows of every model that rest on some source rows, and the reports and people who use them."""
        with self._project.holding() as held:
            _ = held.hold.graph_if_any  # before the warehouse is held
            where = self._where(where, dataset, [held.hold.side(schema, self._show_pii)])
            options: Json = {"schema": schema, "offset": offset, "limit": limit}
            return held.follow(dataset, where, **options, show_pii=self._show_pii).to_dict()

    def compare(self, a: SideName, b: SideName = CURRENT, offset: Offset = 0, limit: Limit = 20) -> Json:
        """Say which models differ between two sides, and how each column's total moved."""
        sides = self._own(self._project.afresh(), a, b)
        return _paged(self._project.compare(sides[0], sides[1], show_pii=self._show_pii), offset, limit)

    def blast(self, name: str, upstream: bool = False, offset: Offset = 0, limit: Limit = 50) -> Json:
        """List all that a column, table, metric or report reaches, and whom to notify. Or, upstream, its sources."""
        return _paged(self._project.blast(name, upstream=upstream, show_pii=self._show_pii), offset, limit)

    def impact(self, tag: str, offset: Offset = 0, limit: Limit = 50) -> Json:
        """Count the rows of each model that a delivery or capture changed. `status` gives the tags in force."""
        return _paged(self._project.impact(tag, show_pii=self._show_pii), offset, limit)

    def reconcile(self, offset: Offset = 0, limit: Limit = 20) -> Json:
        """Account for every delivered record, from its file to each model."""
        return _paged(self._project.reconcile(), offset, limit)

    def coverage(self, offset: Offset = 0, limit: Limit = 50) -> Json:
        """List each model as traced exactly or as opaque, with the reason."""
        return _paged(self._project.coverage(), offset, limit)

    def _where(self, where: str, model: str, sides: Sequence[Side]) -> str:
        """Admits only columns that every side has: on a side without one, its name might stand for the whole row."""
        masked, known = set[str](), []
        for side in sides:
            mask, record = side.state.workspace.mask, side.find(model)
            mask.require([record], side.state.builds)
            masked |= mask.columns(record, side.state.builds)
            known.append({column.name for column in record.columns})
        return plain_where(where, sorted(set.intersection(*known)), masked, sides[0].state.warehouse.dialect)

    @staticmethod
    def _own(project: Project, *sides: str) -> Sequence[str]:
        if other := next((name for name in sides if name != project.target and name in project.profile.targets), None):
            raise UsageError(
                f"This server answers about the target '{project.target}' alone, and not '{other}'."
                " Start another with that --target."
            )
        return sides


def _paged(found: Result, offset: int, limit: int) -> Json:
    """Gives a page of each list of rows. Gaps are always whole."""
    listed = [name for name, value in vars(found).items() if isinstance(value, Rows) and name != "gaps"]
    return {name: _page(value, offset, limit) if name in listed else value for name, value in found.to_dict().items()}


def _page(rows: Sequence[Any], offset: int, limit: int) -> Json:
    return {"count": len(rows), "offset": offset, "page": rows[offset : offset + limit]}
