"""Gives each relation's rows as a run left them: stored if they still are, and otherwise made again from history."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

from breadcrumbs.engines import TableVersion
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.rows.recorded.workspace import Workspace, native_rows
from breadcrumbs.sql.steps import Output, Query, Scan, Table, parse, to_sql
from breadcrumbs.sql.text import Column, Relation, literal, quote
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.contract import Contract, contracts
from breadcrumbs.state.history.store import Store, listed
from breadcrumbs.state.ledger.builds import BUILDS, Record
from breadcrumbs.state.ledger.erasures import erasures
from breadcrumbs.state.ledger.runs import find_run


class Unrecoverable(BreadcrumbsError):
    """Rows that are no longer stored and cannot be made again. The message names the relation, and says why."""


class State:
    """The ledger as it stood at one entry, or as it stands now."""

    def __init__(self, workspace: Workspace, now: Builds, seq: int | None = None) -> None:
        self.workspace, self.warehouse, self.now, self.seq = workspace, workspace.warehouse, now, seq
        self.builds = now if seq is None else workspace.builds(f"seq <= {seq}")
        self._given: dict[str, str | None] = {}
        self._unmoved: dict[str, bool] = {}
        self._readable: set[str] = set()

    @cached_property
    def _contracts(self) -> dict[str, Contract]:
        return contracts(self.workspace.manifest)

    def store(self, record: Record) -> Store | None:
        """Opens the history of a source that has a contract, or is tracked."""
        if record.history and record.kind == "source":
            return CaptureStore.of(self.warehouse, record)
        contract = self._contracts.get(record.name) if record.contract else None
        return Store.open(self.warehouse, contract) if contract else None

    def query(self, record: Record) -> Query:
        return self.builds.query(record, self.warehouse.first_column)

    def parse_over(self, query: Query, tables: Mapping[Relation, Table | None]) -> Query:
        """Parses a query again, with other rows in place of its tables."""

        def table_at(relation: Relation) -> Table | None:
            found = self.builds.get(relation)
            return tables.get(found.relation) if found else None

        return parse(query.sql, query.dialect, table_at, self.warehouse.first_column, query.private)

    def is_stored(self, record: Record) -> bool:
        """Says whether the relation still gives the rows that it gave then."""
        needed = [record, *(self.builds.upstream(record) if record.is_view else ())]
        return self.seq is None or all(map(self._is_latest, needed))

    def _is_latest(self, record: Record) -> bool:
        same = record.finished and self.now.records[record.key].generation == record.generation
        if same and record.history and record.kind == "source":  # its table may have been written to since
            return self._in_force.issuperset(record.verified_for)
        return same and (record.version is None or self._is_at_its_version(record))

    @cached_property
    def _in_force(self) -> set[str]:
        return set(self.workspace.in_force().values())

    def _is_at_its_version(self, source: Record) -> bool:
        """Says whether a versioned source is unchanged. It may have been written to with no run to notice."""
        if source.key not in self._unmoved:
            now = self.warehouse.versions.table_version(self._home(source))
            self._unmoved[source.key] = bool(now and source.version and now.rows == source.version.rows)
        return self._unmoved[source.key]

    def _home(self, source: Record) -> Relation:
        """Gives a source's own table, where a replay has a view of it."""
        homes = (node.relation for node in self.workspace.manifest.sources if node.name == source.name)
        return next(homes, source.relation)

    def _at_version(self, source: Record, version: TableVersion) -> str:
        if why := self.warehouse.versions.why_unreadable(self._home(source), version):
            raise Unrecoverable(f"{source.name} has changed since, and {why}")
        return f"(select * from {self._home(source)} at (version => {version.number}))"

    def require_versions(self, record: Record) -> None:
        """Raises Unrecoverable if a replay's model reads a source at a version that is gone."""
        for read in self.builds.upstream(record):
            if read.version and read.relation != self._home(read) and read.key not in self._readable:
                self._at_version(read, read.version)
                self._readable.add(read.key)

    def table(self, relation: Relation) -> Table | None:
        """Describes a relation as it was. Raises Unrecoverable if its rows cannot be had."""
        record, table = self.builds.get(relation), self.builds.table(relation)
        if record is None or table is None or self.seq is None:
            return table
        behind = builds_behind(self.builds, record)
        if all(self._is_latest(one) and not one.keeps_history for one in behind):
            return self.now.table(relation)
        pii = table.pii | self.now.pii(self.now.records[record.key])
        return replace(table, rows=self.rows(record), pii=pii, version=str(self.seq))

    def rows(self, record: Record) -> str:
        """Gives a native table expression for the rows as they were."""
        return self.computed_rows(record, self.given, self.repeatable)

    def computed_rows(
        self, record: Record, given: Callable[[Record], str | None], steps: Callable[[Record], Output]
    ) -> str:
        """Writes a native table expression for a model's rows, from the nearest relations that are `given`."""
        names: dict[str, str] = {}
        definitions: list[str] = []

        def name_of(one: Record) -> str:
            if one.key not in names:
                if rows := given(one):
                    names[one.key] = native_rows(self.warehouse, f"select * from {rows} as t")
                else:
                    text = to_sql(steps(one), self.builds.dialect, replace_scan)
                    names[one.key] = f"breadcrumbs_model_{len(definitions)}"
                    definitions.append(f"{names[one.key]} as ({text})")
            return names[one.key]

        def replace_scan(scan: Scan) -> str | None:
            read = self.builds.get(scan.table.relation)
            return name_of(read) if read else None

        last = name_of(record)
        return f"(with {', '.join(definitions)} select * from {last})" if definitions else last

    def given(self, record: Record) -> str | None:
        """Gives a table expression in DuckDB's dialect for rows that need not be computed again, or None."""
        if record.key not in self._given:
            self._given[record.key] = self._find(record)
        return self._given[record.key]

    def _find(self, record: Record) -> str | None:
        if not (record.history and record.kind == "source") and self.is_stored(record):
            return str(record.relation)
        if (store := self.store(record)) and record.cut:
            if not has_columns(store, record):
                raise Unrecoverable(f"the columns of {record.name} have been declared otherwise since")
            return f"({store.named(store.rows(*record.read_at))})"
        if record.version:
            return self._at_version(record, record.version)
        if record.kind == "seed":
            copies = (one for one in self.now if one.finished and one.verified_for == record.verified_for)
            if copy := next((one for one in copies if (one.kind, one.columns) == ("seed", record.columns)), None):
                return str(copy.relation)
        if record.kind in ("source", "seed"):
            raise Unrecoverable(f"{record.name} has changed since, and keeps no history")
        return self._earlier_rows(record) if record.keeps_history else None

    def _earlier_rows(self, record: Record) -> str:
        """Finds the rows of a tracked model, or of an incremental one that later runs have only added to."""
        if record.history and record.finished:
            return f"({CaptureStore.of(self.warehouse, record).table_at(record.captured)})"
        if record.materialized == "incremental" and self.now.records[record.key].capsule and record.finished:
            entries = BUILDS.read(self.warehouse, f"where relation = {literal(record.key)} and seq > {self.seq}")
            later = {entry["run_id"] for entry in entries} - {record.built_by}
            written = f"coalesce({run_of(self.now.records[record.key])}, '-')"
            rows = f"(select * from {record.relation} where {written} not in ({listed(['', *sorted(later)])}))"
            if self.warehouse.value(f"select count(*) from {rows} as t") == record.row_count:
                return rows
        raise Unrecoverable(f"later runs have replaced rows of {record.name}")

    def repeatable(self, record: Record) -> Output:
        """Gives the steps that make a model's rows again."""
        if why := self.why_unrepeatable(record):
            raise Unrecoverable(f"{record.name} has been rebuilt since, and {why}")
        output = self.query(record).output
        assert output is not None
        return output

    def why_unrepeatable(self, record: Record) -> str | None:
        """Says why a model's SQL, run on its inputs, does not stand for the model."""
        if record.sql is None:
            return "it is computed in Python"
        if behind := self.builds.behind(record):
            return f"it was stale: {behind}"
        if opaque := self.query(record).opaque:
            return f"its SQL has {opaque}"
        return None

    def erased_since(self, record: Record) -> bool:
        """Says whether a source has lost a subject since this state read it."""
        found = erasures(self.warehouse, record.name) if record.kind == "source" else []
        run = find_run(self.warehouse, record.run_id) if found else None
        return bool(found) and (run is None or found[-1]["erased_at"] >= run.started_at)


def has_columns(store: Store, record: Record) -> bool:
    """Says whether history, under today's contract, still gives the columns that a source had."""
    if record.history:
        return True
    declared = {Column(column.name, column.type) for column in store.contract.columns}
    abandoned = store.layout.abandoned([store.layout_at(record.position)])
    return declared >= set(record.columns) and record.hidden[0] == store.contract.sk and not abandoned


def run_of(record: Record) -> str:
    """Gives SQL for the run that wrote a stored row."""
    return f"({quote(record.capsule)}).build.run_id" if record.capsule else "cast(null as varchar)"
