"""Asks PostgreSQL's catalog about a table: its kind, key, types and collations, and whether it was written to."""

from collections.abc import Iterable

from breadcrumbs.engines.core import Connection
from breadcrumbs.engines.parts import Catalog
from breadcrumbs.engines.postgres.views import oid_of
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.capsule import CAPSULE_TYPE
from breadcrumbs.sql.dialects.postgres import CAPSULE
from breadcrumbs.sql.text import Relation, literal, quote

BUILT_IN = "typnamespace = 'pg_catalog'::regnamespace"
DEFAULT_COLLATION = '"default"'
STORED = {"r": "table", "p": "table", "v": "view", "m": "materialized view", "f": "foreign table"}


class PostgresCatalog(Catalog):
    """The catalog of one database."""

    def __init__(self, connection: Connection, database: str) -> None:
        super().__init__(connection)
        self._database = database

    def is_own_catalog(self, catalog: str | None) -> bool:
        return catalog in (None, self._database)

    def kind(self, relation: Relation) -> str | None:
        """Gives the word that `drop` takes for the relation, if there is one."""
        found = self.connection.first_column(f"select relkind from pg_class where oid = {oid_of(relation)}")
        return STORED.get(found[0]) if found and self.is_own_catalog(relation.catalog) else None

    def relations(self, known: Iterable[Relation]) -> list[Relation]:
        return self.where("nspname !~ '^pg_' and nspname <> 'information_schema'")

    def where(self, test: str) -> list[Relation]:
        stored = f"pg_class join pg_namespace as n on n.oid = relnamespace where relkind in {tuple(STORED)}"
        rows = self.connection.run(f"select nspname, relname from {stored} and {test}")
        return [Relation(*row.values()) for row in rows]

    def table_mark(self, relation: Relation) -> str | None:
        """Sums a hash of where each row lies and of the transaction that wrote it. Any write gives a row others.

        Gives None where a value can change without one, as when a label of an enum is renamed.
        """
        if self.kind(relation) != "table":
            return None
        columns = self.connection.run(
            f"select attnum, {BUILT_IN} and attgenerated <> 'v' as is_stored from pg_attribute "
            f"join pg_type on pg_type.oid = atttypid where attrelid = {oid_of(relation)} "
            "and attnum > 0 and not attisdropped order by attnum"
        )
        if not all(column["is_stored"] for column in columns):
            return None
        written = "hashtidextended(ctid, (xmin::text::bigint << 32) | tableoid::bigint)"
        try:
            [row] = self.connection.run(f"select count(*) as n, sum({written}) as total from {relation}")
        except EngineError:  # a grant on columns leaves these out
            return None
        # A column that is dropped and added again has a new number, and its rows are not written.
        return f"{row['n']} {row['total']} {[column['attnum'] for column in columns]}"

    def primary_key(self, relation: Relation) -> list[str]:
        return self.connection.first_column(
            "select attname from pg_index join pg_attribute on attrelid = indrelid and attnum = any(indkey) "
            f"where indisprimary and indrelid = {oid_of(relation)} order by attnum"
        )

    def lasting_type(self, type_: str) -> str:
        if type_ == CAPSULE_TYPE:
            return CAPSULE
        built_in = f"select from pg_type where oid = to_regtype({literal(type_)}) and {BUILT_IN}"
        return type_ if self.connection.run(built_in) else "text"

    def collations(self, query: str) -> list[str]:
        found = list(self._collations(query).values())
        return found if set(found) - {DEFAULT_COLLATION, None} else []

    def column_collations(self, query: str) -> dict[str, str]:
        return {name: one for name, one in self._collations(query).items() if one not in (DEFAULT_COLLATION, None)}

    def _collations(self, query: str) -> dict[str, str]:
        native = self.connection.translate(query)
        texts = [column.name for column in self.connection.query_columns(native) if "char" in column.type]
        listed = ", ".join(f"collation for ({quote(name)})" for name in texts) or "null"
        [found] = self.connection.first_column(
            f"select array[{listed}] from (select) as one left join ({native} limit 0) as q on true"
        )
        return dict(zip(texts, found, strict=False))
