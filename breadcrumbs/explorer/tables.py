"""Reads a page of a table, or all its rows. The browser sends names and values, never SQL."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.explain import row_token_sql
from breadcrumbs.explorer.filters import CONTAINS, condition, is_number
from breadcrumbs.explorer.visit import TableVisit
from breadcrumbs.masking.constants import Constants
from breadcrumbs.sql.sameness import FLOAT, SIMPLE, sort_keys
from breadcrumbs.sql.text import Column, literal, quote
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.secrets import MASK

PAGE = 50
LONGEST_CELL = 500  # characters


class PageChoice(NamedTuple):
    """The order, filters and offset that a page asks for."""

    sort: str
    descending: bool
    filters: Mapping[str, str]  # what was typed, by column
    offset: int


def column_named(record: Record, name: str) -> Column:
    columns = {column.name: column for column in record.columns}
    if name not in columns:
        raise unknown(f"column of {record.name} named", name, columns)
    return columns[name]


@dataclass(frozen=True)
class Sheet:
    """What may be shown of a table, apart from its rows."""

    record: Record
    masked: frozenset[str]
    personal: frozenset[str]  # even where they are shown, their values stay out of addresses
    row_key: str
    constants: Constants
    about: Mapping[str, Any]

    def searchable(self, name: str) -> Column:
        """Finds a column to sort or search by. Refuses a masked one, since that would give its values away."""
        if name.lower() in self.masked:
            raise UsageError(
                f"{name} is masked, so {self.record.name} cannot be sorted or searched by it."
                " Start the explorer with --show-pii for that."
            )
        return column_named(self.record, name)

    def predicate(self, warehouse: Warehouse, typed: Mapping[str, str], bare: str = CONTAINS) -> str:
        """Writes what was typed about some columns as one condition, in the engine's dialect."""
        tests = (condition(self.searchable(name), text, bare) for name, text in typed.items() if text.strip())
        return " and ".join(map(warehouse.translate, tests))


def sheet(visit: TableVisit, name: str) -> Sheet:
    return visit.remember(("sheet", name), lambda: _sheet(visit, visit.find(name)))


def _sheet(visit: TableVisit, record: Record) -> Sheet:
    builds, masked, sql = visit.state.builds, visit.hidden_columns(record), visit.mask.sql(record)
    personal = builds.pii(record)
    columns = [
        {"name": one.name, "type": one.type, "is_number": is_number(one)}
        | {"masked": one.name.lower() in masked, "personal": one.name.lower() in personal}
        for one in record.columns
    ]
    about = {
        "columns": columns,
        "generation": visit.generation(record),
        "stale": visit.stale(record),
        "verified_for": builds.tags(record),
        "relation": record.relation.label,
        "sql": sql,
        "sql_is_masked": (sql or "").strip() != (record.sql or "").strip(),
        **{name: getattr(record, name) for name in ("name", "kind", "materialized", "built_by", "opaque")},
    }
    return Sheet(record, masked, personal, visit.row_key, visit.mask.constants(record), about)


class FilteredRows:
    """The rows of a table that a choice lets through, in its order."""

    def __init__(self, warehouse: Warehouse, table: Sheet, choice: PageChoice) -> None:
        self.warehouse, self.sheet, self.record, self.choice = warehouse, table, table.record, choice
        self.visible = [column for column in self.record.columns if column.name.lower() not in table.masked]
        tests = table.predicate(warehouse, choice.filters) or "true"
        self.source = f"from {warehouse.name(self.record.relation)} as shown where {tests}"
        self.sort = table.searchable(choice.sort) if choice.sort else None
        direction = "desc" if choice.descending else "asc"
        self.keys = [f"{self._named(self.sort)} {direction} nulls last"] if self.sort else []

    def _named(self, column: Column) -> str:
        return self.warehouse.translate(sort_keys([column], "shown"))

    def page(self) -> dict[str, Any]:
        record, warehouse, native = self.record, self.warehouse, self.warehouse.translate
        source, keys = self._narrowed()
        # Every column breaks ties, so that no row is on two pages.
        others = (column for column in self.visible if "map" not in column.type.lower() and column != self.sort)
        sorting = _order_by([*keys, *map(self._named, others)])
        # Only the page's rows are turned into text and hashed.
        items: list[str] = [native(_as_text(column) if column in self.visible else "null") for column in record.columns]
        items += [
            row_token_sql(record.columns, self.sheet.personal, warehouse.dialect, self.sheet.row_key),
            native(quote(record.capsule) if record.capsule else "null"),
        ]
        listed = ", ".join(f"{item} as shown_{n}" for n, item in enumerate(items))
        chosen = f"select * {source} {sorting} limit {PAGE} offset {self.choice.offset}"
        rows, seen, in_step = [], Counter[str](), cache(self.sheet.constants.in_step)
        for row in warehouse.run(f"select {listed} from ({chosen}) as shown {sorting}"):
            *cells, token, capsule = row.values()
            if capsule and capsule.get("ops"):
                capsule["ops"] = list(map(in_step, capsule["ops"]))
            rows.append({"cells": cells, "token": token, "copy": seen[token], "capsule": capsule})
            seen[token] += 1
        count = self.choice.offset + len(rows)
        if len(rows) == PAGE or (self.choice.offset and not rows):
            count = warehouse.run(f"select count(*) as n {self.source}")[0]["n"]
        return {**self.sheet.about, "rows": rows, "count": count, "page_size": PAGE}

    def _narrowed(self) -> tuple[str, list[str]]:
        """Leaves out the rows that sort after the page. Sorting one column is far cheaper than sorting whole rows."""
        if not (self.sort and (SIMPLE.fullmatch(self.sort.type) or FLOAT.fullmatch(self.sort.type))):
            return self.source, self.keys
        name, needed = self._named(self.sort), self.choice.offset + PAGE
        ends = self.warehouse.translate(
            "select cast(min(v) as varchar) as l, cast(max(v) as varchar) as h, count(v) as n"
        )
        [row] = self.warehouse.run(
            f"{ends} from (select {name} as v {self.source} order by {self.keys[0]} limit {needed}) as t"
        )
        if row["n"] < needed:
            return self.source, self.keys
        operator, last = (">=", row["l"]) if self.choice.descending else ("<=", row["h"])
        bound = f"cast({self.warehouse.translate(literal(last))} as {self.sort.type})"
        if row["l"] == row["h"]:  # the engine can then skip rows by the next column
            return f"{self.source} and {name} = {bound}", []
        return f"{self.source} and {name} {operator} {bound}", self.keys

    def stream(self) -> Iterator[Sequence[object]]:
        """Yields every row, with its values in their own types."""
        items = (quote(column.name) if column in self.visible else literal(MASK) for column in self.record.columns)
        listed = ", ".join(f"{self.warehouse.translate(item)} as shown_{n}" for n, item in enumerate(items))
        return islice(self.warehouse.stream(f"select {listed} {self.source} {_order_by(self.keys)}"), 1, None)


def _order_by(keys: Sequence[str]) -> str:
    return f"order by {', '.join(keys)}" if keys else ""


def _as_text(column: Column) -> str:
    """Writes SQL for a cell's text, cut to length, so that no digit is lost on the way through JavaScript."""
    text = f"cast({quote(column.name)} as varchar)"
    return f"case when length({text}) > {LONGEST_CELL} then substr({text}, 1, {LONGEST_CELL}) || '…' else {text} end"
