"""Asks the warehouse all that Dagster's events need of it. The answers can be kept, and given again without it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from breadcrumbs import deliveries
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.deliveries import Check
from breadcrumbs.engines import Warehouse
from breadcrumbs.project import Project
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.text import Column
from breadcrumbs.state import history
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.contract import find_contract
from breadcrumbs.state.ledger.builds import Record, key_of
from breadcrumbs.state.ledger.journal import Delivery, Journal

Answer = TypeVar("Answer")
COUNTS, OBJECTIVES, NO_OVERLAP = "counts_reconcile", "objectives_are_met", "versions_do_not_overlap"
ROLLUP, ONE_ROW_PER_KEY = "rollup_counts_match", "one_row_per_key"
OF_DATASETS: dict[str, Callable[..., Check]] = {
    COUNTS: deliveries.check_counts,
    OBJECTIVES: deliveries.check_objectives,
    NO_OVERLAP: deliveries.check_history,
    ONE_ROW_PER_KEY: deliveries.check_pit,
}


@dataclass(frozen=True)
class Table:
    """A quarantine, SCD2 or PIT view, as Dagster describes it."""

    label: str
    columns: list[Column]
    rows: int | None = None


@dataclass
class Findings:
    """What an `Inspector` has found."""

    dialect: str
    tables: dict[str, Table] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)  # each node's key in the ledger, by its id
    records: dict[str, Record] = field(default_factory=dict)  # by that key
    journal: list[Delivery] = field(default_factory=list)


class Inspector:
    """Answers from a warehouse or, given findings in its place, from those alone. What they lack is then None."""

    def __init__(self, project: Project, source: Warehouse | Findings) -> None:
        self.project = project
        self.warehouse = source if isinstance(source, Warehouse) else None
        self.found = Findings(source.dialect) if isinstance(source, Warehouse) else source

    @classmethod
    def of(cls, project: Project, session: Session) -> "Inspector":
        """Answers over a run's connection, without reading again what the run holds."""
        inspector = cls(project, session.warehouse)
        inspector.builds, inspector.places = session.builds, inspector._places(session.locations)
        inspector.found.checks |= {f"{key} {COUNTS}": check for key, check in session.counts_checked.items()}
        return inspector

    @cached_property
    def journal(self) -> Journal:
        return Journal.read(self.warehouse) if self.warehouse else Journal(self.found.journal)

    @cached_property
    def builds(self) -> Builds:
        return Builds.read(self.warehouse) if self.warehouse else Builds(self.found.dialect, self.found.records)

    @cached_property
    def places(self) -> dict[str, str]:
        return self._places(Locations.read(self.project, self.warehouse)) if self.warehouse else self.found.places

    def _places(self, locations: Locations) -> dict[str, str]:
        manifest = self.project.manifest
        return {node.id: key_of(locations.of(node)) for node in (*manifest.sources, *manifest.built)}

    def record(self, node: Node) -> Record | None:
        return self.builds.records.get(self.places.get(node.id, ""))

    def measured(self, node: Node) -> Record | None:
        """Gives its record, with the capsules that its table has."""
        record = self.record(node)
        if not (record and self.warehouse):
            return record if record and record.capsules is not None else None
        is_there = record.columns and self.warehouse.exists(record.relation)
        return measure.measured(self.warehouse, record) if is_there else None

    def table(self, source: Node, stage: str) -> Table | None:
        """Describes a dataset's `quarantine`, `scd2` or `pit`, or the `scd2` of a tracked table."""

        def look(warehouse: Warehouse) -> Table:
            if not has_contract(source) and (record := self.record(source)):
                kept = CaptureStore.at(warehouse, record.history, self.journal).contract
                return Table(kept.scd2.label, [Column(one.name, one.type) for one in kept.columns])
            contract = find_contract(self.project.manifest, source.name)
            view = getattr(contract, stage)
            if not (columns := warehouse.columns(view)):
                return Table(view.label, [], 0)
            if stage != "pit":
                return Table(view.label, columns, history.rows_in(warehouse, contract, view))
            checked = self.found.checks.get(f"{source.id} {ONE_ROW_PER_KEY}")
            rows = checked.numbers["rows"] if checked else warehouse.value(f"select count(*) from {view}")
            return Table(view.label, columns, int(rows))

        return self._once(self.found.tables, f"{source.id} {stage}", look)

    def check(self, node: Node, name: str) -> Check | None:
        """Runs one of `OF_DATASETS`, or a model's `ROLLUP`."""

        def look(warehouse: Warehouse) -> Check:
            if name != ROLLUP:
                return OF_DATASETS[name](warehouse, find_contract(self.project.manifest, node.name))
            from breadcrumbs.state.catalog.rollups import check_rollup

            if not (record := self.record(node)):
                return Check(False, "not built")
            faults = check_rollup(warehouse, record.relation, self.builds.query(record), node.options["rollup"])
            return Check(not faults, "; ".join(faults))

        return self._once(self.found.checks, f"{node.id} {name}", look)

    def _once(self, known: dict[str, Answer], key: str, look: Callable[[Warehouse], Answer]) -> Answer | None:
        if key not in known and self.warehouse:
            known[key] = look(self.warehouse)
        return known.get(key)
