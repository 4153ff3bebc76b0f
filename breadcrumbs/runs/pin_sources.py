"""Holds the sources still for one run: those with a contract at its pin, the others as it first saw them."""

import datetime as dt
from collections.abc import Iterable, Mapping
from functools import cached_property

from breadcrumbs import history
from breadcrumbs.analysis.changes import NET, Change, ChangedRows
from breadcrumbs.capsule import TRACE, constant_capsule, is_capsule, source_route
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.locations import Locations, external_location
from breadcrumbs.deliveries import contracts
from breadcrumbs.digests import digest
from breadcrumbs.errors import EngineError
from breadcrumbs.ledger.builds import Record
from breadcrumbs.ledger.observations import tag_for
from breadcrumbs.ledger.runs import Run
from breadcrumbs.manifest import Node
from breadcrumbs.options import source_options
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs import observe
from breadcrumbs.runs.decide import describe
from breadcrumbs.runs.request import Request
from breadcrumbs.sqltext import Column, Relation, literal
from breadcrumbs.warehouse import TableVersion, Warehouse


class Sources:
    def __init__(
        self,
        project: ParsedProject,
        warehouse: Warehouse,
        builds: Builds,
        locations: Locations,
        request: Request,
        run: Run,
        *,
        writes: bool,
    ) -> None:
        self.project = project
        self.warehouse = warehouse
        self.builds = builds
        self.locations = locations
        self.request = request
        self.run = run
        self.writes = writes
        self.contracts = contracts(project.manifest)
        self._changes: dict[tuple[str, str, str], Change | None] = {}

    @cached_property
    def in_force(self) -> Mapping[str, str]:
        return history.in_force(self.warehouse, self.contracts, self.run.cut, self.run.position)

    def is_ready(self, node: Node) -> bool:
        """Whether it has a record for this run. This asks the warehouse nothing."""
        old = self.builds.get(self.locations.of(node))
        return bool(old and old.run_id == self.run.run_id and old.columns)

    def ensure(self, node: Node, *, again: bool = False) -> Record:
        """Its record for this run."""
        relation = self.locations.of(node)
        old = self.builds.get(relation)
        if old and self.is_ready(node) and not again:
            return old
        record = Record(
            name=node.name,
            kind="source",
            relation=relation,
            materialized="source",
            action="pinned",
            run_id=self.run.run_id,
            built_by=self.run.run_id,
            cut=self.run.cut,
            position=self.run.position,
            pii=node.pii,
            routes=(source_route(node.name),),
            certain=True,
        )
        record = self._pinned(record, old) if node.name in self.contracts else self._observed(node, record, old)
        if old and old.generation == record.generation:
            kept = old.capsules if old.verified_for == record.verified_for else None
            record = record.but(
                tested=old.tested, failed_tests=old.failed_tests, row_count=old.row_count, capsules=kept
            )
        return self.builds.add(record)

    def is_in_place(self, node: Node) -> bool:
        """Whether pinning it would write nothing."""
        relation, contract = self.locations.of(node), self.contracts.get(node.name)
        if contract and relation == contract.relation:
            return history.is_pinned(self.warehouse, contract, self.run.cut, self.run.position)
        return self.warehouse.exists(relation) if contract else relation == node.relation

    def look_again(self, nodes: Iterable[Node]) -> None:
        """Observes afresh those of the sources that this run has seen already, after a hook may have written."""
        for node in nodes:
            seen = self.builds.get(self.locations.of(node))
            if seen and seen.kind == "source" and not seen.contract and seen.run_id == self.run.run_id:
                self.ensure(node, again=True)

    def change_since(self, source: Record, generation: str) -> Change | None:
        memo = (source.name, source.generation, generation)
        if memo not in self._changes and source.version:
            self._changes[memo] = observe.change_in_versions(self.warehouse, source, generation)
        if memo not in self._changes:
            if generation.partition("|")[0] != source.generation.partition("|")[0]:
                return Change(f"{source.name} has a new contract, an erasure, or its first snapshot")
            found = history.changes(
                self.warehouse, self.contracts[source.name], _state(generation), _state(source.generation)
            )
            self._changes[memo] = as_change(source, found)
        return self._changes[memo]

    def _pinned(self, record: Record, old: Record | None) -> Record:
        contract, run, warehouse = self.contracts[record.name], self.run, self.warehouse
        tags = (self.in_force[record.name],) if record.name in self.in_force else ()
        columns = tuple(Column(column.name, column.type) for column in contract.columns)
        state, abandoned = history.revision(warehouse, contract, run.cut, run.position)
        erasures = history.erasures(warehouse, record.name)
        shape = digest(columns, contract.key, sorted(record.pii), erasures, bool(tags), *abandoned)
        revision = digest(shape, state)
        unchanged = old is not None and old.code_hash == revision
        if self.writes and record.relation == contract.relation:
            history.pin(warehouse, contract, run.cut, run.position, run.build)
        elif self.writes and (self.request.schema or not (unchanged and warehouse.exists(record.relation))):
            # The PIT is the main target's. A replay and any other target have only a view.
            capsule = constant_capsule(tags, source_route(record.name), run.build)
            rows = history.rows_at(warehouse, contract, run.cut, run.position)
            self._show(record.relation, warehouse.translate(f"select *, {capsule} as {TRACE} from ({rows}) as at_cut"))
        return record.but(
            contract=True,
            verified_for=tags,
            code_hash=revision,
            generation=old.generation if old and unchanged else f"{shape}|{run.cut}|{run.position}",
            columns=columns,
            hidden=(contract.sk, TRACE),
            capsule=TRACE,
        )

    def _observed(self, node: Node, record: Record, old: Record | None) -> Record:
        warehouse, validity = self.warehouse, source_options(node).history
        if external_location(node):
            warehouse.run(f"set file_search_path = {literal(str(self.project.dir))}")
        version, columns = self._version_of(node) or (None, self._columns_of(node))
        if columns is None:
            # Perhaps a seed or a hook of this run makes it. If not, dbt's error on reading it is the clear one.
            return record.but(generation=f"absent|{self.run.run_id}", reason="it does not exist")
        rows = observe.rows_of(node, columns, self.run.cut, self.request.known_at)
        if self.writes and record.relation != node.relation:
            shown = f"select * from {warehouse.at_version(node.relation, version)}" if version else None
            self._show(record.relation, shown or warehouse.translate(rows), stored=self.request.sealed)
        hidden = [column.name for column in columns if is_capsule(column)]
        hidden += [validity.surrogate_key] if validity and validity.surrogate_key else []
        record = record.but(
            columns=tuple(column for column in columns if column.name.lower() not in map(str.lower, hidden)),
            hidden=tuple(hidden),
        )
        if version:
            shape = digest(version.table_id, columns, sorted(record.pii), hidden)
            return record.but(
                verified_for=(observe.version_tag(node.name, version),),
                generation=f"{shape}|{version.changed_in}",
                version=None if self.request.sealed else version,
            )
        fingerprint, count = observe.fingerprint(warehouse, node, rows, columns)
        tag = tag_for(
            warehouse,
            node.name,
            fingerprint,
            old.verified_for if old else (),
            may_return=validity is not None,
            record=self.writes,
        )
        return record.but(verified_for=(tag,), generation=digest(tag, sorted(record.pii), hidden), row_count=count)

    def _version_of(self, node: Node) -> tuple[TableVersion, list[Column]] | None:
        """Gives the version to read, and its columns."""
        if not (version := observe.version_of(self.warehouse, node, self.request.known_at)):
            return None
        try:
            at_version = self.warehouse.at_version(node.relation, version)
            return version, self.warehouse.query_columns(f"select * from {at_version}")
        except EngineError:  # some tables have a log and refuse to be read by version
            return None

    def _columns_of(self, node: Node) -> list[Column] | None:
        if not (location := external_location(node)):
            return self.warehouse.columns(node.relation)
        try:
            described = self.warehouse.run(f"describe select * from {location}")
        except EngineError as error:
            raise EngineError(f"The source {node.name} cannot be read: {error}") from None
        return [Column(row["column_name"], row["column_type"]) for row in described]

    def _show(self, relation: Relation, native_query: str, *, stored: bool = False) -> None:
        self.warehouse.create_schema(relation)
        replace = self.warehouse.replace_table if stored else self.warehouse.replace_view
        replace(relation, native_query)


def as_change(source: Record, found: "history.Changes") -> Change | None:
    if not (found.added or found.removed or found.columns):
        return None
    columns = None if found.added or found.removed else frozenset(name.lower() for name in found.columns)

    def rows() -> ChangedRows:
        both = f"select *, -1 as {NET} from ({found.old_rows}) union all select *, 1 from ({found.new_rows})"
        return ChangedRows.of_difference(both, [*source.columns, Column(source.hidden[0], "bigint")])

    counts = {"added": found.added, "changed": found.changed, "removed": found.removed}
    counted = ", ".join(f"{count:,} {verb}" for verb, count in counts.items() if count)
    told = columns and (columns - {source.hidden[0].lower()} or columns)  # a new version always has a new surrogate key
    return Change(describe(source.name, told) + (f" ({counted})" if counted else ""), columns, rows)


def _state(generation: str) -> "history.State":
    _, cut, position = generation.split("|")
    return dt.date.fromisoformat(cut), int(position)
