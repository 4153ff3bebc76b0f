"""Tells a real difference from one in the last digits of floating-point numbers, which the order of a sum can move."""

from collections.abc import Sequence, Set

from breadcrumbs.engines import Warehouse
from breadcrumbs.runs.compare.diff_rows import differing_rows
from breadcrumbs.sql.analysis.changes import NET
from breadcrumbs.sql.sameness import FLOAT, exact_columns, same_value
from breadcrumbs.sql.text import Column, quote, quote_all

TOLERANCE = {"double": 1e-12, "double precision": 1e-12, "float": 1e-6, "real": 1e-6}


def differ_in_last_digits(
    warehouse: Warehouse, before: str, after: str, columns: Sequence[Column], sums: Set[str] | None = None
) -> bool:
    """Whether two queries differ in nothing else. `sums` names, in lower case, the only columns that may differ."""
    with warehouse.scratch_space():
        others = beyond_last_digits(warehouse, differing_rows(before, after, columns), columns, sums)
        return others is not None and not warehouse.value(f"select count(*) from ({others}) as others")


def beyond_last_digits(warehouse: Warehouse, rows: str, columns: Sequence[Column], sums: Set[str] | None) -> str | None:
    """Gives a query for those of the `differing_rows` that differ in more, or None if no column has such digits.

    It pairs the rows that agree in all other columns, in the order of their floating-point numbers.
    """
    floats = [c for c in columns if FLOAT.fullmatch(c.type) and (sums is None or c.name.lower() in sums)]
    if not floats:
        return None
    rest = [column for column in columns if column not in floats]
    among = ", ".join(filter(None, [exact_columns(rest), NET]))
    place = f"row_number() over (partition by {among} order by {quote_all(column.name for column in floats)})"
    tests = [f"x.{NET} = -y.{NET}", "x.breadcrumbs_place = y.breadcrumbs_place"]
    tests += [same_value(f"x.{quote(column.name)}", f"y.{quote(column.name)}", column.type) for column in rest]
    for column in floats:
        x, y = (f"cast({side}.{quote(column.name)} as double)" for side in "xy")
        near = f"abs({x} - {y}) <= {TOLERANCE[column.type.lower()]} * least(abs({x}), abs({y}), 1e300)"
        tests.append(f"({x} is not distinct from {y} or {near})")
    placed = warehouse.scratch(f"select *, {place} as breadcrumbs_place from ({rows}) as differing")
    names = quote_all((column.name for column in columns), "x")
    pairs = f"{placed} as x left join {placed} as y on {' and '.join(tests)}"
    return f"select {names}, x.{NET} from {pairs} where y.{NET} is null"
