"""Explains a cell with what the ledger says was built: the SQL that ran, and the snapshots it read."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

from breadcrumbs.errors import BreadcrumbsError, Rebuilt
from breadcrumbs.explain.cell import Cell, find_row
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.rows import Fetcher, Gap, Origin
from breadcrumbs.rows.recorded import (
    Integrity,
    RecordedOrigins,
    State,
    Unrecoverable,
    Workspace,
    native_rows,
    path_gaps,
    run_of,
)
from breadcrumbs.sql.steps import Table
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.history.store import listed
from breadcrumbs.state.ledger.builds import UNFINISHED, Record
from breadcrumbs.state.ledger.closes import sealed_in

RUN = "breadcrumbs_run"


def _generation(builds: Builds, record: Record) -> str:
    """Changes whenever the relation's rows may have. A view's rows change with its inputs'."""
    inputs = sorted(builds.basis(record).items()) if record.is_view else []
    return hashlib.sha256(repr((record.generation, record.finished, inputs)).encode()).hexdigest()[:16]


def explain_cell(workspace: Workspace, cell: Cell) -> Explanation:
    """Opens the explanation of a cell. Its errors pass the mask."""
    with workspace.mask.errors():
        return _open(workspace, cell)


def _open(workspace: Workspace, cell: Cell) -> Explanation:
    warehouse, mask = workspace.warehouse, workspace.mask
    builds = workspace.builds()
    record = workspace.find(builds, cell.model, cell.schema)
    mask.require([record])
    if cell.generation not in (None, _generation(builds, record)):
        raise Rebuilt(f"{record.name} has been rebuilt since the cell was chosen. Choose it again.")
    stale = builds.behind(record)
    if not stale and not cell.schema and record.kind != "source":
        stale = workspace.stale_now(builds, [record]).get(record.name)
    # After a failed build the table still holds what the last good one wrote.
    shown = builds if record.finished else workspace.builds(f"action not in ({listed(UNFINISHED)})")
    built, table = shown.get(record.relation), shown.table(record.relation)
    if built is None or table is None:
        raise BreadcrumbsError(
            f"{record.name} has no rows to explain: {stale or record.reason}. Run `breadcrumbs run` first."
        )
    several_runs = any(one.keeps_history for one in builds_behind(builds, record))
    recorded = RecordedOrigins(State(workspace, builds), several_runs=several_runs)
    if built.keeps_history and not stale:
        run_id = _writing_run(workspace, built, table, cell)
        recorded.only[table] = {run_id}
        if then := recorded.writes.state_after(built, run_id):
            shown, built = then.builds, then.builds.records[built.written_as]
    elif cell.as_built and not stale and (then := _state_when_built(recorded, built)):
        shown, built, table = then.builds, then.builds.records[built.key], then.table(built.relation) or table
    build = {
        "run_id": built.built_by,
        "generation": _generation(builds, record),
        "verified_for": list(shown.tags(built)),
        "sql": mask.sql(built, shown),
        "stale": stale,
    }

    def origins(read: Table) -> Origin:
        return Origin(read, gap=f"it is stale: {stale}") if stale else recorded(read)

    def known_gaps() -> Iterable[Gap]:
        close = sealed_in(warehouse, record.relation.schema) if cell.schema else None
        return () if stale else path_gaps(builds, record, Integrity(workspace, builds, close))

    return Explanation(warehouse, origins, table, cell, mask, build=build, known_gaps=known_gaps)


def _state_when_built(recorded: RecordedOrigins, record: Record) -> State | None:
    """Gives the state in which a skipped table was written, if it differs and all its inputs can be had again."""
    if record.is_view or record.copy_of or not record.sql or record.run_id == record.built_by:
        return None
    then = recorded.writes.state_after(record, record.built_by)
    if then is None or (built := then.builds.records[record.key]).verified_for == record.verified_for:
        return None
    behind = builds_behind(then.builds, built)
    try:
        for one in behind:
            then.table(one.relation)
    except Unrecoverable:
        return None
    return then if then.is_stored(built) and not any(map(then.erased_since, behind)) else None


def _writing_run(workspace: Workspace, record: Record, table: Table, cell: Cell) -> str | None:
    """Finds the run that the chosen row's capsule names."""
    rows = native_rows(workspace.warehouse, f"select *, {run_of(record)} as {RUN} from {record.relation}")
    scan, values = find_row(Fetcher(workspace.warehouse), replace(table, hidden=[RUN], rows=rows), cell)
    return values[scan.fields[-1]].text
