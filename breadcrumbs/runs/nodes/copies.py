"""Puts a table's rows into a replay as they are or were, with a record that reads as if it had been built there."""

from collections.abc import Iterable

from breadcrumbs.declared.manifest import Node
from breadcrumbs.runs.session import NOT_COUNTED, Session
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.ledger.builds import Record, key_of

KEYS = ("inputs", "jinja_reads", "other_reads", "earlier_reads")


def copy_rows(session: Session, node: Node, origin: Record, *, as_view: bool = False) -> None:
    """Takes them from its capture, if it has one. `as_view` is for a scratch schema, and reads its table instead."""
    warehouse, relation = session.warehouse, session.relation(node)
    rows = f"select * from {origin.relation}"
    if origin.history and not as_view:
        rows = CaptureStore.of(warehouse, origin).table_at(origin.captured)
    warehouse.create_schema(relation)
    (warehouse.replace_view if as_view else warehouse.replace_table)(relation, rows)


def record_copy(session: Session, node: Node, origin: Record, builds: Builds) -> Record:
    """Records a copy, whose origin's inputs are in `builds`. Its `basis` is left to `rest_on_inputs`."""
    from breadcrumbs.sql.steps.replace_tables import replace_tables

    def moved(keys: Iterable[str]) -> tuple[str, ...]:
        relations = ((key, builds.records[key].relation if key in builds.records else None) for key in keys)
        return tuple(
            key_of(found) if one and (found := session.locations.moved(one)) else key for key, one in relations
        )

    # An auditor runs the sealed SQL on the sealed inputs, which only a full refresh's can be.
    sql = origin.refresh_sql or origin.sql
    sql = sql and replace_tables(sql, builds.dialect, session.locations.moved)
    record = origin.but(
        relation=session.relation(node),
        materialized="table" if origin.is_view else origin.materialized,
        action="rebuilt",
        reason=f"copied as the run {origin.run_id} left it",
        run_id=session.run.run_id,
        cut=session.run.cut,
        verified_for=builds.tags(origin),
        sql=sql,
        refresh_sql=origin.refresh_sql and sql,
        copy_of=origin.written_as,
        shared=False,
        history="",
        captured=0,
        version=None,
        previous="",
        **{name: moved(getattr(origin, name)) for name in KEYS},
        **NOT_COUNTED,
    )
    return session.builds.add(
        record.but(row_count=_count(session, record.relation) if origin.is_view else origin.row_count)
    )


def rest_on_inputs(session: Session, nodes: Iterable[Node]) -> None:
    """Records the copies as made from the replay's tables, once those are all there."""
    for record in filter(None, map(session.record, nodes)):
        session.builds.add(record.but(basis=session.builds.basis(record)))
    session.save()


def _count(session: Session, relation: Relation) -> int:
    return session.warehouse.value(f"select count(*) from {relation}")
