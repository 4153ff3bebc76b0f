"""Declares the core of an engine: how it takes a statement, and how it lists its tables.

Our own SQL is written once, in DuckDB's dialect, and `translate` puts it in the engine's. A model's SQL is in the
engine's already: pass it as `Native`, or to a parameter whose name starts with `native`.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from breadcrumbs.engines.memory import Memory
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, Relation

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]
BATCH_ROWS = 10_000


class Native(str):
    """SQL in the engine's own dialect, which is sent as it is. Joined to other text, it is a plain `str` again."""


def distinct_names(names: Iterable[str]) -> list[str]:
    """Numbers the names that repeat, so that a Row loses no column."""
    taken: dict[str, None] = {}
    for name in names:
        spellings = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(1)))
        taken[next(spelling for spelling in spellings if spelling not in taken)] = None
    return list(taken)


class Connection(ABC):
    """Sends statements to an engine, and reads its catalog."""

    dialect: str  # sqlglot's name for it
    memory: Memory  # which is told of each statement

    @abstractmethod
    def run(self, native_sql: str) -> list[Row]:
        """Runs one statement. Structs come back as dicts, and instants as naive UTC."""

    @abstractmethod
    def _translate(self, sql: str) -> str: ...

    @abstractmethod
    def only_reads(self, native_sql: str) -> bool:
        """Whether this is a single statement that changes nothing."""

    @abstractmethod
    def columns(self, relation: Relation) -> list[Column] | None:
        """Lists a table's or a view's columns, with the engine's own types. Gives None if there is no such relation."""

    @abstractmethod
    def names(self, relation: Relation) -> set[str]:
        """Lists the tables and views in a relation's schema, in lower case."""

    @abstractmethod
    def staged(self, batches: Callable[[], "pa.RecordBatchReader"]) -> AbstractContextManager[Callable[[], str]]:
        """Lets the engine read a stream. Each call of the result gives a table expression that is good for one scan."""

    def stream(self, native_query: str) -> Iterator[Sequence[Any]]:
        """Yields a query's column names, then each row. Send no other statement until it ends."""
        rows = self.run(native_query)
        yield list(rows[0]) if rows else [column.name for column in self.query_columns(native_query)]
        yield from (tuple(row.values()) for row in rows)

    def query_columns(self, native_query: str) -> list[Column]:
        described = self.run(f"describe select * from (\n{native_query}\n) as described")
        return [Column(*list(row.values())[:2]) for row in described]

    def transaction(self) -> AbstractContextManager[None]:
        """Commits all or nothing where the engine `has_transactions`. Elsewhere each statement stands alone."""
        return nullcontext()

    def translate(self, sql: str) -> Native:
        """Puts a statement or an expression of ours in the engine's dialect."""
        return sql if isinstance(sql, Native) else Native(self._translate(sql))

    def name(self, relation: Relation) -> str:
        """Gives a relation's name for use in native SQL."""
        return dialect_named(self.dialect).relation_name(relation)

    def quote(self, name: str) -> str:
        """Gives a column's name for use in native SQL."""
        return dialect_named(self.dialect).quote(name)

    def execute(self, sql: str) -> None:
        self.run(self.translate(sql))

    def query(self, sql: str) -> list[Row]:
        return self.run(self.translate(sql))

    def value(self, sql: str) -> Any:
        """Gives the first column of the first row, or None."""
        return next(iter(self.first_column(self.translate(sql))), None)

    def first_column(self, native_query: str) -> list[Any]:
        return [next(iter(row.values())) for row in self.run(native_query)]

    def describe(self, relation: Relation) -> list[Column]:
        """Lists the columns of a relation that is known to be there."""
        return self.columns(relation) or []

    def exists(self, relation: Relation) -> bool:
        return self.columns(relation) is not None
