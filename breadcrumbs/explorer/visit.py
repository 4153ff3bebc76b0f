"""Holds what one request sees: one state of the ledger, in one version of the tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from breadcrumbs import explain
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.explorer.working_copy import Opened
from breadcrumbs.masking import Mask
from breadcrumbs.questions.sides import CURRENT, Side
from breadcrumbs.rows.recorded import State
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import builds_behind
from breadcrumbs.state.ledger.builds import BUILDS, Record
from breadcrumbs.state.ledger.closes import CLOSES
from breadcrumbs.state.ledger.erasures import ERASURES, STEPS
from breadcrumbs.state.ledger.journal import LOG
from breadcrumbs.state.ledger.observations import OBSERVATIONS
from breadcrumbs.state.ledger.runs import RUNS
from breadcrumbs.util.digests import digest, keyed_digest

Fact = TypeVar("Fact")


class TableVisit(ABC):
    """The connection and the version that one request reads tables in."""

    def __init__(
        self, warehouse: Warehouse, version: str, remembered: dict[str, dict[Hashable, Any]], *, show_pii: bool
    ) -> None:
        """Starts a visit to `version`: the schema of a close or a replay, or empty for the current tables."""
        self.warehouse, self.version, self._remembered, self.show_pii = warehouse, version, remembered, show_pii

    @cached_property
    @abstractmethod
    def state(self) -> State: ...

    @cached_property
    @abstractmethod
    def row_key(self) -> str:
        """Keys the hash in a row's address, so that it cannot be used to check a guess at a personal value."""

    @cached_property
    @abstractmethod
    def stamp(self) -> str:
        """Changes whenever an answer may."""

    @property
    def mask(self) -> Mask:
        return self.state.workspace.mask

    def hidden_columns(self, record: Record) -> frozenset[str]:
        """Refuses a table whose names or other columns may be personal."""
        self.mask.require([record])
        return self.mask.columns(record)

    @cached_property
    def stale_models(self) -> Mapping[str, str]:
        return self.remember("stale", lambda: self.state.workspace.stale(False))

    def remember(self, name: Hashable, work_out: Callable[[], Fact]) -> Fact:
        """Works something out from the ledger once for each stamp. Requests share it, so it must not be changed."""
        remembered = self._remembered
        if self.stamp not in remembered:
            remembered.clear()
        facts, key = remembered.setdefault(self.stamp, {}), (name, self.version)
        if key not in facts:
            facts[key] = work_out()
        return facts[key]

    def side(self, version: str | None = None, name: str | None = None) -> Side:
        schema = self.version if version is None else version
        return Side(name or schema or CURRENT, self.state, schema or None)

    def find(self, name: str) -> Record:
        record = self.side().find(name)
        if not record.columns:
            raise UsageError(f"{record.name} has no rows yet: {self.state.builds.behind(record) or 'it is not built'}.")
        return record

    def stale(self, record: Record) -> str | None:
        return self.state.builds.behind(record) or (None if self.version else self.stale_models.get(record.name))

    def generation(self, record: Record) -> str:
        """Changes with all that an answer about a table rests on: each build behind it, its marks and its standing."""
        builds = self.state.builds
        behind = [(one.key, one.generation, one.finished, one.verified_for) for one in builds_behind(builds, record)]
        return digest(behind, sorted(builds.pii(record)), bool(self.stale(record)))


class Visit(TableVisit):
    """A visit to a project's warehouse."""

    def __init__(self, project: Opened, warehouse: Warehouse, version: str, *, show_pii: bool) -> None:
        super().__init__(warehouse, version, project.remembered, show_pii=show_pii)
        self.project = project

    @cached_property
    def state(self) -> State:
        workspace = explain.open_workspace(self.project, self.warehouse, mask_pii=not self.show_pii)
        return State(workspace, workspace.builds())

    @cached_property
    def row_key(self) -> str:
        return "".join(keyed_digest(self.project.key, "row", half) for half in range(2))

    @cached_property
    def stamp(self) -> str:
        """Changes whenever the ledger or a file of the project does."""
        return self.read_stamp()

    def read_stamp(self) -> str:
        warehouse = self.warehouse
        present = warehouse.names(Relation(warehouse.ledger_schema, ""))
        each = (
            f"(select {'max(seq)' if table is BUILDS else 'count(*)'} from {table.relation(warehouse)}) as {table.name}"
            for table in (BUILDS, LOG, RUNS, CLOSES, ERASURES, STEPS, OBSERVATIONS)
            if table.name in present
        )
        counts = ", ".join(each)
        return digest(counts and warehouse.query(f"select {counts}"), self.project.survey.files_state)
