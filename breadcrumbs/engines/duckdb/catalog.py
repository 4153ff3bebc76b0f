"""Asks DuckDB's catalog about tables and views."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from breadcrumbs.engines.memory import TABLES
from breadcrumbs.engines.parts import Catalog, Dependents
from breadcrumbs.sql.text import Column, Relation, literal

COARSEST_FILE_TIME = 2  # seconds; two writes within it may leave a file the same times


class DuckDBViews(Dependents):
    """Lists views. DuckDB drops none with a table."""

    _printed: Mapping[tuple[Any, ...], tuple[Relation, str]] = {}  # by oid and name; a new definition has a new oid

    def _views(self) -> dict[Relation, str]:
        """Has DuckDB print only the views that are new, since printing them all for each model is slow."""
        named = "view_oid, schema_name, view_name, database_name"
        own = "from duckdb_views() where not internal and database_name = current_database()"
        known = self._printed
        first = max((key[0] + 1 for key in known), default=0)
        while True:
            older = f" union all select {named}, null {own} and view_oid < {first}" if known else ""
            rows = self.connection.run(f"select {named}, sql {own} and view_oid >= {first}{older}")
            listed = {tuple(key): sql for *key, sql in map(dict.values, rows)}
            missed = [key[0] for key, sql in listed.items() if sql is None and key not in known]
            if not missed:
                break
            first = min(missed)  # it was renamed, or committed after a later one
        self._printed = {key: known.get(key) or (Relation(*key[1:]), sql) for key, sql in listed.items()}
        return dict(self._printed.values())


class DuckDBCatalog(Catalog):
    """The catalog of a DuckDB database."""

    def tables_beside(self, relation: Relation, *, alone: bool = False) -> Mapping[str, str]:
        """Gives the type of each table and view in a relation's schema, by its name in lower case.

        `alone` says that only the relation's own is wanted.
        """
        if self.connection.memory.is_on and self.is_own_catalog(relation.catalog):
            listed = self.connection.memory.recall(TABLES, None, partial(self._tables, None, "true"))
        else:
            test = f"lower(table_schema) = lower({literal(relation.schema)})"
            test += f" and lower(table_name) = lower({literal(relation.name)})" if alone else ""
            listed = self._tables(relation.catalog, test)
        return listed.get(relation.schema.lower(), {})

    def _tables(self, catalog: str | None, test: str) -> dict[str, dict[str, str]]:
        own = f"lower(table_catalog) = lower({literal(catalog) if catalog else 'current_database()'})"
        listed = f"select table_schema, table_name, table_type from information_schema.tables where {own} and {test}"
        found: dict[str, dict[str, str]] = {}
        for schema, name, kind in map(dict.values, self.connection.run(listed)):
            found.setdefault(schema.lower(), {})[name.lower()] = kind
        return found

    def is_own_catalog(self, catalog: str | None) -> bool:
        return catalog is None or catalog.lower() == self._catalog

    def is_own_table(self, relation: Relation) -> bool:
        is_own = self.is_own_catalog(relation.catalog)
        return is_own and self.tables_beside(relation, alone=True).get(relation.name.lower()) == "BASE TABLE"

    @cached_property
    def _catalog(self) -> str:
        return self.connection.value("select lower(current_database())")

    def collations(self, query: str) -> list[str]:
        nothing = literal(f"select * from ({query}) limit 0")
        [row] = self.connection.run(
            f"select json_serialize_plan({nothing}, optimize := true) -> '$.plans[0].return_types' as types"
        )
        return [row["types"]] if re.search(r'"collation":"[^"]', row["types"] or "") else []

    def column_collations(self, query: str, columns: Sequence[Column] = ()) -> dict[str, str]:
        types = [kind for listed in self.collations(query) for kind in json.loads(listed)]
        named = zip(columns or self.connection.query_columns(query), types, strict=True) if types else ()
        return {c.name: found for c, kind in named if (found := (kind.get("type_info") or {}).get("collation"))}

    def primary_key(self, relation: Relation) -> list[str]:
        return [row["column_name"] for row in self.connection.run(f"describe {relation}") if row["key"] == "PRI"]


class ReadOnlyCatalog(DuckDBCatalog):
    """The catalog of a file that nobody can write to meanwhile."""

    def write_mark(self, relation: Relation, view_sql: str | None = None) -> str | None:
        if not self.is_own_catalog(relation.catalog) or self._view_query(relation) != self._as_printed(view_sql):
            return None
        return self._file_mark

    @cached_property
    def _file_mark(self) -> str | None:
        """Every commit goes to the log, or changes the file."""
        path = Path(
            self.connection.value("select path from duckdb_databases() where database_name = current_database()")
        )
        file = path.stat()
        if Path(f"{path}.wal").exists() or time.time() - file.st_ctime < COARSEST_FILE_TIME:
            return None
        return f"{file.st_dev} {file.st_ino} {file.st_size} {file.st_mtime_ns} {file.st_ctime_ns}"

    def _view_query(self, relation: Relation) -> str | None:
        views = (
            sql
            for view, sql in DuckDBViews(self.connection).views().items()
            if view.label.lower() == relation.label.lower()
        )
        return next((sql.partition(" AS ")[2] for sql in views), None)

    def _as_printed(self, query: str | None) -> str | None:
        printing = f"select json_deserialize_sql(json_serialize_sql({literal(query)}))"
        return query and f"{self.connection.value(printing)};"
