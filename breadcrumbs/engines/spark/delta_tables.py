"""Gives Spark and Databricks what Delta adds to a table: versions, a change feed, and rows that can be replaced."""

import copy
import datetime as dt
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.core import Row
from breadcrumbs.engines.parts import Dependents, Patching, TableVersion, Versions
from breadcrumbs.engines.spark import delta
from breadcrumbs.engines.spark.delta import DeltaTable
from breadcrumbs.engines.spark.translation import unless_absent
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Column, Relation, literal, quote

log = logging.getLogger(__name__)

KEPT_ANSWERS = 64
MOST_LISTED = 1_000  # values
_answers: dict[tuple[object, str], list[Row]] = {}  # of all connections, since a run opens many


class DeltaWarehouse(Warehouse):
    """A connection to an engine whose tables may be Delta's."""

    table_format: str  # of the tables that we make: delta, or parquet where the server has no Delta

    def __init__(self, ledger_schema: str) -> None:
        super().__init__(ledger_schema)
        self.versions, self.patching = DeltaVersions(self), DeltaPatching(self)
        self.dependents = SparkViews(self)

    def delta(self, relation: Relation) -> DeltaTable | None:
        """Finds a Delta table. A server with Delta may hold tables of other formats too."""
        return DeltaTable.find(self, relation) if self.table_format == "delta" else None

    def query_table(self, relation: Relation, clauses: str) -> list[Row]:
        """Gives the last answer again while the table has no new commit. Asking that starts no job."""
        table = None if self.memory.is_on else self.delta(relation)
        if table is None:
            return super().query_table(relation, clauses)
        asked = (table.mark, clauses)
        if (rows := _answers.get(asked)) is None:
            if len(_answers) >= KEPT_ANSWERS:
                _answers.clear()
            rows = _answers[asked] = self.query(f"select * from {relation} {clauses}")
        return copy.deepcopy(rows)

    def add_computed_column(self, relation: Relation, column: Column, sql: str) -> None:
        if not self.patching.can_change_rows(relation):
            super().add_computed_column(relation, column, sql)
            return
        # Replacing it would lose its partitions, properties and comments.
        self.add_columns(relation, [column])
        self.execute(f"update {relation} set {quote(column.name)} = {sql}")

    def without_retention(self) -> AbstractContextManager[None]:
        """Lets VACUUM remove recent files, where a session can be told to."""
        return nullcontext()


class SparkViews(Dependents):
    """Lists views a schema at a time. Spark drops none with a table."""

    def view_test(self) -> Callable[[Relation], bool]:
        @cache
        def names(schema: Relation) -> set[str]:
            with unless_absent():
                rows = self.connection.run(f"show views in {self.connection.name(schema)}")
                return {row["viewName"].lower() for row in rows if row["namespace"]}  # a temporary one has none
            return set()

        return lambda name: name.name.lower() in names(Relation("", name.schema, name.catalog))


class DeltaVersions(Versions):
    """Reads a Delta table's log and change feed."""

    connection: DeltaWarehouse

    def table_version(self, relation: Relation, at: dt.datetime | None = None) -> TableVersion | None:
        try:
            return table.version(at) if (table := self.connection.delta(relation)) else None
        except EngineError:  # a grant may cover the rows and not the log
            return None

    def why_unreadable(self, relation: Relation, version: TableVersion) -> str | None:
        table = self.connection.delta(relation)
        if table is None or table.detail["id"] != version.table_id:
            return "its table has been dropped or made anew"
        numbered = f"select monotonically_increasing_id() as n from {self.at_version(relation, version)}"
        try:
            # A count is answered from the log, with the files gone.
            self.connection.run(f"select max(n) from ({numbered})")
        except EngineError as error:
            if not any(sign in str(error) for sign in delta.GONE):
                raise
            return f"its version {version.number} is gone, taken by VACUUM or the log's retention"
        return None

    def change_feed(self, relation: Relation, after: int, until: int, columns: Sequence[str], net: str) -> str | None:
        table = self.connection.delta(relation)
        return table.change_feed(after, until, columns, net) if table else None

    def view_query(self, relation: Relation) -> str | None:
        with unless_absent():
            rows = self.connection.run(f"describe table extended {self.connection.name(relation)}")
            return next((row["data_type"] for row in reversed(rows) if row["col_name"] == "View Text"), None)
        return None

    def purge(self, relations: Callable[[], Iterable[Relation]]) -> list[str]:
        if self.connection.table_format != "delta":
            return []
        left = []
        # With no retention, VACUUM would also take the files of a write that has not committed yet.
        with self.connection.turns.sole_writer(), self.connection.without_retention():
            for relation in relations():
                try:
                    if table := self.connection.delta(relation):
                        log.info("Purging the earlier versions of %s.", relation.label)
                        table.purge()
                except EngineError as error:
                    left.append(
                        f"earlier versions and deletion vectors of {relation.label}, until REORG TABLE ... APPLY "
                        f"(PURGE) and VACUUM: {str(error).splitlines()[0][:200]}"
                    )
        return [*left, delta.LOG_REMNANT]


class DeltaPatching(Patching):
    """Replaces a Delta table's rows with one MERGE."""

    connection: DeltaWarehouse

    def can_change_rows(self, relation: Relation) -> bool:
        return self.connection.delta(relation) is not None

    def _listing(self, keys: Relation, name: str) -> str:
        """Lists the keys and their bounds as constants, by which Delta passes over files."""
        column = self.connection.quote(name)
        return f"concat(array(min({column}), max({column})), slice(collect_set({column}), 1, {MOST_LISTED + 1}))"

    def _filter(self, name: str, listed: list[Any]) -> str | None:
        # Only these come back exactly from a literal.
        if not all(type(one) is int or (type(one) is str and one.isascii() and one.isprintable()) for one in listed):
            return None
        low, high, *some = map(literal, listed)
        return f"t.{quote(name)} " + (f"between {low} and {high}" if some[MOST_LISTED:] else f"in ({', '.join(some)})")

    def replace_rows(
        self, relation: Relation, key: Sequence[str], keys: Relation, among: str, rows: str, filters: Sequence[str] = ()
    ) -> None:
        connection = self.connection
        columns = [connection.quote(column.name) for column in connection.describe(relation)]
        named, held = list(map(connection.quote, key)), connection.turns.fenced(connection.translate(rows))
        narrowed = list(map(connection.translate, filters))
        connection.run(
            delta.merge_sql(connection.name(relation), columns, named, connection.name(keys), held, narrowed)
        )
