"""Decides whether to skip, patch or rebuild a model, from what has changed since it was last verified."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.analysis.changes import Change, ChangedRows
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.catalog.code import OVERWRITTEN, CodeChange
from breadcrumbs.state.ledger.builds import Record

Action = Literal["rebuilt", "patched", "skipped"]
NOT_YET_SEEN = "not yet seen"  # in a plan, the generation of a source that an on-run-start hook may write to


@dataclass(frozen=True)
class Decision:
    """Whether one model is skipped, patched or rebuilt, and why."""

    action: Action
    reason: str
    columns: frozenset[str] | None = None  # as in Change: no other column of the model can differ
    key: tuple[str, ...] = ()  # of a table that is patched
    part: tuple[str, ...] = ()  # the columns of the key by which its affected rows are found
    parts_sql: str = ""  # their values, in the engine's dialect
    new_code: bool = False  # its SQL or its columns may be others


SourceChange = Callable[[Record, str], Change | None]  # of a source with history, since one of its generations


class Decider:
    """Makes the decision for each model, from the changes in its inputs."""

    def __init__(self, manifest: Manifest, builds: Builds, source_change: SourceChange, warehouse: Warehouse) -> None:
        self.manifest = manifest
        self.builds = builds
        self.source_change = source_change
        self.warehouse = warehouse
        self.deltas: dict[str, ChangedRows] = {}  # by the generation that they led to; known only within one process
        self._through_views: dict[tuple[object, ...], Change | None] = {}

    def decide(self, node: Node, old: Record, edit: CodeChange | None, *, compiled: bool = False) -> Decision:
        """Chooses for one model. `compiled`: this run has compiled it against the warehouse, as `edit` reflects."""
        if not old.finished:
            failed = old.action == "failed"
            return Decision("rebuilt", f"its last build {'failed' if failed else 'was interrupted'}", new_code=True)
        if edit:
            return Decision("rebuilt", edit.reason, new_code=True)
        # An incremental model's SQL differs from run to run, so compiling it shows nothing.
        same_sql = compiled and not old.keeps_history
        # Its Jinja may also have written its hooks.
        if old.jinja_volatile and (not same_sql or old.code.get("hooks")):
            return Decision("rebuilt", f"it is volatile: {old.jinja_volatile}", new_code=True)
        if old.volatile and not (old.is_view and not old.code.get("hooks")):
            return Decision("rebuilt", f"it is volatile: {old.volatile}")
        changes = self.input_changes(old, old.basis)
        if not changes:
            return Decision("skipped", "no row of its inputs changed")
        causes = "; ".join(dict.fromkeys(change.cause for change in changes.values()))
        if not same_sql and any(read.name in changes for read in self.builds.inputs(old.but(inputs=old.jinja_reads))):
            return Decision("rebuilt", f"{causes}; its Jinja reads that", new_code=True)
        if obstacle := more_than_its_steps(node, old):
            return Decision("rebuilt", f"{causes}; {obstacle}")
        columns = self._affected_columns(old, changes)
        if columns is not None and not columns:
            return Decision("skipped", f"{causes}, which it does not read")
        return Decision("rebuilt", causes, columns) if old.is_view else self._patch(node, old, changes, columns, causes)

    def input_changes(self, record: Record, basis: Mapping[str, str]) -> dict[str, Change]:
        """Finds how each input has changed since the `basis`, by its name."""
        found = {read.name: self._since(read, basis) for read in self.builds.inputs(record)}
        return {name: change for name, change in found.items() if change}

    def affected_part(self, record: Record, key: Sequence[str] = ()) -> Decision:
        """Finds which rows of a query that is not stored, such as a test's, may differ since its `basis`.

        They are found by some columns of the key, or by any.
        """
        from breadcrumbs.sql.analysis.propagate_changes import affected_keys

        changes = self.input_changes(record, record.basis)
        if not changes or self._affected_columns(record, changes) == set():
            return Decision("skipped", "nothing that it reads has changed")
        query = self.builds.query(record)
        if found := affected_keys(query, self._that_matter(record, changes), key or query.columns):
            return Decision("patched", "only some rows have changed", None, found[0], *found)
        return Decision("rebuilt", "any row may have changed")

    def _since(self, read: Record, basis: Mapping[str, str]) -> Change | None:
        seen = basis.get(read.key)
        if OVERWRITTEN in read.code:
            return Change(f"{read.code[OVERWRITTEN]} writes to {read.name}")
        if seen == read.generation:
            return self._through(read, basis) if read.is_view else None
        if read.generation == NOT_YET_SEEN:
            return Change(f"an on-run-start hook may write to {read.name}")
        if seen and (read.contract or read.version or (read.history and read.kind == "source")):
            return self.source_change(read, seen)
        if seen and seen == read.previous:
            columns = None if read.changed_columns is None else frozenset(read.changed_columns)
            return Change(self._describe(read, columns), columns, lambda: self.deltas.get(read.generation))
        return Change(f"{read.name} changed")

    def _through(self, view: Record, basis: Mapping[str, str]) -> Change | None:
        """Finds how a view has changed, from how its inputs have."""
        upstream = self.builds.upstream(view)
        memo = (view.key, view.generation, *((read.generation, basis.get(read.key)) for read in upstream))
        if memo not in self._through_views:
            self._through_views[memo] = self._view_change(view, basis)
        return self._through_views[memo]

    def _view_change(self, view: Record, basis: Mapping[str, str]) -> Change | None:
        if view.volatile:
            return Change(f"{view.name} is volatile: {view.volatile}")
        changes = self.input_changes(view, basis)
        columns = self._affected_columns(view, changes) if changes else frozenset()
        if columns is not None and not columns:
            return None
        from breadcrumbs.sql.analysis.propagate_changes import affected_rows

        def rows() -> ChangedRows | None:
            return affected_rows(self.builds.query(view), self._that_matter(view, changes))

        return Change(self._describe(view, columns), columns, rows)

    def _describe(self, read: Record, columns: frozenset[str] | None) -> str:
        """Words a change as a reason. It names no column that may be named after a personal value."""
        behind = builds_behind(self.builds, read) if columns and self.manifest.near_pii else ()
        is_hidden = any(self.builds.why_unmaskable(one) for one in behind)
        return describe(read.name, None if is_hidden else columns)

    def _that_matter(self, record: Record, changes: Mapping[str, Change]) -> dict[str, Change]:
        return {
            read.name: self._as_read(record, read, changes[read.name])
            for read in self.builds.inputs(record)
            if read.name in changes and self._affected_columns(record, {read.name: changes[read.name]}) != set()
        }

    def _as_read(self, record: Record, read: Record, change: Change) -> Change:
        """Narrows a change to the rows that differ in a column which the model reads."""
        edges = self.builds.edges(record)
        every = edges.rows.union(edges.others, *edges.columns.values())
        used = {edge.column.lower() for edge in every if edge.table == read.name}
        reads_all = not edges.complete or (change.columns and change.columns <= used.union(map(str.lower, read.hidden)))

        def rows() -> ChangedRows | None:
            found = change.rows()
            return found and (found if reads_all else found.differing_in(used)).native(self.warehouse.translate)

        return replace(change, rows=rows)

    def _affected_columns(self, record: Record, changes: Mapping[str, Change]) -> frozenset[str] | None:
        return affected_columns(self.builds, record, changes)

    def _patch(
        self, node: Node, old: Record, changes: Mapping[str, Change], columns: frozenset[str] | None, causes: str
    ) -> Decision:
        from breadcrumbs.runs.compare.row_keys import row_key
        from breadcrumbs.sql.analysis.propagate_changes import affected_keys

        query = self.builds.query(old)
        key = row_key(self.manifest, node, old, query)
        if query.opaque:
            obstacle = f"its SQL cannot be followed: {query.opaque}"
        elif not key:
            obstacle = "it has no known key"
        elif why := self.warehouse.patching.why_not_patched(old.relation):
            obstacle = why
        elif not self.warehouse.settings.reads_sql_as_dbt() or node.config.get("databricks_compute"):
            obstacle = "dbt's sessions have another time zone or other settings than ours"
        elif found := affected_keys(query, self._that_matter(old, changes), key):
            return Decision("patched", causes, columns, key, *found)
        else:
            obstacle = "the change cannot be narrowed to some of its keys"
        return Decision("rebuilt", f"{causes}; {obstacle}", columns)


def affected_columns(builds: Builds, record: Record, changes: Mapping[str, Change]) -> frozenset[str] | None:
    """Names the columns of a model that changes in its inputs can reach. Gives None where rows may come or go."""
    edges = builds.edges(record)
    if not edges.complete or any(changes[name].columns is None for name in edges.tables.intersection(changes)):
        return None
    changed = {(name, column) for name, change in changes.items() for column in change.columns or ()}
    if any((edge.table, edge.column.lower()) in changed for edge in edges.rows | edges.others):
        return None
    return frozenset(
        column.lower()
        for column, inputs in edges.columns.items()
        if any((edge.table, edge.column.lower()) in changed for edge in inputs)
    )


def describe(name: str, columns: frozenset[str] | None) -> str:
    return f"{name} changed in {', '.join(sorted(columns))}" if columns else f"rows of {name} changed"


def more_than_its_steps(node: Node, old: Record) -> str | None:
    """Says why the steps of a model's SQL are not all that it makes of its inputs."""
    if old.sql is None:
        return "it is Python"
    if old.keeps_history:
        return f"it runs its own materialization ({old.materialized})"
    if "materialization" in old.code:
        return "it has a custom materialization"
    if any(node.config.get(setting) for setting in ("pre-hook", "post-hook", "sql_header")):
        return "it has hooks"
    return "it keeps roll-up keys" if node.options.get("rollup") else None
