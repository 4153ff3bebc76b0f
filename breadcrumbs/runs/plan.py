"""Works out what a run would do, on a draft of the ledger. Nothing is written, and dbt is not started."""

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from breadcrumbs import deliveries
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import model_options
from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.decide import NOT_YET_SEEN, Decision
from breadcrumbs.runs.nodes.node_build import MAX_COMPARED
from breadcrumbs.runs.nodes.prepare import draft_record
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.sources.pin import as_change, both
from breadcrumbs.runs.verdicts import is_untested
from breadcrumbs.sql.analysis.changes import Change, ChangedRows
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Delivery


@dataclass(frozen=True)
class Plan:
    """What a run would do. A model to be rebuilt or patched may yet be skipped, if its inputs come out the same."""

    decisions: dict[str, Decision]  # by node id, parents first
    selection: list[str]  # the ids of all that a run must take up: moved sources, and what to build or test
    new_tags: list[str]
    deliveries: list[Delivery]


def make_plan(session: Session, draft: Session | None = None) -> Plan:
    """Plans for what is loaded already. The session's `draft` is left with the records that the run should write."""
    return _forecast(draft or session.draft(), [], _generations(session.builds))


def plan_with_pending(
    project: ParsedProject,
    warehouse: Warehouse,
    request: Request,
    candidates: Mapping[str, list[tuple[Path, dt.date | None]]],
) -> Plan:
    """Plans as if the files in the landing folder, and these candidates by dataset, were loaded first."""
    session = Session(project, warehouse, request, writes=False)
    waiting = {arrival.dataset for arrival in deliveries.pending(project, warehouse)} | set(candidates)
    previews = {
        name: deliveries.preview(project, warehouse, name, candidates.get(name), request.cut) for name in waiting
    }
    loaded: dict[str, Record] = {}

    def change_since(source: Record, generation: str) -> Change | None:
        if source.name not in loaded:
            return session.sources.change_since(source, generation)
        earlier = generation != loaded[source.name].generation
        already = session.sources.change_since(loaded[source.name], generation) if earlier else None
        return both(already, as_change(source, previews[source.name].changes))

    session.decider.source_change = change_since
    known = _generations(session.builds)
    for node in (node for node in project.manifest.sources if node.name in previews):
        loaded[node.name], tag = session.sources.ensure(node), previews[node.name].tag
        session.builds.add(loaded[node.name].but(generation="previewed", verified_for=(tag,) if tag else ()))
    return _forecast(session, [found for name in sorted(previews) for found in previews[name].deliveries], known)


def _generations(records: Iterable[Record]) -> dict[str, tuple[str, tuple[str, ...]]]:
    return {record.key: (record.generation, record.verified_for) for record in records}


def _forecast(
    session: Session,
    arriving: list[Delivery],
    known: dict[str, tuple[str, tuple[str, ...]]],
) -> Plan:
    manifest, selection, new_tags = session.manifest, [], []
    for node in session.sources_read():
        record = session.sources.ensure(node)
        if session.project.survey.start_writes and not record.contract:
            record = session.builds.add(record.but(generation=NOT_YET_SEEN))
        moved = known.get(record.key) != (record.generation, record.verified_for)
        new_tags += [tag for tag in record.verified_for if tag not in known.get(record.key, ("", ()))[1]]
        if moved or is_untested(session, node) or not session.request.scoped:
            selection.append(node.id)
    decisions = {}
    for node in manifest.built:
        decision = decisions[node.id] = session.decide(node)
        if decision.action == "skipped":
            session.skip(node, decision.reason)
        else:
            _suppose_built(session, node, decision)
        if decision.action != "skipped" or is_untested(session, node):
            selection.append(node.id)
    return Plan(decisions, selection, new_tags, arriving)


def _suppose_built(session: Session, node: Node, decision: Decision) -> None:
    old = session.record(node)
    record = draft_record(session, node, model_options(node), old.sql if old else None, decision.reason)
    record = record.but(action="rebuilt")
    if old is None or decision.new_code:
        session.builds.add(record)
    elif old.is_view:
        session.builds.add(session.verified(old).but(action="rebuilt"))
    else:
        if decision.action == "patched" or (old.row_count or 0) <= MAX_COMPARED:
            names = [column.name for column in old.columns]
            session.decider.deltas[record.generation] = ChangedRows.exactly(f"select * from {old.relation}", names)
        columns = None if decision.columns is None else tuple(decision.columns)
        session.builds.add(record.but(previous=old.generation, changed_columns=columns, pii=old.pii))
