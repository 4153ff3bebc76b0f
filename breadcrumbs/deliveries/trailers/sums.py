"""Counts and adds up, in the engine, the records between the rows that may be trailers."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Context, Decimal

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.contract import DeclaredColumn
from breadcrumbs.state.history.store import count_of, listed
from breadcrumbs.state.history.types import digits

Lines = Mapping[str, Sequence[int]]  # by file
LAST_LINE = 2**62
EXACT = Context(prec=100)


@dataclass(frozen=True)
class Sums:
    """The count and totals of some records. Like a sender's, they take in every record, good or not."""

    count: int = 0
    totals: Mapping[str, Decimal] = field(default_factory=dict)  # by slot
    addends: Mapping[str, int] = field(default_factory=dict)  # values that are not zero
    keyed: int = 0  # records whose key could be read

    def __add__(self, other: "Sums") -> "Sums":
        slots = {*self.totals, *other.totals}
        totals = {slot: EXACT.add(self.totals.get(slot, 0), other.totals.get(slot, 0)) for slot in slots}
        addends = {slot: self.addends.get(slot, 0) + other.addends.get(slot, 0) for slot in slots}
        return Sums(self.count + other.count, totals, addends, self.keyed + other.keyed)


Between = dict[tuple[str, int, bool], Sums]
Summer = Callable[[Lines, Sequence[DeclaredColumn]], Between]  # `sums_between`, for one delivery's rows


def summed(column: DeclaredColumn) -> str:
    """Gives SQL for a column's value, in a type whose sum cannot overflow."""
    if column.type == "varchar":
        return f"try_cast({column.slot} as decimal(30,10))"
    return f"cast({column.slot} as decimal(38,0))" if column.type == "bigint" else column.slot


def _bounded(column: DeclaredColumn) -> str:
    """Leaves out a value so large that the sum could overflow, since any file's last row may have its column summed."""
    if column.type == "double":
        return f"case when abs({column.slot}) < 1e290 then {column.slot} end"
    size = digits(column.type)
    return f"try_cast({column.slot} as decimal(30,{min(size[1], 18)}))" if size and sum(size) > 30 else summed(column)


def agrees(column: DeclaredColumn, total: Decimal, stated: Iterable[Decimal]) -> bool:
    is_rough = column.type == "double"
    return any(math.isclose(total, one, rel_tol=1e-12, abs_tol=1e-9) if is_rough else total == one for one in stated)


def among(lines: Lines, *, single: bool) -> str:
    """Gives a test for the judged rows on these lines."""
    tests = [
        f"line in ({listed(some)})" + ("" if single else f" and file = {literal(name)}")
        for name, some in lines.items()
        if some
    ]
    return f"(case {' '.join(f'when {test} then true' for test in tests)} else false end)" if tests else "false"


def sums_between(
    warehouse: Warehouse, rows: str, lines: Lines, columns: Sequence[DeclaredColumn], *, single: bool
) -> Between:
    """Gives the sums by file, by the next of its `lines` or `LAST_LINE`, and by whether they are that line's own."""

    def next_line(some: Sequence[int]) -> str:
        half = len(some) // 2
        if len(some) == 1:
            return str(some[0])
        return f"case when line <= {some[half - 1]} then {next_line(some[:half])} else {next_line(some[half:])} end"

    blocks = {name: next_line([*some, LAST_LINE]) for name, some in lines.items()}
    by_file = f"case file {' '.join(f'when {literal(name)} then {sql}' for name, sql in blocks.items())} end"
    block = next(iter(blocks.values())) if single else by_file
    values = "".join(f", case when whole then {_bounded(one)} end as {one.slot}" for one in columns)
    totals = "".join(
        f", sum({one.slot}) as {one.slot}, {count_of(f'{one.slot} <> 0')} as n_{one.slot}" for one in columns
    )
    found = warehouse.query(
        f"select file, block, block = line as own, count(*) as n, {count_of('keyed')} as keyed{totals} "
        f"from (select file, line, whole and keyed as keyed, {block} as block"
        f"{values} from {rows} as j where verdict in ('good', 'bad', 'dropped', 'blocked')) as j group by 1, 2, 3"
    )
    return {
        (row["file"] or next(iter(lines)), row["block"], row["own"]): Sums(
            row["n"],
            {one.slot: Decimal(str(row[one.slot] or 0)) for one in columns},
            {one.slot: row[f"n_{one.slot}"] for one in columns},
            row["keyed"],
        )
        for row in found
    }
