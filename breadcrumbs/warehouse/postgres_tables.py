"""Asks PostgreSQL what tracking needs to know of a user's table: its key, its types, and whether it was written to."""

from breadcrumbs.errors import EngineError
from breadcrumbs.sqltext import Relation, literal
from breadcrumbs.warehouse.base import Warehouse
from breadcrumbs.warehouse.postgres_views import oid_of


def mark(warehouse: Warehouse, table: Relation) -> str | None:
    """Sums a hash of where each row lies and of the transaction that wrote it. Any write gives a row others."""
    written = "hashtidextended(ctid, (xmin::text::bigint << 32) | tableoid::bigint)"
    try:
        [row] = warehouse.run(f"select count(*) as n, sum({written}) as total from {table}")
    except EngineError:  # a grant on columns leaves these out
        return None
    return f"{row['n']} {row['total']}"


def primary_key(warehouse: Warehouse, table: Relation) -> list[str]:
    return warehouse.first_column(
        "select attname from pg_index join pg_attribute on attrelid = indrelid and attnum = any(indkey) "
        f"where indisprimary and indrelid = {oid_of(table)} order by attnum"
    )


def is_built_in(warehouse: Warehouse, type_: str) -> bool:
    own = "typnamespace = 'pg_catalog'::regnamespace"
    return bool(warehouse.run(f"select from pg_type where oid = to_regtype({literal(type_)}) and {own}"))
