"""Stores each different capsule of a table once, and a number on each row. The table's name is then a view of both.

The warehouse's own catalog says which tables are stored so, and every change here is one transaction.
"""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.capsule import CAPSULE_TYPE
from breadcrumbs.sql.text import Relation, quote
from breadcrumbs.state.ledger.builds import key_of

NAMED = re.compile(r"\b(rows|capsules)__(\w+__[0-9a-f]{12})\b")


@dataclass(frozen=True)
class Numbered:
    """Some rows, and the capsules that they name by number."""

    rows: Relation  # the last column has the capsule's name, and holds its number
    capsules: Relation | str  # `number`, from 1 and without gaps, and `capsule`

    def whole(self, warehouse: Warehouse, columns: Sequence[str] = ()) -> str:
        """A query for the rows with their capsules. Unlike a join it keeps their order, and is free unless read."""
        *names, last = map(quote, columns or (column.name for column in warehouse.describe(self.rows)))
        listed = f"(select list(capsule order by number) from {self.capsules})"
        return f"select {''.join(f'r.{name}, ' for name in names)}{listed}[r.{last}] as {last} from {self.rows} as r"

    def counted(self, column: str) -> str:
        """A query for each capsule that rows have, under the column's name, with how many do as `n`."""
        counts = f"select {quote(column)} as number, count(*) as n from {self.rows} group by 1"
        return (
            f"select capsule as {quote(column)}, n from ({counts}) as counts left join {self.capsules} using (number)"
        )


@dataclass(frozen=True)
class Shared(Numbered):
    """The two tables behind a model with shared capsules."""

    capsules: Relation


def schema_of(warehouse: Warehouse) -> str:
    return f"{warehouse.ledger_schema}_rows"


def find_shared(warehouse: Warehouse, relation: Relation) -> Shared | None:
    return next((found for view, found in all_shared(warehouse).items() if _is_same(view, relation)), None)


def all_shared(warehouse: Warehouse) -> dict[Relation, Shared]:
    """Finds the two tables behind each view with shared capsules."""
    found = {}
    for view, sql in warehouse.dependents.views().items():
        named = dict(NAMED.findall(sql)) if "capsules__" in sql else {}
        if len(named) == 2 and named["rows"] == named["capsules"]:
            found[view] = _named(warehouse, named["rows"])
    return found


def emptied(warehouse: Warehouse) -> list[Relation]:
    """The views whose rows or capsules someone has dropped."""
    present = warehouse.names(Relation(schema_of(warehouse), ""))
    shared = all_shared(warehouse).items()
    return [view for view, stored in shared if not {stored.rows.name, stored.capsules.name} <= present]


def listing(capsules: Sequence[str]) -> str:
    """A query for a table of capsules, from their constants."""
    rows = ", ".join(f"({n}, cast({capsule} as {CAPSULE_TYPE}))" for n, capsule in enumerate(capsules, 1))
    return f"select * from (values {rows}) as listed (number, capsule)"


def number_rows(warehouse: Warehouse, table: Relation) -> Shared:
    """Gives scratch tables for one whose last column holds whole capsules."""
    return _split(warehouse, table, lambda _, query: warehouse.scratch(query))


@contextmanager
def replacing(warehouse: Warehouse, relation: Relation) -> Iterator[Shared]:
    """Gives the names of two new tables. Once the caller has made them, they are what `relation` shows."""
    # New names each time, so that a view that someone renamed keeps the rows that it had.
    stored = _named(warehouse, f"{re.sub('[^a-z0-9]+', '_', relation.name.lower())[:30]}__{uuid.uuid4().hex[:12]}")
    with warehouse.transaction():
        warehouse.create_schema(stored.rows)
        warehouse.create_schema(relation)
        yield stored
        with making_way(warehouse, relation):
            warehouse.replace_view(relation, stored.whole(warehouse))


def share(warehouse: Warehouse, relation: Relation, table: Relation | None = None) -> Shared:
    """Stores a table's capsules once. With `table`, it takes that one's rows."""
    with replacing(warehouse, relation) as stored:

        def create(part: str, query: str) -> Relation:
            warehouse.execute(f"create table {getattr(stored, part)} as {query}")
            return getattr(stored, part)

        return _split(warehouse, table or relation, create)


def make_inline(warehouse: Warehouse, relation: Relation) -> bool:
    """Puts the capsule on every row of an ordinary table. Returns whether it did. An `emptied` view is dropped."""
    if not (stored := find_shared(warehouse, relation)):
        return False
    is_whole = warehouse.exists(stored.rows) and warehouse.exists(stored.capsules)
    with making_way(warehouse, relation):
        if is_whole:
            warehouse.replace_table(relation, stored.whole(warehouse))
    return is_whole


@contextmanager
def making_way(warehouse: Warehouse, relation: Relation) -> Iterator[None]:
    """Lets the caller put a table or a view in the place of either, and then drops the rows that were behind it."""
    with warehouse.transaction():
        views = warehouse.dependents.views()
        own = {view: sql for view, sql in views.items() if _is_same(view, relation)}
        warehouse.drop_for_replacing(relation, is_view=bool(own))
        yield
        behind = _read_by(warehouse, own)
        ends = {table.name.partition("__")[2] for table in behind}  # far quicker to look for than the pattern
        others = {view: sql for end in ends for view, sql in views.items() if end in sql and view not in own}
        _drop(warehouse, behind - _read_by(warehouse, others))


def drop_unused(warehouse: Warehouse) -> None:
    """Drops the rows that no view shows any more, as after dbt or a person replaced or dropped one."""
    if not warehouse.can.shares_capsules:
        return
    schema = schema_of(warehouse)
    stored = {Relation(schema, name) for name in warehouse.names(Relation(schema, "")) if NAMED.fullmatch(name)}
    _drop(warehouse, stored and stored - _read_by(warehouse, warehouse.dependents.views()))


def _drop(warehouse: Warehouse, tables: set[Relation]) -> None:
    """Leaves any that someone's materialized view reads, which would go with it."""
    read = {table for view in warehouse.dependents.views_over(tables) for table in view.reads} if tables else set()
    for table in tables - read:
        warehouse.execute(f"drop table if exists {table}")


def _is_same(view: Relation, relation: Relation) -> bool:
    if view.name.lower() != relation.name.lower():
        return False
    return key_of(view) == key_of(replace(relation, catalog=relation.catalog or view.catalog))


def _read_by(warehouse: Warehouse, views: Mapping[Relation, str]) -> set[Relation]:
    return {Relation(schema_of(warehouse), found[0]) for sql in views.values() for found in NAMED.finditer(sql)}


def _named(warehouse: Warehouse, name: str) -> Shared:
    # Without a catalog, so that the view still works when the file is renamed or attached.
    return Shared(*(Relation(schema_of(warehouse), f"{part}__{name}") for part in ("rows", "capsules")))


def _split(warehouse: Warehouse, table: Relation, create: Callable[[str, str], Relation]) -> Shared:
    *names, last = (quote(column.name) for column in warehouse.describe(table))
    different = f"select distinct {last} as capsule from {table} where {last} is not null"
    numbered = f"select cast(row_number() over (order by capsule) as integer) as number, capsule from ({different})"
    capsules = create("capsules", numbered)
    # A join would not keep the rows in their order.
    place = f"list_position((select list(capsule order by number) from {capsules}), t.{last})"
    number = f"case when t.{last} is not null then {place} end as {last}"
    rows = create("rows", f"select {''.join(f't.{name}, ' for name in names)}{number} from {table} as t")
    return Shared(rows, capsules)
