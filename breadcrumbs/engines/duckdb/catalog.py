"""Asks DuckDB's catalog about tables and views."""

import json
import re
import time
from functools import cached_property
from pathlib import Path

from breadcrumbs.engines.parts import Catalog, Dependents
from breadcrumbs.sql.text import Relation, literal

COARSEST_FILE_TIME = 2  # seconds; two writes within it may leave a file the same times


class DuckDBViews(Dependents):
    """Lists views. DuckDB drops none with a table."""

    def views(self) -> dict[Relation, str]:
        own = "not internal and database_name = current_database()"
        rows = self.connection.run(f"select schema_name, view_name, database_name, sql from duckdb_views() where {own}")
        return {Relation(row["schema_name"], row["view_name"], row["database_name"]): row["sql"] for row in rows}


class DuckDBCatalog(Catalog):
    """The catalog of a DuckDB database."""

    def tables_beside(self, relation: Relation, test: str) -> list[str]:
        """Names the tables and views in a relation's schema that pass a test of `information_schema.tables`."""
        catalog = literal(relation.catalog) if relation.catalog else "current_database()"
        return self.connection.first_column(
            f"select table_name from information_schema.tables where lower(table_catalog) = lower({catalog}) "
            f"and lower(table_schema) = lower({literal(relation.schema)}) and {test}"
        )

    def is_own_catalog(self, catalog: str | None) -> bool:
        return catalog is None or catalog.lower() == self._catalog

    def is_own_table(self, relation: Relation) -> bool:
        stored = f"lower(table_name) = lower({literal(relation.name)}) and table_type = 'BASE TABLE'"
        return self.is_own_catalog(relation.catalog) and bool(self.tables_beside(relation, stored))

    @cached_property
    def _catalog(self) -> str:
        return self.connection.value("select lower(current_database())")

    def collations(self, query: str) -> list[str]:
        nothing = literal(f"select * from ({query}) limit 0")
        [row] = self.connection.run(
            f"select json_serialize_plan({nothing}, optimize := true) -> '$.plans[0].return_types' as types"
        )
        return [row["types"]] if re.search(r'"collation":"[^"]', row["types"] or "") else []

    def column_collations(self, query: str) -> dict[str, str]:
        types = [kind for listed in self.collations(query) for kind in json.loads(listed)]
        named = zip(self.connection.query_columns(query), types, strict=True) if types else ()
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
