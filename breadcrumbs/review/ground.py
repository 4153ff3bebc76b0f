"""Reads what both sides of a review stand on: the data and tables of the last build, or those of a close."""

import datetime as dt
from dataclasses import dataclass

from breadcrumbs.audit.close import chain_named
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.lineage.stored_graphs import stored_graph, versions
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.text import literal
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import UNPROVEN
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.erasures import unfinished
from breadcrumbs.state.ledger.runs import RUNS, find_run, last_run
from breadcrumbs.util import clock


@dataclass(frozen=True)
class Ground:
    """The stored state that a review reads, and never writes. Records are by name."""

    close: str | None
    cut: dt.date
    position: int
    builds: Builds
    last_built: dict[str, Record]  # the target's sources and models, with the code that last built them
    tables: dict[str, Record]  # those same, or else the close's, where they are still there
    graph: Graph | None  # of the code last built

    def is_sound(self, name: str) -> bool:
        """Whether its table is what its code made of the other tables here."""
        record = self.tables.get(name)
        return record is not None and UNPROVEN not in record.code and not self.builds.behind(record)

    def inputs(self, record: Record) -> list[str]:
        return [read.name for read in self.builds.inputs(record)]


def read_ground(project: ParsedProject, warehouse: Warehouse, on: str | None) -> Ground:
    if unfinished(warehouse):
        raise BreadcrumbsError("An erasure is under way. If it was interrupted, `breadcrumbs run` finishes it.")
    session = Session(project, warehouse, Request(), writes=False)
    close = None if on is None else chain_named(warehouse, on)[0]
    graph = stored_graph(warehouse, project.target, clock.today())
    stored = last_built = _last_built(session, graph)
    run = last_run(warehouse, project.target) or session.run
    if close:
        sealed = (one for one in session.builds if one.relation.schema == close.schema and one.finished)
        stored = {one.name: one for one in sealed}
        run = find_run(warehouse, close.run_id) or run
    tables = {name: one for name, one in stored.items() if one.columns and session.exists(one.relation)}
    return Ground(close.name if close else None, run.cut, run.position, session.builds, last_built, tables, graph)


def _last_built(session: Session, graph: Graph | None) -> dict[str, Record]:
    """Finds the project as it was last built. The ledger also has other targets, and models that left it long ago."""
    warehouse, target = session.warehouse, session.project.target
    ours = f"where target = {literal(target)} and replay_schema is null"
    began = {row["run_id"]: row["started_at"] for row in RUNS.read(warehouse, ours)}
    records = sorted((one for one in session.builds if one.run_id in began), key=lambda one: began[one.run_id])
    nodes = (*session.manifest.sources, *session.manifest.built)
    in_place = {node.name: record for node in nodes if (record := session.record(node))}
    if graph:
        since = versions(warehouse, target, clock.today())[0]["stored_at"]
    else:  # plain dbt may have built a part of it each time
        since = min((began[one.run_id] for one in in_place.values() if one.run_id in began), default=dt.datetime.min)
    since = min(since, max(began.values(), default=since))

    def belongs(record: Record) -> bool:
        return began.get(record.run_id, since) >= since or bool(graph and record.name in graph.vertices)

    # A model that was moved and moved back has an old record in its place.
    found = in_place | {one.name: one for one in records}
    found |= {name: one for name, one in in_place.items() if one.run_id not in began}
    return {name: one for name, one in found.items() if belongs(one) and (one.finished or one.columns)}
