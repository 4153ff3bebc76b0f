"""Makes records of tables that no run in this ledger built: from before tracing, from another database, or cloned."""

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import METRIC_VIEW
from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.capsule import Route, is_capsule
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.code import UNPROVEN
from breadcrumbs.state.catalog.measure import measured
from breadcrumbs.state.ledger.builds import Record

ADOPTED = "adopted|"


def adopted(warehouse: Warehouse, node: Node, relation: Relation, run_id: str) -> Record:
    """Gives a record for such a table. Its snapshots are those that its rows' capsules name, if it has any."""
    columns = [] if node.materialized == METRIC_VIEW else warehouse.columns(relation) or []
    capsule = next((column.name for column in columns if is_capsule(column)), None)
    reason = "was built outside this ledger" if capsule else "was built before tracing"
    record = Record(
        *(node.name, node.kind, relation, "table", "skipped", f"it {reason}"),
        generation=ADOPTED + run_id,
        code={UNPROVEN: f"it {reason}"},
        columns=tuple(column for column in columns if not is_capsule(column)),
        hidden=tuple(column.name for column in columns if is_capsule(column)),
        pii=node.pii,
        capsule=capsule,
        routes=None if capsule else (Route((f"opaque:{node.name} {reason}",), ()),),
    )
    if not capsule:
        return record
    record = measured(warehouse, record)
    return record.but(
        verified_for=tuple(sorted({tag for one in record.capsules or () for tag in one["src_set"] or ()}))
    )


def is_outdated_adoption(record: Record, run_id: str) -> bool:
    """Whether an earlier run adopted it. Nothing tells when such a table changes, so each run looks again."""
    return record.generation.startswith(ADOPTED) and record.generation != ADOPTED + run_id


def cloned(origin: Record, relation: Relation, run_id: str, view_sql: str | None) -> Record:
    """The record of a copy that `dbt clone` made. Where an engine cannot clone a table, dbt makes a view of it."""
    reason = f"dbt cloned it from {origin.relation.label}"
    record = origin.but(
        relation=relation,
        action="rebuilt",
        reason=reason,
        run_id=run_id,
        generation=f"cloned|{run_id}",
        previous="",
        tests=origin.tests.voided(),
        code={UNPROVEN: reason},
    )
    if view_sql is None:
        return record
    only_a_view = {"jinja_reads": (), "other_reads": (), "volatile": None, "jinja_volatile": None}
    return record.but(materialized="view", sql=view_sql, inputs=(origin.key,), **only_a_view)
