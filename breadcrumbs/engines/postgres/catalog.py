"""Asks PostgreSQL's catalog about a table: its kind, key, types and collations, and whether it was written to."""

from collections.abc import Collection, Iterable, Sequence

from breadcrumbs.engines.core import Connection, Row
from breadcrumbs.engines.memory import TABLES
from breadcrumbs.engines.parts import Catalog
from breadcrumbs.engines.postgres.views import oid_of
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.capsule import CAPSULE_TYPE
from breadcrumbs.sql.dialects.postgres import CAPSULE
from breadcrumbs.sql.text import Column, Relation, literal, quote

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
        found = self._entry(relation)
        return STORED[found["relkind"]] if found else None

    def options_of(self, view: Relation) -> str:
        """Gives a view's clause with `security_barrier` and the like, which replacing the view would reset."""
        found = self._entry(view)
        options = found["reloptions"] if found and found["relkind"] == "v" else None
        return f" with ({', '.join(options)})" if options else ""

    def names(self, schema: str) -> Collection[str]:
        listed = self._listing(schema)
        return [row["relname"] for row in self._stored(f"nspname = {literal(schema)}")] if listed is None else listed

    def _entry(self, relation: Relation) -> Row | None:
        if not self.is_own_catalog(relation.catalog):
            return None
        if (listed := self._listing(relation.schema)) is not None:
            return listed.get(relation.name)
        return next(iter(self._stored(f"pg_class.oid = {oid_of(relation)}")), None)

    def _listing(self, schema: str) -> dict[str, Row] | None:
        """Gives a schema's relations by their names, if the connection's memory is to hold them."""
        memory = self.connection.memory
        if not (memory.is_on and schema in memory.schemas):
            return None

        def ask() -> dict[str, dict[str, Row]]:
            found: dict[str, dict[str, Row]] = {name: {} for name in memory.schemas}
            for row in self._stored(f"nspname in ({', '.join(map(literal, memory.schemas))})"):
                found[row["nspname"]][row["relname"]] = row
            return found

        return memory.recall(TABLES, tuple(memory.schemas), ask)[schema]

    def relations(self, known: Iterable[Relation]) -> list[Relation]:
        return self.where("nspname !~ '^pg_' and nspname <> 'information_schema'")

    def where(self, test: str) -> list[Relation]:
        return [Relation(row["nspname"], row["relname"]) for row in self._stored(test)]

    def _stored(self, test: str) -> list[Row]:
        stored = f"pg_class join pg_namespace as n on n.oid = relnamespace where relkind in {tuple(STORED)}"
        return self.connection.run(f"select nspname, relname, relkind, reloptions from {stored} and {test}")

    def table_mark(self, relation: Relation) -> str | None:
        """Sums a hash of where each row lies and of the transaction that wrote it. Any write gives a row others.

        Gives None where a value can change without one, as when a label of an enum is renamed.
        """
        if self.kind(relation) != "table":
            return None
        # A column that is dropped and added again has a new number, and its rows are not written.
        columns = (
            "select array_agg(attnum order by attnum) from pg_attribute join pg_type on pg_type.oid = atttypid "
            f"where attrelid = {oid_of(relation)} and attnum > 0 and not attisdropped "
            f"having bool_and({BUILT_IN} and attgenerated <> 'v')"
        )
        written = "hashtidextended(ctid, (xmin::text::bigint << 32) | tableoid::bigint)"
        try:
            [row] = self.connection.run(
                f"select count(*) as n, sum({written}) as total, ({columns}) as numbers "
                f"from {relation} where exists ({columns})"
            )
        except EngineError:  # a grant on columns leaves these out
            return None
        return row["numbers"] and f"{row['n']} {row['total']} {row['numbers']}"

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

    def column_collations(self, query: str, columns: Sequence[Column] = ()) -> dict[str, str]:
        found = self._collations(query, columns)
        return {name: one for name, one in found.items() if one not in (DEFAULT_COLLATION, None)}

    def _collations(self, query: str, columns: Sequence[Column] = ()) -> dict[str, str]:
        native = self.connection.translate(query)
        texts = [column.name for column in columns or self.connection.query_columns(native) if "char" in column.type]
        listed = ", ".join(f"collation for ({quote(name)})" for name in texts) or "null"
        [found] = self.connection.first_column(
            f"select array[{listed}] from (select) as one left join ({native} limit 0) as q on true"
        )
        return dict(zip(texts, found, strict=False))
