"""Stores a plain model's rows ourselves, as dbt's stock materializations would, or with shared capsules."""

from typing import TYPE_CHECKING

from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.state.catalog import shared_capsules
from breadcrumbs.state.catalog.shared_capsules import Shared
from breadcrumbs.state.ledger.builds import Record

if TYPE_CHECKING:
    from breadcrumbs.sql.tracing import Traced


def materialize(warehouse: Warehouse, record: Record, traced: "Traced") -> Shared | None:
    """Returns where the rows are, if the record has its capsules shared."""
    relation = record.relation
    if not record.shared:
        warehouse.create_schema(relation)
        with shared_capsules.making_way(warehouse, relation):
            store = warehouse.replace_view if record.is_view else warehouse.replace_table
            store(relation, Native(f"(\n{traced.sql}\n)"))
        return None
    if traced.numbered is None:
        with warehouse.scratch_space():
            return shared_capsules.share(warehouse, relation, warehouse.scratch(Native(traced.sql)))
    numbered = traced.numbered()
    with shared_capsules.replacing(warehouse, relation) as stored:
        warehouse.replace_table(stored.rows, Native(f"(\n{numbered.sql}\n)"))
        warehouse.replace_table(stored.capsules, shared_capsules.listing(numbered.capsules))
    return stored
