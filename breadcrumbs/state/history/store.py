"""Defines one dataset's append-only tables, and the SQL that reads them as of a ledger position.

versions   one row of values per surrogate key. A row that is not `live` only remembers what a delivery said.
ends       a version's `valid_to`. The last one counts; none means open, and `valid_from` means it was never true.
mentions   for each record that a delivery brought, its line and the version that has its values; see `mentions.py`.
           `file` is NULL where the delivery is a single file, which saves writing its name a million times.
rejects    quarantined records.
"""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.sameness import exact, same_value
from breadcrumbs.sql.text import Column, Relation, literal, quote
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.layout import Layout
from breadcrumbs.state.ledger.journal import Delivery, Journal

OPEN = literal(dt.date(9999, 12, 31))
ORIGIN = {"file": "varchar", "line": "bigint", "upstream": "varchar[]"}
GOOD = "verb in ('upsert', 'delete')"  # the mentions that stand for good records
APPLIED = ("delivered", "accepted", "reloaded")
TABLES = {
    "versions": {"sk": "bigint", "valid_from": "date", "live": "boolean", "snapshot": "varchar", **ORIGIN},
    "ends": {"sk": "bigint", "valid_to": "date"},
    "mentions": {"sk": "bigint", "verb": "varchar", **ORIGIN},
    "rejects": {"snapshot": "varchar", **ORIGIN, "reasons": "varchar[]", "record": "varchar", "key_texts": "varchar[]"},
}
POINTERS = "pointers"  # the table that formats 1 and 2 have behind the PIT, until the dataset is next pinned
STORED = (*TABLES, POINTERS)


def stored_tables(contract: Contract) -> list[Relation]:
    return [contract.relation.suffixed(f"__{kind}") for kind in STORED]


def own_columns(kind: str) -> list[Column]:
    """Lists the columns that a kind of table has in every dataset."""
    return [Column(*column) for column in {"pos": "bigint", **TABLES[kind]}.items()]


class Store:
    """The history of one dataset."""

    def __init__(self, warehouse: Warehouse, contract: Contract, journal: Journal) -> None:
        self.warehouse, self.contract, self.journal = warehouse, contract, journal
        binding = self.layout_at(self.last_change(journal.position))
        self.layout = Layout(contract, self.layout_at(journal.position), binding)
        self.slots = [field.slot for field in contract.columns]
        self.key_slots = [field.slot for field in contract.key_fields]

    @classmethod
    def open(cls, warehouse: Warehouse, contract: Contract, position: int | None = None) -> "Store":
        return cls(warehouse, contract, Journal.read(warehouse, position))

    def layout_at(self, position: int) -> dict[str, Any]:
        entries = self.journal.of(self.contract.dataset, position)
        return next((entry.layout for entry in reversed(entries) if entry.layout), {})

    @property
    def exists(self) -> bool:
        return bool(self.layout.recorded)

    def relation(self, kind: str) -> Relation:
        return self.contract.relation.suffixed(f"__{kind}")

    def columns(self, kind: str) -> list[Column]:
        homes = [home for homes in self.layout.homes.values() for home in homes] if kind == "versions" else []
        return [*own_columns(kind), *homes]

    def table(self, kind: str) -> str:
        return str(self.relation(kind)) if self.exists else self.empty(kind)

    def empty(self, kind: str) -> str:
        return f"(select {', '.join(f'cast(null as {c.type}) as {c.name}' for c in self.columns(kind))} where false)"

    def counted(self, position: int) -> str:
        """Gives a test for the rows that count at a position. It is made of constants, so its answer never changes."""
        abandoned = self.journal.abandoned(position)
        return f"pos <= {position}" + (f" and pos not in ({listed(abandoned)})" if abandoned else "")

    def read(self, kind: str, position: int) -> str:
        return f"(select * from {self.table(kind)} as t where {self.counted(position)})"

    def values(self) -> str:
        return ", ".join(f"{self.layout.read(field)} as {field.slot}" for field in self.contract.columns)

    def versions(self, position: int) -> str:
        own = ", ".join(TABLES["versions"])
        return f"(select pos, {own}, {self.values()} from {self.table('versions')} as t where {self.counted(position)})"

    def ends(self, position: int, among: str | None = None) -> str:
        """Gives SQL for each version's latest `valid_to`. `among` is a query for the surrogate keys wanted."""
        only = f" where sk in ({among})" if among else ""
        return (
            f"(select sk, arg_max(valid_to, pos) as valid_to from {self.read('ends', position)} as e{only} group by sk)"
        )

    def rows(self, cut: dt.date, position: int) -> str:
        """Gives SQL for `sk` and the slots of the versions that were true on a date."""
        ended = f"select sk from {self.ends(position)} as e where valid_to <= {literal(cut)}"
        return (
            f"(select v.sk, {', '.join(self.slots)} from {self.versions(position)} as v "
            f"anti join ({ended}) as ended on ended.sk = v.sk where live and valid_from <= {literal(cut)})"
        )

    def named(self, rows: str) -> str:
        """Gives a query for rows of slots and `sk`, under the names that the user knows."""
        columns = ", ".join(f"r.{field.slot} as {quote(field.name)}" for field in self.contract.columns)
        return f"select {columns}, r.sk as {quote(self.contract.sk)} from {rows} as r"

    def same_value(self, field: DeclaredColumn, left: str, right: str) -> str:
        return same_values([field], left, right)

    def paired(self, rows: str) -> tuple[str, str]:
        """Gives the rows with what pairs an old one `o` with its new one `n`, and the test of that."""
        return rows, self.same_key("o", "n")

    def same_key(self, left: str, right: str) -> str:
        return same(self.key_slots, left, right)

    def applied(self, position: int | None = None) -> "list[Applied]":
        return applied(self.journal.tags(self.contract.dataset, position).values(), self.contract.terms.mode)

    def effective(self, position: int | None = None) -> list[Delivery]:
        return effective(self.journal.tags(self.contract.dataset, position).values(), self.contract.terms.mode)

    def tag_at(self, cut: dt.date, position: int) -> str | None:
        dates = [delivery.date for delivery in self.effective(position) if delivery.date and delivery.date <= cut]
        entries = reversed(self.journal.of(self.contract.dataset, position))
        return next(e.tag for e in entries if e.in_force and e.date == dates[-1]) if dates else None

    def last_change(self, position: int, cut: dt.date = dt.date.max) -> int:
        """Finds the last position, up to this one, at which the rows on or before a date could have changed."""
        entries = self.journal.of(self.contract.dataset, position)
        moves = (
            e for e in entries if e.in_force or e.event == "withdrawn" or (e.event in APPLIED and e.status == "loaded")
        )
        return max((e.position for e in moves if e.date and e.date <= cut), default=0)

    def prepare(self) -> bool:
        """Makes room for the contract's columns. Says whether the layout changed."""
        before, self.layout = self.layout.recorded, self.layout.grown()
        if self.layout.recorded == before:
            return False
        self._create_tables()
        return True

    def _create_tables(self) -> None:
        for kind in TABLES:
            stored = self.warehouse.columns(self.relation(kind))
            if stored is None:
                self.warehouse.create_table(self.relation(kind), self.columns(kind))
            elif missing := [c for c in self.columns(kind) if c.name not in {column.name for column in stored}]:
                self.warehouse.add_columns(self.relation(kind), missing)

    def append(self, kind: str, position: int, values: Mapping[str, str], source: str) -> None:
        """Adds the rows of `select <values> from <source>`. `values` is by column or slot; the others are NULL."""
        homes = {self.layout.home(field).name: values.get(field.slot) for field in self.contract.columns}
        given = {"pos": str(position), **homes, **values}
        columns = self.columns(kind)
        select = ", ".join(f"cast({given.get(c.name) or 'null'} as {c.type}) as {c.name}" for c in columns)
        self._insert(kind, columns, f"select {select} from {source}")

    def _insert(self, kind: str, columns: Sequence[Column], query: str) -> None:
        self.warehouse.execute(f"insert into {self.relation(kind)} ({', '.join(c.name for c in columns)}) {query}")


class Rehearsal(Store):
    """A store that keeps what is added to it in scratch tables, to see what a load would do."""

    def __init__(self, warehouse: Warehouse, contract: Contract, journal: Journal) -> None:
        super().__init__(warehouse, contract, journal)
        stored = Store(warehouse, contract, journal)
        self._stored = {kind: (stored.read(kind, journal.position), stored.columns(kind)) for kind in TABLES}
        self._added: dict[str, list[Relation]] = {kind: [] for kind in TABLES}

    def table(self, kind: str) -> str:
        table, stored = self._stored[kind]
        padded = ", ".join(c.name if c in stored else f"cast(null as {c.type}) as {c.name}" for c in self.columns(kind))
        parts = [f"select {padded} from {table} as t", *(f"select * from {added}" for added in self._added[kind])]
        return f"({' union all '.join(parts)})"

    def _create_tables(self) -> None:
        """A rehearsal creates none."""

    def _insert(self, kind: str, columns: Sequence[Column], query: str) -> None:
        self._added[kind].append(self.warehouse.scratch(query, lasting=True))


class Applied(NamedTuple):
    """A loaded delivery that has a say in the timeline."""

    delivery: Delivery
    place: int  # among its date's deliveries. A correction has the place of what it corrects
    corrections: int  # if it was replaced, by how many. It then speaks only for the keys that they all carry


def applied(tags: Iterable[Delivery], mode: str) -> list[Applied]:
    """Lists the deliveries that make the timeline, in the order in which they apply."""
    given = sorted((d for d in tags if d.kind != "restatement" and d.date), key=lambda d: (d.date, d.n))
    place: dict[str | None, int] = {}
    groups: dict[tuple[dt.date | None, int], list[Delivery]] = {}
    for delivery in given:
        place[delivery.tag] = 0 if mode == "snapshot" else place.get(delivery.replaces, delivery.n)
        if delivery.status == "loaded":
            groups.setdefault((delivery.date, place[delivery.tag]), []).append(delivery)
    replaced = {delivery.replaces for delivery in given if delivery.status == "loaded"}

    def is_replaced(delivery: Delivery) -> bool:
        return mode == "snapshot" or delivery.tag in replaced

    found = []
    for _, group in sorted(groups.items()):
        # A file that was read again does not keep, from its first reading, a record that is now in quarantine.
        last = {one.fingerprint: one for one in group if one.fingerprint}
        group = [one for one in group if last.get(one.fingerprint, one) is one or not is_replaced(one)]
        for index, delivery in enumerate(group, 1):
            later = group[index:] if is_replaced(delivery) else []
            if all(one.quarantined or one.blocked for one in later):  # only a broken record carries a key
                found.append(Applied(delivery, place[delivery.tag], len(later)))
    return found


def effective(tags: Iterable[Delivery], mode: str) -> list[Delivery]:
    """Lists the applied deliveries that no other has replaced."""
    return [one.delivery for one in applied(tags, mode) if not one.corrections]


def same(slots: Iterable[str], left: str, right: str) -> str:
    return balanced("and", [f"({left}.{slot} is not distinct from {right}.{slot})" for slot in slots] or ["true"])


def same_values(fields: Iterable[DeclaredColumn], left: str, right: str) -> str:
    """Gives a test that two rows hold the same values, and not just equal ones."""
    return balanced("and", [same_value(f"{left}.{f.slot}", f"{right}.{f.slot}", f.type) for f in fields])


def exact_slots(fields: Iterable[DeclaredColumn]) -> str:
    """Gives a list to group by, so that only rows with the same values fall together."""
    return ", ".join(part for field in fields for part in exact(field.slot, field.type))


def balanced(operator: str, tests: Sequence[str]) -> str:
    """Joins tests as a shallow tree, since engines limit how deep an expression may be."""
    if len(tests) <= 8:
        return f"({f' {operator} '.join(tests)})"
    half = len(tests) // 2
    return f"({balanced(operator, tests[:half])} {operator} {balanced(operator, tests[half:])})"


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(literal, values))


def count_of(test: str) -> str:
    return f"count(case when {test} then 1 end)"
