"""Finds each table's origin in the ledger: the SQL that built it, or the snapshot that it shows."""

from collections.abc import Mapping, Sequence, Set
from functools import cache, partial
from typing import Any

from breadcrumbs.rows.origin import Origin, Source
from breadcrumbs.rows.recorded.incremental import Writes
from breadcrumbs.rows.recorded.seed_file import SeedFile
from breadcrumbs.rows.recorded.state import State, Unrecoverable, has_columns
from breadcrumbs.rows.recorded.workspace import native_rows
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.sql.steps import Table
from breadcrumbs.sql.text import Column
from breadcrumbs.state.history.store import Store, listed
from breadcrumbs.state.ledger.builds import Record


class RecordedOrigins:
    """Gives each table's origin, as the ledger records it."""

    def __init__(self, present: State, *, several_runs: bool) -> None:
        """Starts from the present state. With `several_runs`, one dataset may be reached in several states."""
        self.writes, self.several_runs = Writes(present), several_runs
        self.only: dict[Table, Set[str | None]] = {}  # the runs that matter, of a table that several wrote

    def __call__(self, table: Table) -> Origin:
        if table not in self.writes.origins:
            self.writes.origins[table] = self._find(self.writes.states[table.version], table)
        return self.writes.origins[table]

    def _find(self, state: State, table: Table) -> Origin:
        record = state.builds.get(table.relation)
        assert record is not None  # the table came from it
        if record.kind in ("source", "seed"):
            return Origin(table, source_of(state, record, any_time=self.several_runs))
        if behind := state.builds.behind(record):
            return Origin(table, gap=f"it is stale: {behind}")
        if record.kind == "python" or record.sql is None:
            return Origin(table, gap="it is computed in Python")
        if record.keeps_history:
            if not record.capsule or record.materialized not in ("incremental", "snapshot"):
                return Origin(table, gap=f"its rows may come from earlier runs ({record.materialized}), and name none")
            return self.writes.origin(state, record, table, self.only.get(table))
        query = state.query(record)
        try:
            state.require_versions(record)
            if query.output and state.seq:
                query = state.parse_over(query, {read.relation: state.table(read.relation) for read in query.inputs})
        except Unrecoverable as error:
            return Origin(table, gap=str(error))
        return Origin(table, query=query) if query.output else Origin(table, gap=f"its SQL has {query.opaque}")


def source_of(state: State, record: Record, *, any_time: bool = False) -> Source:
    """Describes a source or a seed. With `any_time`, its rows can be read as they were in any state."""
    tag = next(iter(record.verified_for), None)
    dataset = dataset_of(tag) if tag else record.name
    if state.workspace.source:
        return state.workspace.source(record, Source(dataset, tag))
    if record.kind == "seed":
        node = next((node for node in state.workspace.nodes_named(record.name) if node.kind == "seed"), None)
        if node is None:
            return Source(dataset, tag)
        finder = cache(SeedFile(state.workspace, node, record).line_finder)
        return Source(dataset, tag, file=node.entry["original_file_path"], line_finder=finder)
    if not (record.contract or record.history):
        return Source(dataset, tag)
    store = state.store(record)
    if store is None:
        return Source(dataset, tag, sk=record.hidden[0])
    names = {column.name for column in record.columns}
    key = store.contract.key if names >= set(store.contract.key) else ()
    versions = None
    if any_time and has_columns(store, record):
        versions = native_rows(state.warehouse, store.named(store.versions(store.journal.position)))
    sk = record.hidden[0] if record.contract else store.contract.sk
    columns = tuple(Column(column.name, column.type) for column in store.contract.columns)
    lines, deliveries = native_rows(state.warehouse, _lines(store)), partial(_deliveries, store)
    return Source(dataset, tag, key, sk, None, versions, columns, lines, deliveries)


def _lines(store: Store) -> str:
    return f"select sk, snapshot, file, line from {store.read('versions', store.journal.position)} as v"


def _deliveries(store: Store, keys: Sequence[Any]) -> Mapping[Any, Mapping[str, Any]]:
    return {row["sk"]: row for row in store.warehouse.query(f"{_lines(store)} where sk in ({listed(keys)})")}
