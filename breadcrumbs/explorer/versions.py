"""Lists the versions that can be browsed: the current tables, closes and replays."""

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from breadcrumbs.api.served_errors import message
from breadcrumbs.deliveries import deliveries
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import entries
from breadcrumbs.state.ledger.runs import RUNS, last_run


@dataclass(frozen=True)
class Version:
    """A set of tables that can be browsed: the current ones, a close or a replay."""

    schema: str  # empty for the current tables
    name: str
    kind: str  # current, close or replay
    cut: dt.date | None

    @property
    def label(self) -> str:
        named = "Current" if self.kind == "current" else f"{self.kind.title()} {self.name}"
        return f"{named}, at {self.cut}" if self.cut else named


def versions(visit: Visit) -> list[Version]:
    """Lists the current tables, and then the others in the order in which they were built."""
    warehouse = visit.warehouse
    pinned = last_run(warehouse, visit.project.target)
    found = [Version("", "current", "current", pinned.cut if pinned else None)]
    closes = {close.schema: close.name for close in entries(warehouse)}
    held = {record.relation.schema: record for record in visit.state.builds}
    replays = RUNS.read(warehouse, "where replay_schema is not null order by started_at")
    for schema, cut in {run["replay_schema"]: run["cut"] for run in replays}.items():
        if schema in held and warehouse.names(held[schema].relation):
            found.append(Version(schema, closes.get(schema, schema), "close" if schema in closes else "replay", cut))
    return found


def overview(visit: Visit) -> dict[str, Any]:
    project, builds = visit.project, visit.state.builds
    nodes = (*project.manifest.sources, *project.manifest.built)
    current = [builds.get(visit.state.workspace.locate(node)) for node in nodes]
    listed = []
    for version in versions(visit):
        held = [record for record in builds if record.relation.schema == version.schema]
        tables = _listed(held, {}) if version.schema else _listed(current, visit.stale_models)
        listed.append(vars(version) | {"label": version.label, "tables": tables})
    return {
        "project": project.dir.name,
        "target": project.target,
        "versions": listed,
        "held": sum(one.status == "held" for one in deliveries(visit.warehouse)),
        "masked": not visit.show_pii,
        "fault": project.fault and message(project.fault, is_masked=not visit.show_pii),
        "stamp": visit.stamp,
    }


def _listed(records: Iterable[Record | None], stale: Mapping[str, str]) -> list[dict[str, Any]]:
    return [
        {"name": record.name, "group": "sources" if record.kind == "source" else record.relation.schema}
        | {"rows": record.row_count, "stale": record.name in stale, "failed": record.action == "failed"}
        for record in records
        if record and record.columns
    ]
