"""Checks a model's stored roll-up keys against its input."""

from collections.abc import Mapping
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.steps import Query, to_sql
from breadcrumbs.sql.steps import spelling as dialects
from breadcrumbs.sql.text import Relation
from breadcrumbs.sql.tracing.rollup import Rollup, with_rollup


def check_rollup(warehouse: Warehouse, relation: Relation, query: Query, meta: Mapping[str, Any]) -> list[str]:
    """What is wrong with a stored roll-up, held against its input as that is now. Empty if nothing is."""
    rollup, dialect = Rollup.read(meta), query.dialect
    fresh = with_rollup(query, meta, {}).output
    assert fresh is not None
    keys, cut, count = (dialects.quote(dialect, name) for name in rollup.columns[:3])
    sides = f"select {keys}, {cut}, {count}, 1 as side from {dialects.relation_name(dialect, relation)}"
    sides += f" union all select {keys}, {cut}, {count}, -1 from ({to_sql(fresh, dialect)}) as fresh"
    groups = f"select {count} as n, sum(side) as surplus from ({sides}) as sides group by {keys}, {cut}, {count}"
    (found,) = warehouse.run(
        f"select sum(n * surplus) as surplus, sum(abs(surplus)) as differing from ({groups}) as compared"
    )
    if found["surplus"]:
        amount = f"{abs(found['surplus']):,} {'more' if found['surplus'] > 0 else 'fewer'}"
        return [f"{rollup.count_as} adds up to {amount} than the rows of the input."]
    return [f"Some {rollup.keys_as} or {rollup.count_as} are not those of the input."] if found["differing"] else []
