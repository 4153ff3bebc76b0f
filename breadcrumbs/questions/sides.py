"""Finds the side that a name stands for: `current`, a close, a schema or a past run."""

from dataclasses import dataclass

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.errors import UsageError
from breadcrumbs.rows.recorded import State, Workspace
from breadcrumbs.sql.text import literal
from breadcrumbs.state.ledger.builds import BUILDS, Record
from breadcrumbs.state.ledger.closes import entries, schema_named
from breadcrumbs.state.ledger.runs import RUNS, runs_named

CURRENT = "current"


@dataclass(frozen=True)
class Side:
    """The tables that a question is asked of: the current ones, a close, a schema or a past run."""

    name: str
    state: State
    schema: str | None = None
    run_id: str | None = None

    def no_rows(self, record: Record) -> UsageError:
        """Makes the error for a table without rows. A failed build's own reason is left out: it may quote a value."""
        why = self.state.builds.behind(record) or record.reason
        return UsageError(f"{record.name} has no rows in {self.name}: {why}.")

    def is_current(self, record: Record) -> bool:
        """Says whether a record stands for one of the target's current tables."""
        return self.run_id is None and record.key == getattr(self._current(record.name), "key", None)

    def find(self, name: str) -> Record:
        if self.run_id is None:
            return self.state.workspace.find(self.state.builds, name, self.schema)
        # Not through the manifest: the run may have been another target's.
        recorded = {record.name.lower(): record for record in self._held()}
        if name.lower() not in recorded:
            raise unknown(f"model in the run {self.name} named", name, [one.name for one in recorded.values()])
        return recorded[name.lower()]

    def get(self, name: str) -> Record | None:
        """Gives the record of a model or dataset with exactly this name, if the side has one."""
        if self.schema or self.run_id:
            return next((record for record in self._held() if record.name == name), None)
        return self._current(name)

    def records(self) -> list[Record]:
        if self.schema or self.run_id:
            return self._held()
        workspace = self.state.workspace
        found = (self.state.builds.get(workspace.locate(node)) for node in workspace.manifest.nodes.values())
        return list(filter(None, found))

    def _held(self) -> list[Record]:
        builds = self.state.builds
        if self.run_id:
            return [record for record in builds if record.run_id == self.run_id]
        return self.state.workspace.records_in(builds, self.schema or "")

    def _current(self, name: str) -> Record | None:
        workspace = self.state.workspace
        nodes = workspace.nodes_named(name)
        return next(filter(None, (self.state.builds.get(workspace.locate(node)) for node in nodes)), None)


def find_side(workspace: Workspace, name: str = CURRENT, label: str | None = None) -> Side:
    """Finds a side in one warehouse. For another dbt target, give its workspace, `current`, and its name as `label`."""
    warehouse, builds = workspace.warehouse, workspace.builds()
    if name == CURRENT:
        return Side(label or name, State(workspace, builds))
    schema, runs = schema_named(warehouse, name), RUNS.read(warehouse)
    if any(record.relation.schema.lower() == schema for record in builds):
        return Side(name, State(workspace, builds), schema)
    found = runs_named(warehouse, name)
    if len(found) != 1:
        replays = (run["replay_schema"] for run in runs if run["replay_schema"])
        known = {CURRENT, *(close.name for close in entries(warehouse)), *replays}
        raise unknown("close, replay, dbt target or single run named", name, known)
    run = next(run for run in runs if run["run_id"] == found[0])
    seq = warehouse.value(f"select max(seq) from {BUILDS.relation(warehouse)} where run_id = {literal(run['run_id'])}")
    if seq is None:
        raise UsageError(f"The run {name} recorded no model. Give another run, or a close.")
    return Side(name, State(workspace, builds, seq), run["replay_schema"], run["run_id"])


def schema_side(workspace: Workspace, schema: str | None) -> Side:
    """Gives the current tables, or a close or a replay by its name or schema."""
    return Side(schema or CURRENT, State(workspace, workspace.builds()), schema)
