"""Compares two tables column by column: how many values changed, and a numeric column's totals."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.sameness import FLOAT, INTEGER
from breadcrumbs.sql.text import Column, quote
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.secrets import MASK

NUMBER = re.compile(rf"{INTEGER.pattern}|{FLOAT.pattern}|(decimal|numeric)(\([\d, ]+\))?", re.IGNORECASE)
WIDEST = "decimal(38, 0)"  # stands for whichever exact type the engine finds to hold both
Total = int | float | Decimal | str | None  # text only where it is masked


@dataclass(frozen=True)
class ColumnDifference:
    """One column on two sides. A side that lacks it has no type."""

    name: str
    changed: int | None  # values, in rows that kept their key. None where rows cannot be paired
    before: Total
    after: Total
    type_before: str | None
    type_after: str | None

    @property
    def differs(self) -> bool:
        return bool(self.changed) or self.before != self.after or self.type_before != self.type_after


@dataclass(frozen=True)
class Totals:
    """A table's columns, its count of rows, and the sum of each numeric column by its name in lower case."""

    columns: Sequence[Column] = ()
    rows: int | None = None
    sums: Mapping[str, Total] = field(default_factory=dict)

    @classmethod
    def of(cls, warehouse: Warehouse, record: Record) -> "Totals":
        """Measures a table. Where a sum overflows, the others are taken one by one."""
        numbers = [column for column in record.columns if NUMBER.fullmatch(column.type)]

        def measured(columns: Sequence[Column]) -> list[Any]:
            values = (f"cast({quote(c.name)} as double)" if FLOAT.fullmatch(c.type) else quote(c.name) for c in columns)
            sums = "".join(f", sum({value}) as c{n}" for n, value in enumerate(values))
            return list(warehouse.query(f"select count(*) as n{sums} from {record.relation}")[0].values())

        def alone(column: Column) -> Total:
            try:
                return measured([column])[1]
            except EngineError:
                return None

        try:
            rows, *sums = measured(numbers)
        except EngineError:
            rows, sums = measured([])[0], list(map(alone, numbers))
        return cls(record.columns, rows, {c.name.lower(): total for c, total in zip(numbers, sums, strict=True)})


def column_differences(
    before: Totals, after: Totals, values: Mapping[str, int | None] | None, *, came_or_went: bool = True
) -> list[ColumnDifference]:
    """Lists the columns of both sides. `values` counts the changed ones by column, where that is known."""
    old, new = ({column.name.lower(): column for column in side.columns} for side in (before, after))
    found = []
    for name, column in (new | {name: column for name, column in old.items() if name not in new}).items():
        changed = values.get(name, 0) if values is not None and name in old and name in new else None
        types = [side[name].type if name in side else None for side in (old, new)]
        # The same floating-point numbers may add up otherwise in another order.
        is_same = changed == 0 and not came_or_went and types[0] == types[1]
        totals = before.sums.get(name), (before if is_same else after).sums.get(name)
        found.append(ColumnDifference(column.name, changed, *totals, types[0], types[1]))
    return found


def masked_totals(columns: Sequence[ColumnDifference], pii: Collection[str]) -> list[ColumnDifference]:
    def masked(column: ColumnDifference) -> ColumnDifference:
        before, after = (None if total is None else MASK for total in (column.before, column.after))
        return replace(column, before=before, after=after)

    return [masked(column) if column.name.lower() in pii else column for column in columns]


def aligned(before: Record, after: Record, left_out: Collection[str] = ()) -> tuple[str, str, list[Column]]:
    """Gives a query of each table for the columns that both have, under one name and one type, and those columns.

    A column that was retyped is compared as a number if it is one on both sides, and otherwise as text.
    """
    old = {column.name.lower(): column for column in before.columns}
    pairs = [(old[name], new) for new in after.columns if (name := new.name.lower()) in old and name not in left_out]
    columns = [Column(new.name, _common_type(was.type, new.type)) for was, new in pairs]

    def query(side: int, record: Record) -> str:
        items = []
        for pair, common in zip(pairs, columns, strict=True):
            value, is_kept = quote(pair[side].name), common.type in (pair[side].type, WIDEST)
            items.append(f"{value if is_kept else f'cast({value} as {common.type})'} as {quote(common.name)}")
        return f"select {', '.join(items)} from {record.relation}"

    return query(0, before), query(1, after), columns


def _common_type(one: str, other: str) -> str:
    if one == other:
        return one
    if not (NUMBER.fullmatch(one) and NUMBER.fullmatch(other)):
        return "varchar"
    return "double" if FLOAT.fullmatch(one) or FLOAT.fullmatch(other) else WIDEST
