"""Stores and reads a tracked table's history, in the same `versions` and `ends` as a file's.

It has no contract. Each capture that finds other columns records them in the journal, and a state is read with the
columns that it had. A column that changes its type, or goes and comes back, is stored anew: older rows have NULL.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.capsule import dataset_of, is_capsule
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, Relation, quote, quote_all
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.layout import Layout
from breadcrumbs.state.history.store import Store, own_columns
from breadcrumbs.state.history.terms import Terms
from breadcrumbs.state.ledger.builds import LAST_DAY, Record
from breadcrumbs.state.ledger.journal import CAPTURED, REPEATED, Delivery, Journal
from breadcrumbs.util.digests import digest

KINDS = ("versions", "ends")  # nothing is quarantined or revised, so there are no others
SK = "breadcrumbs_sk"
LONGEST_STEM = 52  # with `__versions`, a name that PostgreSQL does not cut


@dataclass(frozen=True)
class CapturedColumns(Contract):
    """What stands for the contract of a tracked table."""

    @property
    def sk(self) -> str:
        return self.own(SK)

    def column(self, name: str) -> DeclaredColumn:
        """Finds a column, first by its exact name, since PostgreSQL lets two differ in case alone."""
        return next((field for field in self.columns if field.name == name), None) or super().column(name)


class CapturedLayout(Layout):
    """Where a tracked table's columns are stored. `recorded` has `key`, and each column's type and home."""

    def __init__(self, contract: Contract, recorded: dict[str, Any]) -> None:
        self.contract, self.recorded, self.binding = contract, recorded, {}
        self.homes = {c["name"]: [Column(c["home"], c["stored"])] for c in recorded.get("columns", ())}

    def first_home(self, field: DeclaredColumn) -> str:
        return field.name


class CaptureStore(Store):
    """The history of one tracked table."""

    def __init__(self, warehouse: Warehouse, dataset: str, journal: Journal, layout: dict[str, Any]) -> None:
        self.warehouse, self.journal = warehouse, journal.captures
        columns = layout.get("columns", ())
        fields = tuple(DeclaredColumn(column["name"], column["type"], f"c{n}") for n, column in enumerate(columns))
        terms = Terms.model_construct(key=tuple(layout.get("key", ())))
        self.contract = CapturedColumns(dataset, stem_of(warehouse, dataset), fields, terms)
        self.layout = CapturedLayout(self.contract, layout)
        self.slots, self.key_slots = [f.slot for f in fields], [f.slot for f in self.contract.key_fields]

    @classmethod
    def at(cls, warehouse: Warehouse, dataset: str, journal: Journal, position: int | None = None) -> "CaptureStore":
        """Opens it with the columns that it had at a position, by default the last."""
        layouts = (entry.layout for entry in reversed(journal.captures.of(dataset, position)) if entry.layout)
        return cls(warehouse, dataset, journal, next(layouts, {}))

    @classmethod
    def of(cls, warehouse: Warehouse, record: Record) -> "CaptureStore":
        return cls.at(warehouse, record.history, Journal.read(warehouse), record.captured)

    def with_layout(self, **changes: Any) -> "CaptureStore":
        return CaptureStore(self.warehouse, self.contract.dataset, self.journal, self.layout.recorded | changes)

    @property
    def as_stored(self) -> "CaptureStore":
        """This store without a cast to any type that the table's owner could have dropped or changed."""
        columns = self.layout.recorded["columns"]
        return self.with_layout(columns=[c if is_capsule(_column(c)) else c | {"type": c["stored"]} for c in columns])

    @property
    def each_layout(self) -> list["CaptureStore"]:
        """The same history under each set of columns that it has had, oldest first."""
        dataset = self.contract.dataset
        return [
            CaptureStore(self.warehouse, dataset, self.journal, e.layout) for e in self.journal.of(dataset) if e.layout
        ]

    def last_look(self, position: int | None = None) -> Delivery | None:
        """Gives the last capture, with the fingerprint that the table was last seen to have."""
        entries = reversed(self.journal.of(self.contract.dataset, position))
        return next((entry for entry in entries if entry.event in (CAPTURED, REPEATED)), None)

    def table_at(self, position: int) -> str:
        """Gives a query for the table as it was, with no column of ours."""
        names = quote_all(field.name for field in self.contract.columns)
        return f"select {names} from ({self.named(self.rows(LAST_DAY, position))}) as captured"

    def table(self, kind: str) -> str:
        return super().table(kind) if kind in KINDS else self.empty(kind)

    def ends(self, position: int, among: str | None = None) -> str:
        """Gives SQL for each version's `valid_to`. A captured version ends only once."""
        return f"(select sk, valid_to from {self.read('ends', position)} as e{f' where sk in ({among})' * bool(among)})"

    def named(self, rows: str) -> str:
        pairs = zip(self.slots, self.layout.recorded["columns"], strict=True)
        items = (
            f"r.{slot}{' collate ' + c['collation'] if c['collation'] else ''} as {quote(c['name'])}"
            for slot, c in pairs
        )
        return f"select {', '.join(items)}, r.sk as {quote(self.contract.sk)} from {rows} as r"

    def hashed(self, fields: Sequence[DeclaredColumn], row: str) -> str:
        return quick_hash(self.warehouse, [(f"{row}.{field.slot}", field) for field in fields])

    def same_value(self, field: DeclaredColumn, left: str, right: str) -> str:
        """Gives a test that two rows have the same value. It is by hash, since an engine cannot compare every type."""
        return f"({self.hashed([field], left)} = {self.hashed([field], right)})"

    def paired(self, rows: str) -> tuple[str, str]:
        """Pairs old and new rows by key, numbered where it repeats. Without a key, no row is another's successor."""
        key = self.hashed(self.contract.key_fields, "r") if self.key_slots else "r.sk"
        numbered = f"select *, row_number() over (partition by pair order by sk) as nth from (select r.*, {key} as pair"
        return f"({numbered} from {rows} as r) as keyed)", "o.pair = n.pair and o.nth = n.nth"

    def laid_out(self, columns: Sequence[Column], collations: Mapping[str, str], position: int) -> list[dict[str, Any]]:
        """Gives each column the home that it has, or else a new one. A killed write's position is never used again."""
        had = {(column["name"], column["type"]): column for column in self.layout.recorded.get("columns", ())}

        def home(n: int, column: Column) -> dict[str, Any]:
            name = f"c{position}_{n}_{re.sub('[^a-z0-9]+', '_', column.name.lower())[:30]}"
            stored = self.warehouse.catalog.lasting_type(column.type)
            return {"name": column.name, "type": column.type, "home": name, "stored": stored}

        return [
            (had.get((c.name, c.type)) or home(n, c)) | {"collation": collations.get(c.name)}
            for n, c in enumerate(columns)
        ]

    def prepare(self) -> bool:
        for kind in KINDS:
            own = own_columns(kind)
            native = [replace(column, type=self.warehouse.native_type(column.type)) for column in own]
            self.warehouse.fit_table(self.relation(kind), [*native, *self.columns(kind)[len(own) :]])
        return True

    def append(self, kind: str, position: int, values: Mapping[str, str], source: str) -> None:
        """Adds rows as `Store.append` does, without casting the table's own values: our SQL cannot name every type."""
        given = {"pos": str(position), **values}
        own = {c.name: f"cast({given.get(c.name, 'null')} as {c.type})" for c in own_columns(kind)}
        items = own | {self.layout.home(f).name: values[f.slot] for f in self.contract.columns if f.slot in values}
        # Spark fills no column that is left out, and the homes of dropped columns are still there.
        items = {column.name: items.get(column.name, "null") for column in self.warehouse.describe(self.relation(kind))}
        self.warehouse.execute(f"insert into {self.relation(kind)} select {', '.join(items.values())} from {source}")


def quick_hash(warehouse: Warehouse, values: Sequence[tuple[str, Column]]) -> str:
    """Gives SQL for a hash of values. A capsule counts by its run, route and snapshots, which spares printing it."""
    text = warehouse.native_type("varchar").lower()
    capsule = {"build.run_id": text, "route": "bigint", "prov_hash": text}
    parts = []
    for sql, column in values:
        members = [(f"({sql}).{name}", kind) for name, kind in capsule.items()]
        parts += members if is_capsule(column) else [(sql, column.type)]
    return dialect_named(warehouse.dialect).quick_hash(parts)


def histories(warehouse: Warehouse, name: str) -> list[CaptureStore]:
    """Opens the history of each table that has been captured under a source's or a model's name."""
    journal = Journal.read(warehouse)
    datasets = {entry.dataset for entry in journal.captures.of(None) if dataset_of(entry.tag) == name}
    return [CaptureStore.at(warehouse, dataset, journal) for dataset in sorted(datasets)]


def captures_schema(warehouse: Warehouse) -> str:
    """Names the schema of all captures. We may not write to a source's own, and its loader may drop that."""
    return f"{warehouse.ledger_schema}_captures"


def stem_of(warehouse: Warehouse, dataset: str) -> Relation:
    """Gives the name that the dataset's tables start with: `raw__orders` for `raw.orders`."""
    flat = re.sub(r"[^a-z0-9_]", "_", dataset.lower().replace(".", "__"))
    is_plain = flat.replace("__", ".") == dataset and len(flat) <= LONGEST_STEM
    name = flat if is_plain else f"{flat[: LONGEST_STEM - 9]}_{digest(dataset)[:8]}"
    return Relation(captures_schema(warehouse), name)


def _column(recorded: Mapping[str, Any]) -> Column:
    return Column(recorded["name"], recorded["type"])
