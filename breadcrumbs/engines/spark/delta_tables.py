"""Gives Spark and Databricks what Delta adds to a table: versions, a change feed, and rows that can be replaced."""

import copy
import datetime as dt
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from breadcrumbs.engines.base import Row, Warehouse
from breadcrumbs.engines.spark import delta
from breadcrumbs.engines.spark.delta import DeltaTable
from breadcrumbs.engines.spark.translation import backticked
from breadcrumbs.engines.table_version import TableVersion
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Column, Relation, quote

log = logging.getLogger(__name__)

KEPT_ANSWERS = 64
_answers: dict[tuple[object, str], list[Row]] = {}  # of all connections, since a run opens many


class DeltaWarehouse(Warehouse):
    """A connection to an engine whose tables may be Delta's."""

    table_format: str  # of the tables that we make: delta, or parquet where the server has no Delta

    def _delta(self, relation: Relation) -> DeltaTable | None:
        """A server with Delta may hold tables of other formats too."""
        return DeltaTable.find(self, relation) if self.table_format == "delta" else None

    def query_table(self, relation: Relation, clauses: str) -> list[Row]:
        """A run asks the same of the ledger many times, and asking whether it has changed starts no job."""
        table = self._delta(relation)
        if table is None:
            return super().query_table(relation, clauses)
        asked = (table.mark, clauses)
        if (rows := _answers.get(asked)) is None:
            if len(_answers) >= KEPT_ANSWERS:
                _answers.clear()
            rows = _answers[asked] = self.query(f"select * from {relation} {clauses}")
        return copy.deepcopy(rows)

    def table_version(self, relation: Relation, at: dt.datetime | None = None) -> TableVersion | None:
        try:
            return table.version(at) if (table := self._delta(relation)) else None
        except EngineError:  # a grant may cover the rows and not the log
            return None

    def why_unreadable(self, relation: Relation, version: TableVersion) -> str | None:
        table = self._delta(relation)
        if table is None or table.detail["id"] != version.table_id:
            return "its table has been dropped or made anew"
        numbered = f"select monotonically_increasing_id() as n from {self.at_version(relation, version)}"
        try:
            self.run(f"select max(n) from ({numbered})")  # a count is answered from the log, with the files gone
        except EngineError as error:
            if not any(sign in str(error) for sign in delta.GONE):
                raise
            return f"its version {version.number} is gone, taken by VACUUM or the log's retention"
        return None

    def change_feed(self, relation: Relation, after: int, until: int, columns: Sequence[str], net: str) -> str | None:
        table = self._delta(relation)
        return table.change_feed(after, until, columns, net) if table else None

    def add_computed_column(self, relation: Relation, column: Column, sql: str) -> None:
        if not self.can_change_rows(relation):
            super().add_computed_column(relation, column, sql)
            return
        # Replacing it would lose its partitions, properties and comments.
        self.add_columns(relation, [column])
        self.execute(f"update {relation} set {quote(column.name)} = {sql}")

    def can_change_rows(self, relation: Relation) -> bool:
        return self._delta(relation) is not None

    def replace_rows(self, relation: Relation, key: Sequence[str], keys: Relation, among: str, rows: str) -> None:
        columns = [backticked(column.name) for column in self.describe(relation)]
        named = [backticked(name) for name in key]
        held = self.fenced(self.translate(rows))
        self.run(delta.merge_sql(self.name(relation), columns, named, self.name(keys), held))

    def purge(self, relations: Callable[[], Iterable[Relation]]) -> list[str]:
        if self.table_format != "delta":
            return []
        left = []
        # With no retention, VACUUM would also take the files of a write that has not committed yet.
        with self.sole_writer(), self._without_retention():
            for relation in relations():
                try:
                    if table := self._delta(relation):
                        log.info("Purging the earlier versions of %s.", relation.label)
                        table.purge()
                except EngineError as error:
                    left.append(
                        f"earlier versions and deletion vectors of {relation.label}, until REORG TABLE ... APPLY "
                        f"(PURGE) and VACUUM: {str(error).splitlines()[0][:200]}"
                    )
        return [*left, delta.LOG_REMNANT]

    def _without_retention(self) -> AbstractContextManager[None]:
        """Lets VACUUM remove recent files, where a session can be told to."""
        return nullcontext()
