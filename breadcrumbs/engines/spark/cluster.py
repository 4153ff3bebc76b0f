"""Does what Spark and Databricks share: their SQL, and working without transactions."""

import itertools
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.core import Row, distinct_names
from breadcrumbs.engines.memory import TABLES
from breadcrumbs.engines.spark import delta, translation
from breadcrumbs.engines.spark.delta_tables import DeltaWarehouse
from breadcrumbs.engines.spark.translation import is_not_found, unless_absent
from breadcrumbs.engines.spark.turns import Leases
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Column, Relation, literal, quote

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


UTC = ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")
ZONE, ESCAPES = "spark.sql.session.timeZone", "spark.sql.parser.escapedStringLiterals"
RESULT_SETTINGS = (ZONE, ESCAPES, "spark.sql.ansi.enabled", "spark.sql.caseSensitive")
LOCK_PATIENCE = 1800.0  # seconds
COMMIT_ATTEMPTS = 5
WRITERS_SCRATCH = "writer_"


class ClusterWarehouse(DeltaWarehouse):
    """A connection to Spark or Databricks."""

    turns: Leases

    def __init__(self, project: ProjectConfig, patience: float | None) -> None:
        super().__init__(project.settings.ledger_schema)
        self.project = project
        patience = LOCK_PATIENCE if patience is None else patience
        self.turns = Leases(self, project, patience, lambda: closing(type(self)(project, None)), self._clear_up)
        self._schemas: set[tuple[str | None, str]] = set()
        self._staged_scratch = ExitStack()

    @abstractmethod
    def _send(self, sql: str) -> tuple[list[str], Sequence[Sequence[Any]]]:
        """Runs one statement, and gives the names and rows of its result as the server printed them."""

    @abstractmethod
    def stage(self, name: str, batches: "pa.RecordBatchReader") -> AbstractContextManager[str]:
        """Writes Parquet where the cluster can read it, and gives its path until it is removed."""

    @abstractmethod
    def clear_staging(self, prefix: str) -> None: ...

    def run(self, native_sql: str) -> list[Row]:
        query = translation.bare_query(native_sql, self.dialect)
        if query is None:
            self.memory.note(native_sql)
            names, rows = self._commit(native_sql)
            return [dict(zip(distinct_names(names), row, strict=True)) for row in rows]
        return translation.typed_rows(self._send(translation.as_json(query))[1])

    def _commit(self, sql: str) -> tuple[list[str], Sequence[Sequence[Any]]]:
        """Sends a statement, and again if it lost to another writer's commit."""
        attempts = itertools.count(1)
        while True:
            try:
                return self._send(sql)
            except EngineError as error:
                self.turns.raise_if_lost(sql, error)
                if next(attempts) == COMMIT_ATTEMPTS or not any(sign in str(error) for sign in delta.CONFLICTS):
                    raise

    def query_columns(self, native_query: str) -> list[Column]:
        described = self._send(f"describe query {native_query}")[1]
        names, types = [row[0] for row in described], [row[1] for row in described]
        # `describe` cuts a wide struct short, and `typeof` does not.
        if cut := [index for index, text in enumerate(types) if "more field" in text]:
            asked = ", ".join(f"typeof(first(c{index}))" for index in cut)
            slots = ", ".join(f"c{index}" for index in range(len(names)))
            [whole] = self._send(f"select {asked} from (\n{native_query}\n) as result ({slots}) where false")[1]
            for index, text in zip(cut, whole, strict=True):
                types[index] = text
        return list(map(Column, names, types))

    def version(self) -> str:
        return str(self._send("select version()")[1][0][0])

    def _translate(self, sql: str) -> str:
        return translation.translate(sql, self.dialect)

    def only_reads(self, native_sql: str) -> bool:
        return translation.only_reads(native_sql, self.dialect)

    def names(self, relation: Relation) -> set[str]:
        schema = self.name(Relation("", relation.schema, relation.catalog))

        def ask() -> set[str]:
            with unless_absent():
                return {list(row.values())[1].lower() for row in self.run(f"show tables in {schema}")}
            return set()

        return set(self.memory.recall(TABLES, schema, ask))

    def exists(self, relation: Relation) -> bool:
        return relation.name.lower() in self.names(relation)

    def columns(self, relation: Relation) -> list[Column] | None:
        with unless_absent():
            return self.query_columns(f"select * from {self.name(relation)}")
        return None

    def _create_schema(self, relation: Relation) -> None:
        if (relation.catalog, relation.schema) not in self._schemas:
            super()._create_schema(relation)
            self._schemas.add((relation.catalog, relation.schema))

    def drop_schema(self, schema: str) -> None:
        super().drop_schema(schema)
        self._schemas.clear()

    def _definitions(self, columns: Sequence[Column]) -> str:
        created = self.translate(f"create table t ({', '.join(f'{quote(c.name)} {c.type}' for c in columns)})")
        return created[created.index("(") :]

    def create_table(self, relation: Relation, columns: Sequence[Column]) -> None:
        self.create_schema(relation)
        self._create(
            f"create table if not exists {self.name(relation)} {self._definitions(columns)}", "", delta.APPENDED
        )

    def _create(self, head: str, tail: str, *properties: str) -> None:
        """Sends a `create table` in our format. The properties are Delta's."""
        listed = f" tblproperties ({', '.join(properties)})" if properties and self.table_format == "delta" else ""
        try:
            self.run(f"{head} using {self.table_format}{listed} {tail}")
        except EngineError as error:
            if "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAME" not in str(error) or delta.COLUMN_MAPPING in properties:
                raise
            self._create(head, tail, *properties, delta.COLUMN_MAPPING)

    def add_columns(self, relation: Relation, columns: Sequence[Column]) -> None:
        self.run(f"alter table {self.name(relation)} add columns {self._definitions(columns)}")

    def _define(self, relation: Relation, definitions: Sequence[str], *, is_new: bool) -> None:
        if is_new:
            self._create(f"create table {self.name(relation)} ({', '.join(definitions)})", "", delta.APPENDED)
        else:
            self.run(f"alter table {self.name(relation)} add columns ({', '.join(definitions)})")

    def drop_column(self, relation: Relation, name: str) -> str | None:
        table = self.delta(relation)
        if table is None:
            self._swap_in(relation, f"select * except ({self.quote(name)}) from {self.name(relation)}")
            return "It was copied for that, without any partitions or properties."
        if not table.maps_columns:
            self.run(f"alter table {table.name} set tblproperties ({delta.COLUMN_MAPPING})")
        super().drop_column(relation, name)
        return (
            None if table.maps_columns else "Column mapping was switched on for that, which its readers must support."
        )

    def drop_for_replacing(self, relation: Relation, *, is_view: bool) -> None:
        """Drops nothing. That would take its grants and versions, and could not be undone if the build failed."""

    def _replace_view(self, relation: Relation, native_query: str) -> None:
        """Alters the view where it can. On Databricks, `create or replace` would drop its grants."""
        try:
            self.run(f"alter view {self.name(relation)} as {native_query}")
        except EngineError as error:
            if not is_not_found(error) or self.exists(relation):
                raise
            super()._replace_view(relation, native_query)

    def _takes_rows_of(self, relation: Relation, native_query: str) -> bool:
        """Whether overwriting the table would do. That keeps its constraints, properties and comments."""
        if not (table := self.delta(relation)):
            return False
        # An overwrite may leave the partitions that get no new rows.
        if not table.is_partitioned and self.columns(relation) == self.query_columns(native_query):
            return True
        if names := ", ".join(table.constraints):
            raise EngineError(f"{relation.label} was not replaced, since that would drop its constraints: {names}.")
        return False

    def replace_table(self, relation: Relation, query: str) -> None:
        native_query: str = self.translate(query)
        if self._takes_rows_of(relation, native_query):
            self.run(f"insert overwrite table {self.name(relation)} {self.turns.fenced(native_query)}")
            return
        native_query = self.turns.fenced(native_query)
        try:
            if self.table_format == "delta":
                self._create(f"create or replace table {self.name(relation)}", f"as {native_query}")
                return
        except EngineError as error:
            if "DELTA_NOT_A_DELTA_TABLE" not in str(error):
                raise
        self._swap_in(relation, native_query)

    def _swap_in(self, relation: Relation, native_query: str) -> None:
        # Parquet tables cannot be replaced, and the query may read the old one.
        fresh = self.name(relation.suffixed("__next"))
        self.run(f"drop table if exists {fresh}")
        self.run(f"create table {fresh} using parquet as {native_query}")
        self.run(f"drop table if exists {self.name(relation)}")
        self.run(f"alter table {fresh} rename to {self.name(relation)}")

    def append(self, relation: Relation, columns: Sequence[Column], rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            # One file, which appears all at once.
            values = self.translate(f"select * from (values {self._values(columns, rows)}) as v")
            names = ", ".join(self.quote(column.name) for column in columns)
            held = self.turns.fenced(values)
            self.run(f"insert into {self.name(relation)} ({names}) select /*+ coalesce(1) */ * from ({held}) as v")

    def delete(self, relation: Relation, test: str) -> None:
        if self.patching.can_change_rows(relation):
            super().delete(relation, test)
        elif self.value(f"select count(*) from {relation} where {test}"):
            # The survivors are whole under this name before the table is touched, so a kill loses none.
            survivors = Relation(self.ledger_schema, f"survivors_{uuid.uuid4().hex}")
            self.replace_table(survivors, f"select * from {relation} where not coalesce({test}, false)")
            owed = (
                f"select {literal([relation.catalog or '', relation.schema, relation.name, survivors.name])} as names"
            )
            self.replace_view(self._rewrite_note, owed)
            self._finish_rewrite()

    @property
    def _rewrite_note(self) -> Relation:
        return Relation(self.ledger_schema, "rewrite_in_progress")

    def _finish_rewrite(self) -> None:
        catalog, schema, name, source = self.value(f"select names from {self._rewrite_note}")
        survivors = self.name(Relation(self.ledger_schema, source))
        self.run(
            f"insert overwrite table {self.name(Relation(schema, name, catalog or None))} select * from {survivors}"
        )
        self.run(f"drop view {self.name(self._rewrite_note)}")
        self.run(f"drop table {survivors}")

    def _create_scratch(self, name: str, native_query: str) -> Relation:
        relation = Relation(self.ledger_schema, self._owned(name))
        self.create_schema(relation)
        self._store_scratch(relation, native_query)
        return relation

    def _store_scratch(self, relation: Relation, native_query: str) -> None:
        self._create(f"create table {self.name(relation)}", f"as {native_query}")

    def _owned(self, name: str) -> str:
        """Marks what a writer makes, so that the next writer can clear up after a killed one."""
        return WRITERS_SCRATCH + name if self.turns.writing else name

    def scratch_from(self, batches: Callable[[], "pa.RecordBatchReader"]) -> str:
        """Has the staged file read where it is."""
        return self._staged_scratch.enter_context(self.staged(batches))()

    @contextmanager
    def scratch_space(self) -> Iterator[None]:
        outer, self._staged_scratch = self._staged_scratch, ExitStack()
        try:
            with self._staged_scratch, super().scratch_space():
                yield
        finally:
            self._staged_scratch = outer

    def drop_scratch(self) -> None:
        with suppress(EngineError), self._staged_scratch:  # the connection may be what failed
            for relation in (*self._scratch, *self._lasting_scratch):
                self.run(f"drop table if exists {self.name(relation)}")

    @contextmanager
    def staged(self, batches: Callable[[], "pa.RecordBatchReader"]) -> Iterator[Callable[[], str]]:
        with self.stage(self._owned(f"{uuid.uuid4().hex}.parquet"), batches()) as path:
            yield lambda: f"parquet.{quote(path)}"

    def write_frame(self, relation: Relation, frame: "pd.DataFrame", computed: Mapping[str, str]) -> None:
        import pyarrow as pa

        def for_spark(kind: Any) -> Any:
            return (
                pa.timestamp("us", "UTC") if pa.types.is_timestamp(kind) else pa.string() if kind == pa.null() else kind
            )

        table = pa.Table.from_pandas(frame, preserve_index=False)
        table = table.cast(pa.schema([(field.name, for_spark(field.type)) for field in table.schema]))
        added = "".join(f", {sql} as {quote(name)}" for name, sql in computed.items())
        self.create_schema(relation)
        with self.staged(table.to_reader) as scan:
            self.replace_table(relation, f"select *{added} from {scan()}")

    def close(self) -> None:
        """Ends the session, where the engine has those."""

    def _clear_up(self) -> None:
        found = self.names(self._rewrite_note)
        if self._rewrite_note.name in found:
            self._finish_rewrite()
        for name in found:
            if name.startswith((WRITERS_SCRATCH + "scratch_", "survivors_")):
                self.run(f"drop table if exists {self.name(Relation(self.ledger_schema, name))}")
        self.clear_staging(WRITERS_SCRATCH)
