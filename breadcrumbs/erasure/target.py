"""Describes whom an erasure is to forget, and how."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import Column, Relation, literal, quote, quote_all


@dataclass(frozen=True)
class Target:
    """The subject of an erasure, and which of its columns are to go. Never log it."""

    datasets: Set[str]  # the names under which the subject's dataset is read
    key: Mapping[str, Any] = field(repr=False)
    values: Sequence[str] = field(repr=False)  # by which copies are recognised
    redacted: Sequence[str] = ()  # the columns to blank, in lower case. With none, the subject's rows go

    def test(self, columns: Iterable[Column]) -> str:
        """Gives SQL that is true for the subject's rows, in a table that has the key's columns."""
        types = {column.name: column.type for column in columns}
        parts = (f"{quote(n)} is not distinct from cast({literal(v)} as {types[n]})" for n, v in self.key.items())
        return f"({' and '.join(parts)})"

    def rows_left(self, warehouse: Warehouse, rows: Relation) -> str:
        """Gives a query for what the erasure leaves of a table that has the dataset's columns."""
        columns = warehouse.query_columns(f"select * from {warehouse.name(rows)}")
        names, is_theirs = [column.name for column in columns], self.test(columns)
        if not self.redacted:
            return f"select {quote_all(names)} from {rows} where not {is_theirs}"
        items = (
            f"case when not {is_theirs} then {quote(name)} end as {quote(name)}"
            if name.lower() in self.redacted
            else quote(name)
            for name in names
        )
        return f"select {', '.join(items)} from {rows}"
