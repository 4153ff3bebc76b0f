"""Declares what every engine offers.

Our own SQL is written once, in DuckDB's dialect, and goes through `execute` and `query`, which translate it.
A model's SQL is already in the engine's dialect, and goes through `run`.
"""

import datetime as dt
import itertools
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.dependents import Dependents
from breadcrumbs.engines.table_version import TableVersion
from breadcrumbs.sql.text import Column, Relation, literal, quote, quote_all
from breadcrumbs.util.secrets import Secrets

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Row = dict[str, Any]
BATCH_ROWS = 10_000


def distinct_names(names: Iterable[str]) -> list[str]:
    """A result may name two columns alike; a Row must lose neither."""
    taken: dict[str, None] = {}
    for name in names:
        spellings = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(1)))
        taken[next(spelling for spelling in spellings if spelling not in taken)] = None
    return list(taken)


class Warehouse(Dependents):
    """An open connection to an engine."""

    dialect: str  # sqlglot's name for it
    has_transactions: bool  # several statements can commit as one
    most_compared = 1_000_000  # rows; a larger table with much to change is rebuilt without seeing what did
    runs_in_process = False  # so it takes this machine's time zone
    secrets = Secrets({}, b"")  # the project's, for the SQL that the ledger keeps without them
    remnants: str  # where deleted values may linger, for an erasure's report

    def __init__(self, ledger_schema: str) -> None:
        self.ledger_schema = ledger_schema
        self._scratch: list[Relation] = []
        self._lasting_scratch: list[Relation] = []

    @abstractmethod
    def run(self, native_sql: str) -> list[Row]:
        """One statement in the engine's own dialect. Structs come back as dicts, instants as naive UTC."""

    def stream(self, native_query: str) -> Iterator[Sequence[Any]]:
        """Yields a query's column names, then each row. Send no other statement until it ends."""
        rows = self.run(native_query)
        described = () if rows else self.run(f"describe query {native_query}")
        yield list(rows[0]) if rows else [next(iter(column.values())) for column in described]
        yield from (tuple(row.values()) for row in rows)

    def batches(self, native_query: str) -> "pa.RecordBatchReader":
        """Streams a query whose columns are all text. Send no other statement until it ends."""
        import pyarrow as pa

        rows = self.stream(native_query)
        schema = pa.schema([(name, pa.string()) for name in next(rows)])
        chunks = iter(lambda: list(itertools.islice(rows, BATCH_ROWS)), [])
        made = (pa.record_batch(list(map(list, zip(*chunk, strict=True))), schema=schema) for chunk in chunks)
        return pa.RecordBatchReader.from_batches(schema, made)

    def version(self) -> str:
        return self.value("select version()")

    @abstractmethod
    def translate(self, sql: str) -> str:
        """A statement or expression in DuckDB's dialect, in this engine's."""

    @abstractmethod
    def columns(self, relation: Relation) -> list[Column] | None:
        """None if there is no such table or view. Types are spelt as the engine spells them."""

    @abstractmethod
    def names(self, relation: Relation) -> set[str]:
        """The tables and views in a relation's schema, in lower case."""

    def is_own_catalog(self, catalog: str | None) -> bool:
        """Whether that is the catalog that holds the ledger."""
        return catalog is None

    def is_own_table(self, relation: Relation) -> bool:
        """Whether no other program can change the relation's rows while this connection is open."""
        return False

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        """Whether SQL means the same here, within `as_dbt`, as on a connection of dbt's."""
        return False

    def take_dbts_zone(self, project: ProjectConfig) -> None:
        """Has models' SQL run in dbt's time zone from now on, where ours is another and can be changed."""
        return

    def as_dbt(self, project: ProjectConfig) -> AbstractContextManager[None]:
        return nullcontext()

    def printing_alike(self, *, in_utc: bool) -> AbstractContextManager[None]:
        """Has values print in full and alike, whatever the server's settings. `in_utc` may change a view's rows."""
        return nullcontext()

    def reads_sql_as_dbt(self) -> bool:
        """Whether a model's SQL gives the rows here that it gives dbt, as a patch needs."""
        return True

    def default_config(self) -> dict[str, object]:
        """Gives the settings of a model with which dbt makes the table that `replace_table` makes."""
        return {}

    def result_settings(self, project: ProjectConfig) -> dict[str, str]:
        """Gives the settings under which dbt's SQL means what it does, where the engine can be set to them again."""
        return {}

    def defaults(self) -> dict[str, str]:
        """Gives the server's own settings that dbt's SQL runs under, and that may change its results."""
        return {}

    def relations(self, known: Iterable[Relation]) -> list[Relation]:
        """Lists the tables and views of every schema that the connection sees, and of those that hold the known."""
        schemas = {(relation.schema, relation.catalog) for relation in known}
        for row in self.run("show schemas"):
            # DuckDB lists those of every attached database, and Spark only names.
            schemas.add((row["schema_name"], row["database_name"]) if "database_name" in row else (*row.values(), None))
        return [
            Relation(schema, name, catalog)
            for schema, catalog in sorted(schemas, key=str)
            if schema != "information_schema"
            for name in sorted(self.names(Relation(schema, "", catalog)))
        ]

    def query_columns(self, native_query: str) -> list[Column]:
        described = self.run(f"describe select * from (\n{native_query}\n) as described")
        return [Column(*list(row.values())[:2]) for row in described]

    def store_temporarily(self, name: str, native_query: str) -> int | None:
        """Makes a table that only this connection sees, and counts its rows. Gives None where it cannot."""
        return None

    def write_mark(self, relation: Relation, view_sql: str | None = None) -> str | None:
        """Changes whenever the table's rows may have, or is None. A view has one only while its query is `view_sql`."""
        return None

    def table_mark(self, relation: Relation) -> str | None:
        """Changes with each write to a table that leaves a row behind or takes one away. It reads no value."""
        return None

    def primary_key(self, relation: Relation) -> list[str]:
        return []

    def lasting_type(self, type_: str) -> str:
        """Gives a native type that holds a column's values, and that its owner cannot drop or change."""
        return type_

    def column_collations(self, query: str) -> dict[str, str]:
        """Gives the collation of each of the query's text columns that has one, where its type does not say it."""
        return {}

    def table_version(self, relation: Relation, at: dt.datetime | None = None) -> TableVersion | None:
        """Gives the table's version now or at an instant, without a scan. None where the engine has none."""
        return None

    def at_version(self, relation: Relation, version: TableVersion) -> str:
        """Gives a native table name, which an alias may follow, for one of `table_version`'s answers."""
        return f"{self.name(relation)} version as of {version.number}"

    def why_unreadable(self, relation: Relation, version: TableVersion) -> str | None:
        """Says why the rows of an earlier version can no longer be read."""
        return "the engine keeps no earlier versions"

    def change_feed(self, relation: Relation, after: int, until: int, columns: Sequence[str], net: str) -> str | None:
        """Gives a query for the rows that came (1 in `net`) and went (-1). Running it fails if they are not kept."""
        return None

    def view_query(self, relation: Relation) -> str | None:
        """Gives a view's native query, where the engine has `table_version`."""
        return None

    @abstractmethod
    def only_reads(self, native_sql: str) -> bool:
        """Whether this is a single statement that changes nothing."""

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
    def staged(self, batches: Callable[[], "pa.RecordBatchReader"]) -> AbstractContextManager[Callable[[], str]]:
        """Lets the engine read a stream. Each call of the result gives a table expression that is good for one scan."""

    @abstractmethod
    def _create_scratch(self, name: str, native_query: str) -> Relation: ...

    def scratch(self, sql: str, *, lasting: bool = False) -> Relation:
        """Stores a query's rows until the enclosing `scratch_space` ends or, if `lasting`, the connection does."""
        return self.native_scratch(self.translate(sql), lasting=lasting)

    def native_scratch(self, native_query: str, *, lasting: bool = False) -> Relation:
        """As `scratch`, for a query in the engine's own dialect."""
        relation = self._create_scratch(f"scratch_{uuid.uuid4().hex}", native_query)
        (self._lasting_scratch if lasting else self._scratch).append(relation)
        return relation

    def scratch_from(self, batches: Callable[[], "pa.RecordBatchReader"]) -> Relation | str:
        """As `scratch`, for a stream. Gives a table expression."""
        with self.staged(batches) as scan:
            return self.scratch(f"select * from {scan()} as staged")

    @contextmanager
    def scratch_space(self) -> Iterator[None]:
        outer, self._scratch = self._scratch, []
        try:
            yield
            while self._scratch:
                self.execute(f"drop table if exists {self._scratch.pop()}")
        finally:
            self._scratch = outer + self._scratch  # after a failure, closing the connection drops them

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        """Keeps other loaders out. An engine that takes one writer at a time needs no more."""
        yield

    @contextmanager
    def sole_builder(self, target: str) -> Iterator[None]:
        """Keeps out the target's builds on other machines."""
        yield

    def fenced(self, native_query: str) -> str:
        """Gives a query whose rows are to be stored, in a form that fails once this writer has lost its turn."""
        return native_query

    def add_columns(self, relation: Relation, columns: Sequence[Column]) -> None:
        for column in columns:
            self.execute(f"alter table {relation} add column {quote(column.name)} {column.type}")

    def add_computed_column(self, relation: Relation, column: Column, sql: str) -> None:
        """Gives a table a last column, with the expression's value in every row."""
        self.replace_table(relation, self.translate(f"select *, {sql} as {quote(column.name)} from {relation}"))

    def drop_column(self, relation: Relation, name: str) -> str | None:
        """Returns what else had to change about the table, if anything."""
        self.execute(f"alter table {relation} drop column {quote(name)}")
        return None

    def can_change_rows(self, relation: Relation) -> bool:
        """Whether `update` and `replace_rows` work on the table."""
        return True

    def partly_hidden(self) -> list[Relation]:
        """The tables of which a policy may hide rows from this connection."""
        return []

    def why_not_patched(self, relation: Relation) -> str | None:
        """Says why `replace_rows` would fail on the table, or do more than replace its rows."""
        return None if self.can_change_rows(relation) else "this engine cannot replace rows in its table"

    def key_filters(self, keys: Relation, key: Sequence[str]) -> list[str]:
        """Gives tests that a row `t` with one of the keys passes, for an engine that pushes no join into its scans."""
        return []

    def replace_rows(self, relation: Relation, key: Sequence[str], keys: Relation, among: str, rows: str) -> None:
        """Deletes the rows that have one of the keys, and inserts a query's. All or nothing, within a `transaction`.

        `among` is the test that a row `t` has one of them.
        """
        self.execute(f"delete from {relation} as t where {among}")
        self.execute(f"insert into {relation} {rows}")

    def delete(self, relation: Relation, test: str) -> None:
        """Removes rows for good. Only erasure and retention may do this to history."""
        self.execute(f"delete from {relation} where {test}")

    def purge(self, relations: Callable[[], Iterable[Relation]]) -> list[str]:
        """Removes the earlier versions that the engine keeps of these tables. Returns those that it could not."""
        return []

    def clear_remnants(self, project: ProjectConfig) -> list[str]:
        """Removes deleted values from storage, once this connection is closed. Returns where they may still linger."""
        return [self.remnants]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing where the engine `has_transactions`; elsewhere each statement stands alone."""
        yield

    def commit_so_far(self) -> None:
        """Lets go of what the open transaction has locked, where it would keep readers waiting. It goes on."""
        return

    def execute(self, sql: str) -> None:
        self.run(self.translate(sql))

    def query(self, sql: str) -> list[Row]:
        return self.run(self.translate(sql))

    def query_table(self, relation: Relation, clauses: str) -> list[Row]:
        """Gives `select *` of a small table of ours, or nothing if it is not there. The clauses read no other."""
        return self.query(f"select * from {relation} {clauses}") if self.exists(relation) else []

    def value(self, sql: str) -> Any:
        """The first column of the first row, or None."""
        rows = self.query(sql)
        return next(iter(rows[0].values())) if rows else None

    def first_column(self, native_query: str) -> list[Any]:
        return [next(iter(row.values())) for row in self.run(native_query)]

    def describe(self, relation: Relation) -> list[Column]:
        """`columns`, for a relation that is known to be there."""
        return self.columns(relation) or []

    def collations(self, query: str) -> list[str]:
        """Lists how each text in the query's columns compares, unless all are plain or their types say it."""
        return []

    def exists(self, relation: Relation) -> bool:
        return self.columns(relation) is not None

    def create_schema(self, relation: Relation) -> None:
        """Makes sure of the schema that `relation` belongs in."""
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

    def drop_for_replacing(self, relation: Relation, *, is_view: bool) -> None:
        """Clears a name that a table or a view may have, for either to take it in the same transaction."""
        self.execute(f"drop {'view' if is_view else 'table'} if exists {relation}")

    def replace_table(self, relation: Relation, native_query: str) -> None:
        self.run(f"create or replace table {self.name(relation)} as {native_query}")

    def replace_view(self, relation: Relation, native_query: str) -> None:
        self.run(f"create or replace view {self.name(relation)} as {native_query}")

    def name(self, relation: Relation) -> str:
        """A relation's name for use in native SQL."""
        return str(relation)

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
