"""Reads and writes PostgreSQL's tables. A reader sees one state of the database throughout."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines import missing_extra
from breadcrumbs.engines.core import Native
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.sql.capsule import CAPSULE_TYPE
from breadcrumbs.sql.dialects.postgres import CAPSULE, LONGEST_NAME, Postgres
from breadcrumbs.sql.text import Column, Relation, literal, quote, quote_all

try:
    import psycopg
    from psycopg.sql import Literal
except ModuleNotFoundError:
    raise missing_extra("postgres") from None

from breadcrumbs.engines.memory import TABLES, VIEWS
from breadcrumbs.engines.postgres import access, translation
from breadcrumbs.engines.postgres.catalog import PostgresCatalog
from breadcrumbs.engines.postgres.connection import engine_errors, log_in, use_capsule_types
from breadcrumbs.engines.postgres.patches import PostgresPatching
from breadcrumbs.engines.postgres.session import PostgresSession
from breadcrumbs.engines.postgres.views import oid_of

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

WORTH_ANALYSING = 5_000  # rows


class PostgresWarehouse(PostgresSession):
    """A connection to PostgreSQL."""

    dialect = Postgres.name
    catalog: PostgresCatalog

    def __init__(self, connection: psycopg.Connection, project: ProjectConfig, patience: float | None = None) -> None:
        super().__init__(connection, project, patience)
        self.catalog = PostgresCatalog(self, connection.info.dbname)
        self.patching, self.dependents = PostgresPatching(self), access.PostgresDependents(self)

    def execute(self, sql: str) -> None:
        super().execute(sql)
        if self._rows_written >= WORTH_ANALYSING and (table := re.match(r'insert into ((?:"(?:[^"]|"")+"\.?)+)', sql)):
            self.run(f"analyze {table[1]}")

    def version(self) -> str:
        return f"PostgreSQL {self.connection.info.server_version}"

    def _translate(self, sql: str) -> str:
        return translation.translate(sql)

    def only_reads(self, native_sql: str) -> bool:
        return translation.only_reads(native_sql)

    def exists(self, relation: Relation) -> bool:
        return self.catalog.kind(relation) is not None

    def names(self, relation: Relation) -> set[str]:
        return set(map(str.lower, self.catalog.names(relation.schema)))

    def columns(self, relation: Relation) -> list[Column] | None:
        rows = self.run(
            "select attname, format_type(atttypid, atttypmod) from pg_attribute "
            f"where attrelid = {oid_of(relation)} and attnum > 0 and not attisdropped order by attnum"
        )
        return [_column(*row.values()) for row in rows] or None

    def query_columns(self, native_query: str) -> list[Column]:
        result = self._send(f"select * from (\n{native_query}\n) as described limit 0").pgresult
        assert result is not None
        places = range(result.nfields)
        types = ", ".join(f"format_type({result.ftype(n)}, {result.fmod(n)}) as c{n}" for n in places)
        named = zip(places, self.run(f"select {types}")[0].values(), strict=True)
        return [_column((result.fname(n) or b"").decode(), kind) for n, kind in named]

    def read_frame(self, sql: str) -> "pd.DataFrame":
        import pyarrow as pa

        # A date that Python lacks comes as text, so its column has mixed types, or turns into text.
        with suppress(pa.ArrowException, TypeError):
            frame, columns = super().read_frame(sql), self.query_columns(self.translate(sql))
            kinds = zip(columns, map(str, frame.dtypes), strict=True)
            if not any(re.match(r"(date|time(stamp)?|interval)\b", c.type) and "string" in k for c, k in kinds):
                return frame
        raise EngineError("A column has a value that a data frame cannot hold, such as `infinity`.")

    def _create_schema(self, relation: Relation) -> None:
        # `if not exists` would need the right to create one all the same.
        if not self.run(f"select from pg_namespace where nspname = {literal(relation.schema)}"):
            _require_whole(relation.schema)
            self.run(f"create schema if not exists {quote(relation.schema)}")

    def create_table(self, relation: Relation, columns: Sequence[Column]) -> None:
        _require_whole(relation.name)
        super().create_table(relation, columns)

    def drop_column(self, relation: Relation, name: str) -> str | None:
        with self.transaction():
            readers = self.dependents.views_over([relation])
            super().drop_column(relation, name)
            self.dependents.restore_missing(readers)
        return None

    def drop_for_replacing(self, relation: Relation, *, is_view: bool) -> None:
        """Drops nothing: `replace_table` and `replace_view` do, and keep what hangs on it."""

    def replace_table(self, relation: Relation, query: str) -> None:
        fresh = Relation(relation.schema, f"breadcrumbs_{uuid.uuid4().hex}")
        with self.transaction():
            self.run(f"create table {fresh} as {self.translate(query)}")
            self.run(f"analyze {fresh}")
            self._put_in_place(relation, f"alter table {fresh} rename to {quote(relation.name)}")

    def _replace_view(self, relation: Relation, native_query: str) -> None:
        _require_whole(relation.name)
        defined = f"view {relation}{self.catalog.options_of(relation)} as {native_query}"
        with suppress(EngineError):  # it takes only the same columns, and more at the end
            self.run(f"create or replace {defined}")
            return
        self.memory.forget()  # a view that reads it may be lost
        with self.transaction(), self.memory.sparing():
            self._put_in_place(relation, f"create {defined}")

    def _put_in_place(self, relation: Relation, creating: str) -> None:
        """Drops whatever has the name, and creates. What hangs on it stays, or else the caller's transaction fails."""
        _require_whole(relation.name)
        if not (kind := self.catalog.kind(relation)):
            self.run(creating)
            return
        readers = self.dependents.views_over([relation])
        kept = access.access_to(self, relation, [view.relation for view in readers])
        self.run(f"drop {kind} {relation} cascade")
        self.run(creating)
        access.restore_structure(self, relation, kept)
        for view in readers:
            self.dependents.restore_view(view)
        access.restore_rights(self, relation, kept)

    def append(self, relation: Relation, columns: Sequence[Column], rows: Sequence[Mapping[str, object]]) -> None:
        if any(column.type == CAPSULE_TYPE for column in columns):
            super().append(relation, columns, rows)
            return
        with engine_errors():  # the driver writes them far faster than they could be translated
            values = ((row.get(column.name) for column in columns) for row in rows)
            listed = ", ".join(f"({', '.join(map(self._constant, row))})" for row in values)
        if listed:
            self.run(f"insert into {relation} ({quote_all(column.name for column in columns)}) values {listed}")

    def _constant(self, value: object) -> str:
        return Literal(list(value) if isinstance(value, tuple) else value).as_string(self.connection)

    def _create_scratch(self, name: str, native_query: str) -> Relation:
        self._store(name, native_query)
        return Relation("pg_temp", name)

    def _store(self, name: str, native_query: str) -> int:
        return self._send(f"create temporary table {name} as {native_query}\n; analyze pg_temp.{name}").rowcount

    def _drop_scratch(self, tables: Sequence[Relation]) -> None:
        self.run(f"drop table if exists {', '.join(map(str, tables))}")

    def store_temporarily(self, name: str, native_query: str) -> int | None:
        return self._store(name, native_query) if self._may_store else None

    @cached_property
    def _may_store(self) -> bool:
        allowed = "has_database_privilege(current_database(), 'temporary')"
        return self.first_column(f"select {allowed} and current_setting('transaction_read_only') = 'off'")[0]

    @contextmanager
    def staged(self, batches: Callable[[], "pa.RecordBatchReader"]) -> Iterator[Callable[[], str]]:
        if self._may_store:
            with self._copied(batches(), ' collate "C"') as table:
                yield lambda: table
            return
        # A role that can only read loads nothing, and stages only a seed's text, to check its table.
        texts = batches().read_all()
        rows = self._values([Column(name, "varchar") for name in texts.schema.names], [*texts.to_pylist(), {}])
        named = f"(values {rows}) as v ({quote_all(texts.schema.names)})"
        yield lambda: f"(select * from {named} limit {texts.num_rows})"

    def scratch_from(self, batches: Callable[[], "pa.RecordBatchReader"]) -> Relation:
        self._scratch.append(table := self._copy(batches(), ' collate "C"'))
        self.run(f"analyze {table}")
        return table

    @contextmanager
    def _copied(self, batches: "pa.RecordBatchReader", collation: str = "") -> Iterator[str]:
        yield (table := str(self._copy(batches, collation)))
        with self.memory.sparing(TABLES, VIEWS):
            self.run(f"drop table {table}")

    def _copy(self, batches: "pa.RecordBatchReader", collation: str) -> Relation:
        from breadcrumbs.engines.postgres.copy import copy_into, type_for

        table = Relation("pg_temp", f"staged_{uuid.uuid4().hex}")
        types = {quote(field.name): type_for(field.type) for field in batches.schema}
        listed = ", ".join(f"{name} {kind}{collation * (kind == 'text')}" for name, kind in types.items())
        with self.memory.sparing(TABLES, VIEWS):
            self.run(f"create temporary table {table} ({listed})")
        with self.statement(writes=False):
            copy_into(self.connection, str(table), batches)
        return table

    def write_frame(self, relation: Relation, frame: "pd.DataFrame", computed: Mapping[str, str]) -> None:
        import pyarrow as pa

        _require_whole(*map(str, frame.columns))
        added = "".join(f", {self.translate(sql)} as {quote(name)}" for name, sql in computed.items())
        self.create_schema(relation)
        with self._copied(pa.Table.from_pandas(frame, preserve_index=False).to_reader()) as table:
            self.replace_table(relation, Native(f"select *{added} from {table}"))


def _column(name: str, kind: str) -> Column:
    return Column(name, CAPSULE_TYPE if kind == CAPSULE else Postgres().usual_type(kind))


def _require_whole(*names: str) -> None:
    if long := next((name for name in names if len(name.encode()) > LONGEST_NAME), None):
        raise UsageError(f"PostgreSQL would cut the name {long} at {LONGEST_NAME} bytes. Choose a shorter one.")


@contextmanager
def connect(project: ProjectConfig, read_only: bool, patience: float | None = None) -> Iterator[PostgresWarehouse]:
    with (
        closing(log_in(project.connection)) as connection,
        closing(PostgresWarehouse(connection, project, patience)) as warehouse,
    ):
        use_capsule_types(warehouse, connection, warehouse.types, create=not read_only)
        access.require_whole_history(warehouse)
        if read_only:
            access.refuse_filtered_reads(warehouse)
            warehouse.begin("isolation level repeatable read")  # and never committed
            warehouse.reads_a_snapshot = True
        else:
            warehouse.turns.join_build()
        yield warehouse
