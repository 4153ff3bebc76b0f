"""Finds what a build changed in its table, so that its readers can be skipped or patched."""

from breadcrumbs.errors import EngineError
from breadcrumbs.runs.compare.diff_rows import Difference, comparable, difference
from breadcrumbs.runs.compare.row_keys import row_key
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.session import UNCHANGED, Session
from breadcrumbs.sql.analysis.changes import ChangedRows
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.difference import only_in
from breadcrumbs.state.ledger.builds import Record


def compared(session: Session, work: NodeBuild, record: Record) -> Record:
    """Gives the record with how its rows differ from the old ones, as far as those were copied or captured."""
    old = work.old
    if old is None or not old.finished:
        return record.but(rows_added=record.row_count, rows_changed=0, rows_removed=0) if old is None else record
    has_both = work.before or (work.is_comparable and old.history and old.history == record.history)
    if has_both and (old.columns, old.capsule, old.pii) == (record.columns, record.capsule, record.pii):
        names, columns = comparable(record)
        key = row_key(session.manifest, work.node, record, session.builds.query(record) if record.sql else None)
        try:
            whole = (f"select * from {work.before}", f"select {names} from {record.relation}")
            rows = whole if work.before else _between_captures(session, old, record, names)
            if rows is None or session.warehouse.catalog.collations(rows[0]) != session.warehouse.catalog.collations(
                rows[1]
            ):
                return record
            found = difference(session.warehouse, *rows, columns, key)
        except EngineError:
            return record  # a type that the engine cannot compare, such as a map on Spark
        finally:
            if work.before:
                session.warehouse.execute(f"drop table {work.before}")
        # Without a capsule, its routes are not in its rows.
        if record.capsule or old.routes == record.routes:
            return with_difference(session, old, record, found)
    if work.decision.columns is None:
        return record
    return record.but(previous=old.generation, changed_columns=tuple(sorted(work.decision.columns)))


def _between_captures(session: Session, old: Record, record: Record, names: str) -> tuple[str, str] | None:
    """Gives the rows that only the earlier state has, and only the later, unless it was stored otherwise."""
    before, store = (CaptureStore.of(session.warehouse, one) for one in (old, record))
    if before.layout.recorded["columns"] != store.layout.recorded["columns"]:
        return None
    went, came = (store.named(only_in(store, a.read_at, b.read_at)) for a, b in ((old, record), (record, old)))
    return f"select {names} from ({went}) as went", f"select {names} from ({came}) as came"


def with_difference(session: Session, old: Record, record: Record, found: Difference) -> Record:
    """Rows that came out the same keep their generation, so no reader is dirtied."""
    if found.is_empty:
        same = {"generation": old.generation, "previous": old.previous, "changed_columns": old.changed_columns}
        return record.but(**same, **UNCHANGED)
    delta = ChangedRows.of_difference(f"select * from {found.rows}", comparable(record)[1])
    session.decider.deltas[record.generation] = delta
    columns = found.only_in_columns
    return record.but(
        previous=old.generation,
        changed_columns=None if columns is None else tuple(sorted(columns)),
        rows_added=found.added,
        rows_changed=found.changed,
        rows_removed=found.removed,
    )
