"""Asks PostgreSQL what tracking needs to know of a user's table: its key, its types, and whether it was written to."""

from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.postgres.views import oid_of
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Relation, literal

BUILT_IN = "typnamespace = 'pg_catalog'::regnamespace"


def mark(warehouse: Warehouse, table: Relation) -> str | None:
    """Sums a hash of where each row lies and of the transaction that wrote it. Any write gives a row others.

    Gives None where a value can change without one, as when a label of an enum is renamed.
    """
    columns = warehouse.run(
        f"select attnum, {BUILT_IN} and attgenerated <> 'v' as is_stored from pg_attribute join pg_type on "
        f"pg_type.oid = atttypid where attrelid = {oid_of(table)} and attnum > 0 and not attisdropped order by attnum"
    )
    if not all(column["is_stored"] for column in columns):
        return None
    written = "hashtidextended(ctid, (xmin::text::bigint << 32) | tableoid::bigint)"
    try:
        [row] = warehouse.run(f"select count(*) as n, sum({written}) as total from {table}")
    except EngineError:  # a grant on columns leaves these out
        return None
    # A column that is dropped and added again has a new number, and its rows are not written.
    return f"{row['n']} {row['total']} {[column['attnum'] for column in columns]}"


def primary_key(warehouse: Warehouse, table: Relation) -> list[str]:
    return warehouse.first_column(
        "select attname from pg_index join pg_attribute on attrelid = indrelid and attnum = any(indkey) "
        f"where indisprimary and indrelid = {oid_of(table)} order by attnum"
    )


def is_built_in(warehouse: Warehouse, type_: str) -> bool:
    return bool(warehouse.run(f"select from pg_type where oid = to_regtype({literal(type_)}) and {BUILT_IN}"))
