"""Takes the subject out of every replay and close, and seals each close again without hiding an earlier fault."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from breadcrumbs.declared.options import is_in_place
from breadcrumbs.engines import Warehouse
from breadcrumbs.erasure.apply import cleared_copy, rows_without_subject
from breadcrumbs.erasure.kept_rows import Removal
from breadcrumbs.erasure.plan import TablePlan, plan_table
from breadcrumbs.erasure.recompute import Recomputer, name_pattern
from breadcrumbs.erasure.target import Target
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.sealed_checksums import SUMMED, table_checksum, table_fault, whole_checksum
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.store import stored_tables
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import entries, record_close
from breadcrumbs.state.ledger.erasures import Progress
from breadcrumbs.state.ledger.runs import RUNS
from breadcrumbs.util import clock


def made_from(project: ParsedProject, builds: Builds, contract: Contract) -> dict[str, Record]:
    """Finds the records that the dataset went into, by any of its relations, parents first."""
    own = [name_pattern(relation) for relation in _relations(contract)]
    datasets, found = names_of(project, contract), {}
    order = TopologicalSorter({record.key: {read.key for read in builds.inputs(record)} for record in builds})
    for record in (builds.records[key] for key in _parents_first(order, builds)):
        if (
            datasets.intersection(map(dataset_of, record.verified_for))
            or any(key in found for key in record.inputs)
            or any(name.search(record.sql or "") for name in own)
        ):
            found[record.key] = record
    return found


def _parents_first(order: TopologicalSorter[str], builds: Builds) -> list[str]:
    try:
        return list(order.static_order())
    except CycleError:  # records of different times may read each other
        return list(builds.records)


def _relations(contract: Contract) -> list[Relation]:
    return [*contract.views, *stored_tables(contract)]


def names_of(project: ParsedProject, contract: Contract) -> set[str]:
    """Gives the dataset's name, and those of any sources declared on its relations, such as its `__scd2`."""
    labels = {relation.label.lower() for relation in _relations(contract)}
    return {contract.dataset, *(one.name for one in project.manifest.sources if one.relation.label.lower() in labels)}


def replay_schemas(warehouse: Warehouse) -> set[str]:
    return {row["replay_schema"] for row in RUNS.read(warehouse, "where replay_schema is not null")}


class Replays:
    """Plans and applies one erasure in every replay and close."""

    def __init__(
        self, project: ParsedProject, warehouse: Warehouse, contract: Contract, progress: Progress, target: Target
    ) -> None:
        self.project, self.warehouse, self.contract = project, warehouse, contract
        self.progress, self.target = progress, target
        self.builds = Builds.read(warehouse)
        self.recomputer = Recomputer(project, warehouse, self.builds)
        self.closes = {close.schema: close for close in entries(warehouse)}
        self.derived, schemas = made_from(project, self.builds, contract), replay_schemas(warehouse)
        self.records = [
            record
            for record in self.derived.values()
            if record.relation.schema in schemas and warehouse.exists(record.relation)
        ]

    def plan(self) -> None:
        """Verifies each close, and plans each table. History must still have the subject."""
        self.progress.once("verified", self._faults)
        for record in filter(self._is_stored, self.records):
            self.progress.once(f"plan {record.key}", partial(self._plan, record))

    def apply(self, who: str, why: str) -> list[str]:
        """Rewrites the tables and seals the closes. Returns the tables that may still hold the subject."""
        doubts: dict[str, str] = {}
        for record in self.records:
            doubt = self._rewrite(record) if self._is_stored(record) else ""
            if doubt := doubt or next(self._inherited_doubts(record, doubts), ""):
                doubts[record.key] = doubt
        for schema in self.closes:
            self.progress.once(f"sealed {schema}", partial(self._seal, schema, doubts, who, why))
        listed = (record for record in self.records if record.key in doubts)
        return [f"{record.relation.label}: {doubts[record.key]}" for record in listed]

    def _is_stored(self, record: Record) -> bool:
        if record.kind == "source":
            nodes = (node for node in self.project.manifest.sources if node.name == record.name)
            is_table = record.relation.schema in self.closes or (any(map(is_in_place, nodes)) and not record.version)
            return not (record.contract or record.history) and is_table
        return not record.is_view

    def _faults(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {schema: {} for schema in self.closes}
        for schema, close in self.closes.items():
            for table in close.tables:
                relation = Relation(schema, table["table"], self.project.manifest.catalog)
                if fault := table.get("fault") or table_fault(self.warehouse, relation, table):
                    found[schema][table["table"]] = fault
        return found

    def _checksum(self, record: Record, rows: Relation | None = None) -> dict[str, Any]:
        """Measures a table, or the rows that are to replace it, as its close does if it has one."""
        close = self.closes.get(record.relation.schema)
        entries = (table for table in (close.tables if close else ()) if table["table"] == record.relation.name)
        return table_checksum(self.warehouse, rows or record.relation, next(entries, SUMMED))

    def _plan(self, record: Record) -> TablePlan:
        checksum = whole_checksum(self._checksum(record))
        if record.copy_of and record.keeps_history:
            return TablePlan("clear", checksum)
        if record.kind != "source":
            plan = plan_table(self.recomputer, record, checksum)
            # A redaction takes no row away, so a table that cannot be computed again is blanked where it stands.
            return TablePlan("clear", checksum) if self.target.redacted and plan.method != "recompute" else plan
        if {column.name for column in self.warehouse.describe(record.relation)} >= set(self.contract.key):
            return TablePlan("key", checksum)
        return TablePlan("leave", checksum, reason="it is a copy of history without the key's columns")

    def _rewrite(self, record: Record) -> str:
        """Replaces a table's rows. Their checksum is recorded first, so a kill is not taken for a change by hand."""
        warehouse, done = self.warehouse, self.progress.done
        if f"plan {record.key}" not in done:
            return "it was built while the erasure was under way"
        plan, written = TablePlan(**done[f"plan {record.key}"]), done.get(f"write {record.key}")
        now = whole_checksum(self._checksum(record))
        if not (written and now == whole_checksum(written)):
            if now != plan.checksum:
                return "it was changed while the erasure was under way"
            if plan.method == "clear":
                removal = Removal.of(self.project.manifest, self.builds, record, self.target)
                rows, doubt = cleared_copy(warehouse, record, removal)
            else:
                rows, doubt = rows_without_subject(self.recomputer, record, plan, self.target)
            if rows is None:
                return doubt
            written = {**self._checksum(record, rows), "doubt": doubt}
            self.progress.record(f"write {record.key}", written)
            if whole_checksum(written) != now:
                warehouse.replace_table(record.relation, f"select * from {rows}")
        if whole_checksum(written) != plan.checksum:
            self.builds.add(measure.measured(warehouse, record.but(reason="a subject was erased", rows_added=None)))
            self.builds.save(warehouse)
        return written["doubt"]

    def _inherited_doubts(self, record: Record, doubts: Mapping[str, str]) -> Iterator[str]:
        """Yields the ways in which the subject may be in a table although its stored SQL was run again."""
        inputs = [read for read in self.builds.inputs(record) if read.key in self.derived]
        # An older record does not say what its Jinja read. An input that its SQL does not name may have been.
        named = (read for read in inputs if name_pattern(read.relation).search(record.sql or ""))
        unnamed = {read.key for read in inputs} - {read.key for read in named} - set(record.other_reads)
        for read in inputs:
            if read.key in record.jinja_reads or (record.sql and read.key in unnamed):
                yield f"its SQL may hold what its Jinja read from {read.name}"
            elif read.relation.schema != record.relation.schema:
                yield f"it was made from {read.relation.label}, which is outside its schema"
        for read in () if record.is_view else self.builds.upstream(record):
            if read.key in doubts:
                yield f"it was made from {read.name}, which may still hold the subject"

    def _seal(self, schema: str, doubts: Mapping[str, str], who: str, why: str) -> None:
        close, faults = self.closes[schema], self.progress.done["verified"].get(schema, {})
        tables = {table["table"]: dict(table) for table in close.tables}
        for name, fault in faults.items():
            tables[name]["fault"] = fault
        for record in self.records:
            table = tables.get(record.relation.name) if record.relation.schema == schema else None
            if table and (renewed := self._renewed(record, table)):
                table |= {name: renewed[name] for name in ("rows", "checksum", "capsules") if name in renewed}
            if table and record.key in doubts:
                table["unreached"] = doubts[record.key]
        if list(tables.values()) != close.tables:
            signed = dataclasses.replace(close, event="erased", who=who, why=why, recorded_at=clock.now())
            changed = dataclasses.replace(signed, tables=[*tables.values()])
            record_close(self.warehouse, changed.sealed_after(close.seal))

    def _renewed(self, record: Record, table: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """Gives a table's new checksum, if it was as sealed when it was looked at."""
        if not self._is_stored(record):  # a view of history, which has just lost the subject
            return None if table.get("fault") else self._checksum(record)
        plan = self.progress.done.get(f"plan {record.key}")
        was_as_sealed = plan and plan["checksum"] == whole_checksum(table)
        return self.progress.done.get(f"write {record.key}") if was_as_sealed else None
