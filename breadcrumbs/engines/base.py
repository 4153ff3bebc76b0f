"""Builds on an engine's core: scratch tables, tables and frames in standard SQL, and the optional parts."""

import itertools
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.capabilities import Capabilities
from breadcrumbs.engines.core import BATCH_ROWS, Connection, Row
from breadcrumbs.engines.memory import TABLES, VIEWS, Memory
from breadcrumbs.engines.parts import Catalog, Dependents, Patching, SessionSettings, Turns, Versions
from breadcrumbs.sql.text import Column, Relation, literal, quote, quote_all
from breadcrumbs.util.secrets import Secrets

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Warehouse(Connection):
    """An open connection to an engine. An engine overrides what it spells otherwise, and the parts that it has."""

    can: Capabilities
    secrets = Secrets({}, b"")  # the project's, for the SQL that the ledger keeps without them
    trial_schema: str | None = None  # where builds and runs are recorded while they are to leave the ledger alone

    def __init__(self, ledger_schema: str) -> None:
        self.ledger_schema = ledger_schema
        self.memory = Memory()
        self.settings = SessionSettings(self)
        self.turns = Turns(self)
        self.patching = Patching(self)
        self.versions = Versions(self)
        self.dependents = Dependents(self)
        self.catalog = Catalog(self)
        self._scratch: list[Relation] = []
        self._lasting_scratch: list[Relation] = []

    def version(self) -> str:
        return self.value("select version()")

    def commit_so_far(self) -> None:
        """Lets go of what the open transaction has locked, where it would keep readers waiting. It goes on."""

    def query_table(self, relation: Relation, clauses: str) -> list[Row]:
        """Gives `select *` of a small table of ours, or nothing if it is not there. The clauses read no other."""

        def ask() -> list[Row]:
            return self.query(f"select * from {relation} {clauses}") if self.exists(relation) else []

        return [dict(row) for row in self.memory.recall(relation.name, (relation, clauses), ask)]

    def batches(self, native_query: str) -> "pa.RecordBatchReader":
        """Streams a query whose columns are all text. Send no other statement until it ends."""
        import pyarrow as pa

        rows = self.stream(native_query)
        schema = pa.schema([(name, pa.string()) for name in next(rows)])
        chunks = iter(lambda: list(itertools.islice(rows, BATCH_ROWS)), [])
        made = (pa.record_batch(list(map(list, zip(*chunk, strict=True))), schema=schema) for chunk in chunks)
        return pa.RecordBatchReader.from_batches(schema, made)

    def read_frame(self, sql: str) -> "pd.DataFrame":
        import pandas as pd
        import pyarrow as pa

        rows = self.query(sql)
        if not rows:
            return pd.DataFrame(columns=[column.name for column in self.query_columns(self.translate(sql))])
        return pa.Table.from_pylist(rows).to_pandas(types_mapper=pd.ArrowDtype)

    @abstractmethod
    def write_frame(self, relation: Relation, frame: "pd.DataFrame", computed: Mapping[str, str]) -> None:
        """Replaces a table with the frame, followed by columns computed by SQL expressions."""

    @abstractmethod
    def _create_scratch(self, name: str, native_query: str) -> Relation: ...

    def scratch(self, query: str, *, lasting: bool = False) -> Relation:
        """Stores a query's rows until the enclosing `scratch_space` ends or, if `lasting`, the connection does."""
        with self.memory.sparing(TABLES, VIEWS):
            relation = self._create_scratch(f"scratch_{uuid.uuid4().hex}", self.translate(query))
        (self._lasting_scratch if lasting else self._scratch).append(relation)
        return relation

    def scratch_from(self, batches: Callable[[], "pa.RecordBatchReader"]) -> Relation | str:
        """Stores a stream as `scratch` does a query. Gives a table expression."""
        with self.staged(batches) as scan:
            return self.scratch(f"select * from {scan()} as staged")

    @contextmanager
    def scratch_space(self) -> Iterator[None]:
        outer, self._scratch = self._scratch, []
        try:
            yield
            if self._scratch:
                with self.memory.sparing(TABLES, VIEWS):
                    self._drop_scratch(self._scratch)
                self._scratch = []
        finally:
            self._scratch = outer + self._scratch  # after a failure, closing the connection drops them

    def _drop_scratch(self, tables: Sequence[Relation]) -> None:
        for table in tables:
            self.execute(f"drop table if exists {table}")

    def store_temporarily(self, name: str, native_query: str) -> int | None:
        """Makes a table that only this connection sees, and counts its rows. Gives None where it cannot."""
        return None

    def create_schema(self, relation: Relation) -> None:
        """Makes sure of the schema that `relation` belongs in."""
        if not (self.memory.is_on and self.names(relation)):
            self._create_schema(relation)

    def _create_schema(self, relation: Relation) -> None:
        self.execute(f"create schema if not exists {Relation('', relation.schema, relation.catalog)}")

    def drop_schema(self, schema: str) -> None:
        self.execute(f"drop schema if exists {quote(schema)} cascade")

    def create_table(self, relation: Relation, columns: Sequence[Column]) -> None:
        self.create_schema(relation)
        definitions = ", ".join(f"{quote(column.name)} {column.type}" for column in columns)
        self.execute(f"create table if not exists {relation} ({definitions})")

    def fit_table(self, relation: Relation, columns: Sequence[Column]) -> None:
        """Makes a table of ours, or adds the columns that it lacks. Their types are the engine's own."""
        stored = self.columns(relation)
        missing = [c for c in columns if c.name not in {column.name for column in stored or ()}]
        if stored is None:
            self.create_schema(relation)
        if missing:
            self._define(relation, [f"{column.name} {column.type}" for column in missing], is_new=stored is None)

    def _define(self, relation: Relation, definitions: Sequence[str], *, is_new: bool) -> None:
        if is_new:
            self.run(f"create table {self.name(relation)} ({', '.join(definitions)})")
        for definition in () if is_new else definitions:
            self.run(f"alter table {self.name(relation)} add column {definition}")

    def native_type(self, type_: str) -> str:
        """Gives the engine's name for a type of our own SQL."""
        return self.translate(f"cast(null as {type_})")[len("cast(null as ") : -1]

    def add_columns(self, relation: Relation, columns: Sequence[Column]) -> None:
        for column in columns:
            self.execute(f"alter table {relation} add column {quote(column.name)} {column.type}")

    def add_computed_column(self, relation: Relation, column: Column, sql: str) -> None:
        """Gives a table a last column, with the expression's value in every row."""
        self.replace_table(relation, f"select *, {sql} as {quote(column.name)} from {relation}")

    def drop_column(self, relation: Relation, name: str) -> str | None:
        """Drops a column, and says what else had to change about the table, if anything."""
        self.execute(f"alter table {relation} drop column {quote(name)}")
        return None

    def drop_for_replacing(self, relation: Relation, *, is_view: bool) -> None:
        """Clears a name that a table or a view may have, for either to take it in the same transaction."""
        self.execute(f"drop {'view' if is_view else 'table'} if exists {relation}")

    def replace_table(self, relation: Relation, query: str) -> None:
        self.run(f"create or replace table {self.name(relation)} as {self.translate(query)}")

    def replace_view(self, relation: Relation, query: str) -> None:
        with self.memory.sparing(*([TABLES] if self.memory.is_on and self.exists(relation) else ())):
            self._replace_view(relation, self.translate(query))

    def _replace_view(self, relation: Relation, native_query: str) -> None:
        self.run(f"create or replace view {self.name(relation)} as {native_query}")

    def append(self, relation: Relation, columns: Sequence[Column], rows: Sequence[Mapping[str, object]]) -> None:
        """Adds a few rows, as for the ledger, in one statement. A missing value is NULL."""
        if rows:
            names = quote_all(column.name for column in columns)
            self.execute(f"insert into {relation} ({names}) values {self._values(columns, rows)}")

    def _values(self, columns: Sequence[Column], rows: Sequence[Mapping[str, object]]) -> str:
        return ", ".join(
            "(" + ", ".join(f"cast({literal(row.get(column.name))} as {column.type})" for column in columns) + ")"
            for row in rows
        )

    def delete(self, relation: Relation, test: str) -> None:
        """Removes rows for good. Only erasure and retention may do this to history."""
        self.execute(f"delete from {relation} where {test}")

    def clear_remnants(self, project: ProjectConfig) -> list[str]:
        """Removes deleted values from storage, once this connection is closed. Returns where they may still linger."""
        return [self.can.remnants]
