"""Finds what would make a delete and an insert on a PostgreSQL table come out otherwise than a rebuild."""

from breadcrumbs.sqltext import Relation
from breadcrumbs.warehouse.base import Warehouse
from breadcrumbs.warehouse.postgres_views import READS, oid_of

# Each is a test of a table `c`.
OBSTACLES = {
    # The delete would be refused, or cascade into the other table.
    "a foreign key points at its table": "exists (select from pg_constraint where confrelid = c.oid)",
    "its table has a trigger or a rule": "exists (select from pg_trigger where tgrelid = c.oid and not tgisinternal) "
    "or exists (select from pg_rewrite where ev_class = c.oid)",
    "row-level security hides rows of its table from its owner": "row_security_active(c.oid)",
    "its table is published without a replica identity": "exists (select from pg_publication_tables as t "
    "join pg_publication using (pubname) where pubdelete and (schemaname, tablename) = (n.nspname, c.relname)) "
    "and c.relreplident <> 'f' and not exists (select from pg_index where indrelid = c.oid "
    "and (indisreplident or indisprimary and c.relreplident = 'd'))",
}


def obstacle(warehouse: Warehouse, relation: Relation) -> str | None:
    """With shared capsules the relation is a view, and the rows are in the tables that it reads."""
    own = oid_of(relation)
    tests = ", ".join(f"bool_or({test}) as c{n}" for n, test in enumerate(OBSTACLES.values()))
    [found] = warehouse.run(
        f"select {tests} from pg_class as c join pg_namespace as n on n.oid = c.relnamespace where c.relkind = 'r' "
        f"and c.oid in (select {own} union all select source from ({READS}) as reads where reader = {own})"
    )
    return next((why for why, holds in zip(OBSTACLES, found.values(), strict=True) if holds), None)
