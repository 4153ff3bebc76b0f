"""Finds a subject of a source without a contract, and takes it out of that source's captures."""

import dataclasses
import uuid
from collections.abc import Iterator, Sequence

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.deliveries.removal.erasure import Erasure, blank_columns, find_subject, record_erasure
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.sources.track import Tracker
from breadcrumbs.sql.text import Column, literal, quote
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.locations import external_location
from breadcrumbs.state.history.capture_store import KINDS, CaptureStore, histories
from breadcrumbs.state.history.contract import DeclaredColumn, find_contract
from breadcrumbs.state.history.keys import key_text
from breadcrumbs.state.history.store import Store, listed
from breadcrumbs.state.ledger import journal as ledger
from breadcrumbs.state.ledger.builds import LAST_DAY
from breadcrumbs.state.ledger.journal import REPEATED, Journal


class Copies(CaptureStore):
    """Reads a source's own table, its captures and its copies in replays as if they were one history."""

    def __init__(self, warehouse: Warehouse, node: Node, columns: Sequence[Column], key: Sequence[str]) -> None:
        described = [{"name": c.name, "type": c.type, "collation": None, "home": "", "stored": c.type} for c in columns]
        super().__init__(warehouse, node.name, Journal.read(warehouse), {"columns": described, "key": list(key)})
        self.node = node

    def versions(self, position: int) -> str:
        """Gives SQL for all the rows as text, since a type may have changed. A row's `sk` is the hash of its key."""
        rows = " union all ".join(self._tables())
        sk = self.hashed([DeclaredColumn(f.name, "varchar", f.slot) for f in self.contract.key_fields], "r")
        return f"(select {sk} as sk, * from ({rows}) as r)"

    def own_rows(self) -> str | None:
        """Gives the slots of the source's own table, if it is there."""
        rows = external_location(self.node) or str(self.node.relation)
        if not (external_location(self.node) or self.warehouse.exists(self.node.relation)):
            return None
        return self._as_slots(rows, self.warehouse.query_columns(self.warehouse.translate(f"select * from {rows}")))

    def _tables(self) -> Iterator[str]:
        """Yields a query for the slots of each table that holds the source's rows."""
        if rows := self.own_rows():
            yield rows
        for history in histories(self.warehouse, self.node.name):
            for store in (one.as_stored for one in history.each_layout):
                yield self._as_slots(f"({store.named(store.versions(store.journal.position))})", store.contract.columns)
        for record in Builds.read(self.warehouse):
            is_copy = (record.kind, record.name) == ("source", self.node.name) and not record.history
            if is_copy and record.relation != self.node.relation and self.warehouse.exists(record.relation):
                yield self._as_slots(str(record.relation), record.columns)

    def _as_slots(self, rows: str, columns: Sequence[Column]) -> str:
        names = {column.name for column in columns}
        texts = (
            f"cast({quote(f.name) if f.name in names else 'null'} as varchar) as {f.slot}"
            for f in self.contract.columns
        )
        return f"select {', '.join(texts)} from {rows} as one"

    def table(self, kind: str) -> str:
        return self.empty(kind)


def open_dataset(project: ParsedProject, warehouse: Warehouse, dataset: str) -> Store:
    """Opens all that we hold of a source."""
    node = next((node for node in project.manifest.sources if node.name == dataset), None)
    if node is None or has_contract(node):
        return Store.open(warehouse, find_contract(project.manifest, dataset))
    layouts = [one.contract for history in histories(warehouse, dataset) for one in history.each_layout]
    records = [record for record in Builds.read(warehouse) if (record.kind, record.name) == ("source", dataset)]
    known = [*(c for one in records for c in one.columns), *(c for one in layouts for c in one.columns)]
    known += warehouse.columns(node.relation) or ()
    columns = list({column.name: Column(column.name, column.type) for column in known}.values())
    tracker = Tracker(project, warehouse, "")
    key = tracker.key(node, node.relation, columns) or tracker.key_of_readers(node, columns)
    key = key or (layouts[-1].key if layouts else ())
    if not key:
        raise UsageError(
            f"{dataset} has no known key, so nothing says which rows are the subject's. "
            "Give it a dbt `unique` test, or name one in its meta.breadcrumbs, as in `track: {key: [id]}`."
        )
    return Copies(warehouse, node, columns, key)


def erase_captured(
    project: ParsedProject, copies: Copies, key: Sequence[str], who: str, why: str, redacted: Sequence[str]
) -> Erasure:
    """Blocks the key, and deletes its versions or blanks their `redacted` columns. Each step can be done twice."""
    warehouse, dataset = copies.warehouse, copies.node.name
    subject = find_subject(copies, key, absent=True)
    is_subject = f"= {literal(subject.text)}"
    with ledger.writing(warehouse) as (journal, position):
        found = {store: _versions(store, copies.contract.key, is_subject) for store in histories(warehouse, dataset)}
        count = sum(map(len, found.values()))
        erasure = Erasure(str(uuid.uuid4()), dataset, subject.key, who, why, count, 0, redacted=list(redacted))
        erasure = record_erasure(project, copies, erasure, subject)
        for store, sks in found.items():
            # Rows left by a killed capture count for nothing, but may hold the key too.
            theirs, abandoned = f"sk in ({listed([0, *sks])})", f"not ({store.counted(journal.position)})"
            for kind in reversed(KINDS):  # versions last: they are how a second try finds the rest
                warehouse.delete(store.relation(kind), abandoned if redacted else f"{theirs} or {abandoned}")
            homes = (one for layout in store.each_layout for one in layout.layout.homes.items())
            names = {home.name for name, some in homes if name.lower() in redacted for home in some}
            blank_columns(warehouse, store.relation("versions"), sorted(names), theirs)
        recount(list(found), journal, position, copies.contract.key)
    own = copies.own_rows()
    filled = " or ".join(f"{f.slot} is not null" for f in copies.contract.columns if f.name.lower() in redacted)
    still_there = f"{key_text(copies)} {is_subject} and ({filled or 'true'})"
    left = own and warehouse.value(f"select count(*) from ({own}) as own where {still_there}")
    said = f"the source table {copies.node.relation.label} still has the subject, and so has whatever is built from it"
    return dataclasses.replace(erasure, unreached=[said] if left else [])


def _versions(store: CaptureStore, key: Sequence[str], is_subject: str) -> set[int]:
    found = set()
    for one in store.each_layout:
        if {field.name for field in one.contract.columns} >= set(key):
            keyed = one.with_layout(key=list(key)).as_stored
            query = f"select sk from {keyed.versions(keyed.journal.position)} as v where {key_text(keyed)} {is_subject}"
            found |= {row["sk"] for row in store.warehouse.query(query)}
    return found


def recount(stores: Sequence[CaptureStore], journal: Journal, position: int, key: Sequence[str] = ()) -> None:
    """Records how many rows each history has left, and that its table must be compared with it in full.

    The key that was erased by is recorded too, so that it stays blocked if the table is given another.
    """
    entries = []
    for store in stores:
        if last := store.last_look():
            rows = store.warehouse.value(f"select count(*) from {store.rows(LAST_DAY, journal.position)} as r")
            is_new = key and key != store.contract.key and set(key) <= {f.name for f in store.contract.columns}
            layout = store.with_layout(key=list(key)).layout.recorded if is_new else {}
            entries.append(last.after(REPEATED, fingerprint="", good=rows, layout=layout))
    if entries:
        ledger.commit(stores[0].warehouse, journal.stamped(entries, position))
