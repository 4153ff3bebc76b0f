"""Works out the exact difference between two sets of rows, in the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.analysis.changes import NET, ROUTE
from breadcrumbs.sql.sameness import exact_columns, grouped_columns, same_value
from breadcrumbs.sql.text import Column, Relation, quote, quote_all
from breadcrumbs.state.ledger.builds import Record


@dataclass(frozen=True)
class Difference:
    """The rows in which two tables differ, and their counts."""

    rows: Relation  # each row that is there more or less often, with NET
    added: int
    changed: int  # keys that stayed with other values; without a key they count as removed and added
    removed: int
    columns: frozenset[str] | None  # in which changed keys differ
    has_null_key: bool = False
    routes: frozenset[int | None] = frozenset()  # of the rows that came, where `ROUTE` is compared
    values: Mapping[str, int] = field(default_factory=dict)  # by column in lower case: of how many changed keys

    @property
    def is_empty(self) -> bool:
        return not (self.added or self.changed or self.removed)

    @property
    def only_in_columns(self) -> frozenset[str] | None:
        """As in a Change: None if rows came or went, or took another route."""
        return None if self.added or self.removed or self.columns is None or ROUTE in self.columns else self.columns


def comparable(record: Record) -> tuple[str, list[Column]]:
    """A select list of a table's data and each row's route, and its columns."""
    route = f"({quote(record.capsule)}).route" if record.capsule else "cast(null as bigint)"
    names = quote_all(column.name for column in record.columns)
    return f"{names}, {route} as {ROUTE}", [*record.columns, Column(ROUTE, "bigint")]


def differing_rows(before: str, after: str, columns: Sequence[Column]) -> str:
    """A query for the rows that two queries do not have equally often."""
    names = quote_all(column.name for column in columns)
    return (
        f"select {grouped_columns(columns)}, cast(sum({NET}) as bigint) as {NET} from ("
        f"select {names}, -1 as {NET} from ({before}) as earlier union all "
        f"select {names}, 1 as {NET} from ({after}) as later) as sides "
        f"group by {exact_columns(columns)} having sum({NET}) <> 0"
    )


def same_key(key: Sequence[str], left: str, right: str) -> str:
    return " and ".join(f"{left}.{quote(name)} is not distinct from {right}.{quote(name)}" for name in key)


def difference(
    warehouse: Warehouse, before: str, after: str, columns: Sequence[Column], key: Sequence[str]
) -> Difference:
    return counted(warehouse, warehouse.scratch(differing_rows(before, after, columns), lasting=True), columns, key)


def counted(warehouse: Warehouse, rows: Relation, columns: Sequence[Column], key: Sequence[str]) -> Difference:
    """Counts what `differing_rows` gave."""
    has_null = " or ".join(["false", *(f"{quote(name)} is null" for name in key)])
    route = ROUTE if any(column.name == ROUTE for column in columns) else "cast(null as bigint)"
    totals = (
        f"select {route} as route, sum(greatest({NET}, 0)) as came, sum(greatest(-{NET}, 0)) as went, "
        f"count(case when {has_null} then 1 end) as unkeyed from {rows} group by 1"
    )
    found = warehouse.query(f"select * from ({totals}) as t cross join ({_changed_keys(rows, columns, key)}) as c")
    came, went, unkeyed = (int(sum(row[name] for row in found)) for name in ("came", "went", "unkeyed"))
    changed, names, values = found[0]["changed"] if found else 0, None, {}
    if key and came and went:
        values = {column.name.lower(): found[0][f"c{n}"] for n, column in enumerate(columns) if found[0][f"c{n}"]}
        names = frozenset(values)
    routes = frozenset(row["route"] for row in found if row["came"])
    return Difference(rows, came - changed, changed, went - changed, names, bool(unkeyed), routes, values)


def _changed_keys(rows: Relation, columns: Sequence[Column], key: Sequence[str]) -> str:
    """A query for how many keys have one row that went and one that came, and in how many each column differs."""
    if not key:
        return "select 0 as changed"
    paired = (
        f"select {quote_all(key)} from {rows} group by all having min({NET}) = -1 and max({NET}) = 1 and count(*) = 2"
    )
    sames = (same_value(f"b.{quote(column.name)}", f"a.{quote(column.name)}", column.type) for column in columns)
    differs = ", ".join(f"count(case when not {same} then 1 end) as c{n}" for n, same in enumerate(sames))
    return (
        f"select count(*) as changed, {differs} from ({paired}) as k "
        f"join {rows} as b on {same_key(key, 'k', 'b')} and b.{NET} < 0 "
        f"join {rows} as a on {same_key(key, 'k', 'a')} and a.{NET} > 0"
    )
