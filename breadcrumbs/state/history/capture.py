"""Records how a tracked table differs from its last capture.

A fingerprint is asked first. If it has moved, one statement finds the rows that differ. So a capture is of one moment,
whatever is being written meanwhile.
"""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from breadcrumbs.engines import TableVersion, Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Column, Relation, literal, quote
from breadcrumbs.state.history.capture_store import CaptureStore, quick_hash
from breadcrumbs.state.history.difference import Changes, changes_in
from breadcrumbs.state.history.keys import Forgotten, forgotten
from breadcrumbs.state.history.store import count_of
from breadcrumbs.state.history.unmatched import unmatched_rows
from breadcrumbs.state.history.views import create_scd2_view
from breadcrumbs.state.ledger import journal as ledger
from breadcrumbs.state.ledger.erasures import erasures
from breadcrumbs.state.ledger.journal import CAPTURE, CAPTURED, REPEATED, Delivery, Journal
from breadcrumbs.state.ledger.observations import next_number
from breadcrumbs.util import clock
from breadcrumbs.util.digests import digest

MISSED = "its {} had missed a change, which a comparison in full found"
UNSTEADY = "the table was written to while it was captured"


@dataclass(frozen=True)
class Tracked:
    """A table whose history is kept, as it is to be read now."""

    name: str
    relation: Relation
    columns: Sequence[Column]
    key: Sequence[str] = ()
    cursor: str | None = None
    fingerprint: str | None = None  # the user's own, in the engine's dialect
    version: TableVersion | None = None
    location: str | None = None  # the file or table function that dbt-duckdb reads in the relation's place
    find_key: Callable[[], Sequence[str]] = tuple  # asked only where rows are compared, and none is declared

    @property
    def rows(self) -> str:
        at = f" at (version => {self.version.number})" if self.version else ""
        return f"(select * from {self.location or self.relation}{at})"


@dataclass(frozen=True)
class Look:
    """What a tracked table was seen to hold."""

    store: CaptureStore
    capture: Delivery  # the journal's entry or, if `pending`, the one that a capture would write
    pending: bool = False
    changes: Changes | None = None  # what a pending capture would record, unless the columns differ
    is_unrecorded: bool = False  # the journal lacks its fingerprint, so each look compares its rows again


class Capturer:
    """Compares one tracked table with its history, and records the difference."""

    def __init__(self, warehouse: Warehouse, table: Tracked, run_id: str) -> None:
        self.warehouse, self.table, self.run_id = warehouse, table, run_id

    def look(
        self, *, writes: bool = True, compares: bool = True, in_full: bool = False, date: dt.date | None = None
    ) -> Look:
        """Captures the table if it has changed. `in_full` takes nobody's word for what has not.

        Without `writes`, it says what a capture would find or, unless it `compares`, only that one is due.

        Only made-up data, as in the example, is given a `date`.
        """
        with self.warehouse.settings.printing_alike(in_utc=False):
            fingerprint, store = self.fingerprint(), self._open(Journal.read(self.warehouse))
            last = store.last_look()
            if last and last.fingerprint == fingerprint and not in_full:
                return Look(store, last)
            if not writes:
                return self._rehearse(store, fingerprint, compares)
            with ledger.writing(self.warehouse) as (journal, position):
                self._write(self._open(journal), position, fingerprint, in_full, date)
        store = self._open(Journal.read(self.warehouse))
        return Look(store, store.last_look() or self._next(store))

    def fingerprint(self) -> str:
        """Gives a text that changes when the rows do, as far as a cursor or the user's own fingerprint tells."""
        table, warehouse = self.table, self.warehouse
        if table.version:
            return f"{self._shape}|{table.version.table_id}|{table.version.changed_in}"
        if mark := not table.fingerprint and warehouse.catalog.table_mark(table.relation):
            return f"{self._shape}|{digest(mark)}"
        hashed = quick_hash(warehouse, [(quote(c.name), c) for c in self._telling(table.columns)])
        measure = table.fingerprint or warehouse.translate(f"sum(cast({hashed} as decimal(38, 0)))")
        text = dialect_named(warehouse.dialect).spellings["text"].format(measure)
        rows = table.location or warehouse.name(table.relation)
        [row] = warehouse.run(f"select count(*) as n, {text} as m from {rows} as observed")
        return f"{self._shape}|{digest(row['n'], row['m'])}"

    @cached_property
    def _shape(self) -> str:
        table = self.table
        return digest(table.columns, self._collations, table.key, table.cursor, table.fingerprint, self._erasures)

    @cached_property
    def _erasures(self) -> int:
        return len(erasures(self.warehouse, self.table.name))

    @cached_property
    def _key(self) -> list[str]:
        return list(self.table.key or self.table.find_key())

    @cached_property
    def _collations(self) -> dict[str, str]:
        return self.warehouse.catalog.column_collations(f"select * from {self.table.rows} as t", self.table.columns)

    def _telling(self, columns: Sequence[Column]) -> list[Column]:
        """Gives the columns by which rows are compared. With a cursor, the same key and cursor mean the same row."""
        table = self.table
        return [c for c in columns if not (table.cursor and table.key) or c.name in (*table.key, table.cursor)]

    def _open(self, journal: Journal) -> CaptureStore:
        """Opens the table's history. Another target may give its name to another table, which has one of its own."""
        first = next(iter(journal.captures.of(self.table.name)), None)
        is_own = first is None or first.name.lower() == self._place.lower()
        return CaptureStore.at(self.warehouse, self.table.name + ("" if is_own else f" in {self._place}"), journal)

    @property
    def _place(self) -> str:
        relation = self.table.relation
        is_own = self.warehouse.catalog.is_own_catalog(relation.catalog)
        return relation.label if is_own else f"{relation.catalog}.{relation.label}"

    def _next(self, store: CaptureStore, date: dt.date | None = None) -> Delivery:
        dataset, last, name = store.contract.dataset, store.last_look(), self.table.name
        date = max(date or clock.today(), last.date if last and last.date else dt.date.min)  # a clock may be set back
        n = next_number(self.warehouse, store.journal, dataset, date)
        tag = f"{name}@{'' if dataset == name else digest(dataset)[:6] + '.'}{date}#{n}"
        entry = Delivery(tag, dataset, date, n, "loaded", CAPTURE, CAPTURED, name=self._place, run_id=self.run_id)
        return entry.but(in_force=True, basis=tag, last_sk=last.last_sk if last else 0, loaded_at=clock.now())

    def _has_same_columns(self, store: CaptureStore) -> bool:
        recorded = [(c["name"], c["type"], c["collation"]) for c in store.layout.recorded.get("columns", ())]
        return recorded == [(c.name, c.type, self._collations.get(c.name)) for c in self.table.columns]

    def _rehearse(self, store: CaptureStore, fingerprint: str, compares: bool) -> Look:
        last = store.last_look()
        if last is None or not (compares and self._has_same_columns(store)):
            return Look(store, self._next(store), pending=True, is_unrecorded=True)
        stored = store.with_layout(key=self._key).as_stored
        changes = changes_in(stored, self._differing(stored, last, fingerprint, in_full=False)[0])
        if changes.any or last.blocked or self._withheld(stored):
            return Look(store, self._next(store), True, changes, is_unrecorded=True)
        return Look(store, last, is_unrecorded=True)

    def _write(self, old: CaptureStore, position: int, fingerprint: str, in_full: bool, date: dt.date | None) -> None:
        last, entry, same_columns = old.last_look(), self._next(old, date), self._has_same_columns(old)
        columns = old.laid_out(self.table.columns, self._collations, position)
        store = old.with_layout(columns=columns, key=self._key)
        layout = {} if store.layout.recorded == old.layout.recorded else store.layout.recorded
        if not same_columns:
            store.prepare()
            create_scd2_view(store.as_stored)
        if last is None:
            entry = self._first(store.as_stored, entry, position)
        else:
            entry = self._later(store.as_stored, entry, last, position, fingerprint, in_full)
        entry = entry.but(blocked=entry.blocked + self._withheld(store.as_stored))
        is_steady = self.table.version or self.fingerprint() == fingerprint
        entry = entry.but(fingerprint=fingerprint if is_steady else "")
        entry = entry if is_steady else entry.but(notes=[*entry.notes, UNSTEADY])
        # What a blocked row holds is not recorded, so it may have changed whenever the fingerprint has.
        if last and same_columns and not (entry.added or entry.changed or entry.removed):
            if last.fingerprint == entry.fingerprint and not layout:
                return
            if not (entry.blocked or last.blocked):
                entry = last.after(REPEATED, fingerprint=entry.fingerprint, run_id=self.run_id)
        ledger.commit(self.warehouse, store.journal.stamped([entry.but(layout=layout)], position))

    def _incoming(self, store: CaptureStore, rows: str, *, whole: bool = False) -> str:
        """Gives the table's rows as slots, in the types that history stores. Only the `whole` has redacted values."""
        pairs = zip(self.table.columns, store.contract.columns, strict=True)
        items = (
            f"{quote(c.name) if c.type == f.type else f'cast({quote(c.name)} as varchar)'} as {f.slot}"
            for c, f in pairs
        )
        found, gone = f"(select {', '.join(items)} from {rows} as incoming)", self._forgotten(store)
        values = ", ".join(f"{gone.value(f, f.slot)} as {f.slot}" for f in store.contract.columns)
        return f"(select {values} from {found} as whole)" if gone.blanked and not whole else found

    def _withheld(self, store: CaptureStore) -> int:
        """Counts the rows of redacted subjects in which the table still has a personal value."""
        gone = self._forgotten(store)
        filled = " or ".join(f"{f.slot} is not null" for f in store.contract.columns if f.name.lower() in gone.blanked)
        rows = self._incoming(store, self.table.rows, whole=True)
        test = f"{gone.redacted} and not {gone.erased} and ({filled})"
        return self.warehouse.value(f"select count(*) from {rows} as r where {test}") if filled else 0

    def _store_versions(self, store: CaptureStore, entry: Delivery, position: int, rows: str) -> None:
        numbered = f"{entry.last_sk} + row_number() over ({dialect_named(self.warehouse.dialect).any_order})"
        own = {"sk": numbered, "valid_from": literal(entry.date), "live": "true", "snapshot": literal(entry.tag)}
        store.append("versions", position, own | {slot: slot for slot in store.slots}, rows)

    def _first(self, store: CaptureStore, entry: Delivery, position: int) -> Delivery:
        rows, erased = self._incoming(store, self.table.rows), self._forgotten(store).erased
        self._store_versions(store, entry, position, f"{rows} as r where not {erased}")
        added = self.warehouse.value(f"select count(*) from {store.relation('versions')} where pos = {position}")
        blocked = 0 if erased == "false" else self.warehouse.value(f"select count(*) from {rows} as r where {erased}")
        return _counted(entry, added, added, 0, 0, blocked)

    def _later(
        self, store: CaptureStore, entry: Delivery, last: Delivery, position: int, fingerprint: str, in_full: bool
    ) -> Delivery:
        rows, blocked = self._differing(store, last, fingerprint, in_full=in_full)
        found = changes_in(store, rows)
        if found.any:
            self._store_versions(store, entry, position, f"{rows} as r where in_second")
            store.append("ends", position, {"sk": "sk", "valid_to": literal(entry.date)}, f"{rows} as r where in_first")
        if found.any and last.fingerprint == fingerprint and (self.table.fingerprint or self.table.cursor):
            entry = entry.but(notes=[MISSED.format("fingerprint" if self.table.fingerprint else "cursor")])
        size = last.good + found.added - found.removed
        return _counted(entry, size, found.added, found.changed, found.removed, blocked)

    def _differing(self, store: CaptureStore, last: Delivery, fingerprint: str, *, in_full: bool) -> tuple[str, int]:
        """Stores the rows that only history has, `in_first`, or only the table, `in_second`. Counts the blocked."""
        trusting = not (in_full or last.blocked) and last.fingerprint.partition("|")[0] == self._shape
        fed = self._fed(store, last, fingerprint) if trusting else None
        told = self._telling(self.table.columns) if trusting and not fed else self.table.columns
        fields = [store.contract.column(column.name) for column in told]
        incoming = self._incoming(store, self.table.rows)
        found = self.warehouse.scratch(unmatched_rows(store, incoming, fields, last.good, fed))
        if (erased := self._forgotten(store).erased) == "false":
            return str(found), 0
        blocked = self.warehouse.value(f"select {count_of(f'in_second and {erased}')} from {found}")
        return f"(select * from {found} where in_first or not {erased})", blocked

    def _fed(self, store: CaptureStore, last: Delivery, fingerprint: str) -> str | None:
        """Gives the hashes of the rows in the engine's own change feed, where it has one since the last capture."""
        (same, _, after), (table, _, until) = last.fingerprint.rpartition("|"), fingerprint.rpartition("|")
        if not self.table.version or same != table or int(after) >= int(until):
            return None
        names = [column.name for column in self.table.columns]
        with suppress(EngineError):  # it is not switched on, or its files are gone
            if feed := self.warehouse.versions.change_feed(
                self.table.relation, int(after), int(until), names, "breadcrumbs_net"
            ):
                hashes = f"select {store.hashed(store.contract.columns, 'r')} as probe"
                rows = self._incoming(store, f"({feed})")
                return f"select probe from {self.warehouse.scratch(f'{hashes} from {rows} as r')}"
        return None

    def _forgotten(self, store: CaptureStore) -> Forgotten:
        """Gives the tests for an erased or a redacted subject, under any key that the table has been tracked by."""
        if not self._erasures:
            return Forgotten()
        names = {field.name for field in store.contract.columns}
        keys = {tuple(one.layout.recorded["key"]) for one in (store, *store.each_layout)}
        usable = sorted(key for key in keys if key and names >= set(key))
        found = [forgotten(store.with_layout(key=list(key)), self.table.name) for key in usable]

        def any_of(tests: Iterable[str]) -> str:
            return f"({' or '.join(some)})" if (some := [test for test in tests if test != "false"]) else "false"

        blanked = frozenset(name for one in found for name in one.blanked)
        return Forgotten(any_of(one.erased for one in found), any_of(one.redacted for one in found), blanked)


def _counted(entry: Delivery, rows: int, added: int, changed: int, removed: int, blocked: int) -> Delivery:
    counts = {"added": added, "changed": changed, "removed": removed, "dropped": blocked, "blocked": blocked}
    return entry.but(source=rows + blocked, good=rows, last_sk=entry.last_sk + added + changed, **counts)
