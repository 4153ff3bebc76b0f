"""Captures the tracked tables ahead of a plan, and builds a whole project or replay without Dagster."""

from collections.abc import Collection

from breadcrumbs import deliveries
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import holds_history
from breadcrumbs.engines import Warehouse, connect, sole_builder
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.execute import Outcome, execute
from breadcrumbs.runs.nodes.pandas_frames import build_without_dagster
from breadcrumbs.runs.plan import make_plan
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.sources.track import tracking
from breadcrumbs.state.history.capture import UNSTEADY
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Delivery, Journal


def is_to_capture(draft: Session) -> bool:
    """Whether a tracked table has moved, or has no capture yet. The draft keeps what it sees of the sources."""
    for node in draft.manifest.sources:
        if tracking(draft.project, node) and draft.sources.ensure(node) and draft.sources.is_behind:
            return True
    return any(_uncaptured(draft, node) for node in draft.manifest.built)


def capture_all(project: ParsedProject, request: Request) -> None:
    """Captures each tracked source, and each tracked model that has no capture. `in_full` looks at every model."""
    with sole_builder(project), project.lock("dbt"), connect(project) as warehouse:
        session = Session(project, warehouse, request, writes=False)
        for node in project.manifest.sources:
            session.sources.capture(node)
        for node in project.manifest.built:
            if record := _uncaptured(session, node):
                session.builds.add(session.sources.tracker.captured_again(node, record, in_full=request.in_full))
        session.builds.save(warehouse)


def _uncaptured(session: Session, node: Node) -> Record | None:
    record = session.record(node) if holds_history(node) else None
    is_due = record and record.finished and record.keeps_history and (session.request.in_full or not record.history)
    return record if record and is_due and tracking(session.project, node) and session.exists(record.relation) else None


def captures_of(warehouse: Warehouse, run_id: str) -> list[Delivery]:
    return [entry for entry in Journal.read(warehouse).captures.of(None) if entry.in_force and entry.run_id == run_id]


def missed_changes(warehouse: Warehouse, run_id: str) -> list[str]:
    """Says what a run's comparisons in full found that a cursor or a declared fingerprint had not shown."""
    captures = captures_of(warehouse, run_id)
    return [f"{one.dataset}: {note}" for one in captures for note in one.notes if note != UNSTEADY]


def bring_up_to_date(project: ParsedProject, request: Request) -> Outcome:
    """Does what `breadcrumbs run` does. Dagster's status sensor shows it afterwards."""
    with connect(project) as warehouse:
        for dataset in sorted({arrival.dataset for arrival in deliveries.pending(project, warehouse)}):
            deliveries.load_pending(project, warehouse, dataset, request.run_id)
    capture_all(project, request)
    with connect(project, read_only=True) as warehouse:
        selection = make_plan(project, warehouse, request).selection
    outcome = build_all(project, request, selection)
    # A parent may have changed by more than its SQL says.
    behind = [node.id for node in project.manifest.built if node.id not in outcome.records]
    return build_all(project, request, behind) if behind and not outcome.error else outcome


def build_all(project: ParsedProject, request: Request, ids: Collection[str]) -> Outcome:
    """Builds these nodes, pandas assets too. It stops at the first stage that fails."""
    manifest = project.manifest
    waiting = {node.id: node for node in (*manifest.sources, *manifest.built) if node.id in ids}
    while True:
        # dbt builds all that needs no pandas asset which is still to come.
        pandas = [node for node in waiting.values() if node.kind == "python"]
        later = {node.id for node in manifest.downstream(node.id for node in pandas)}
        outcome = execute(project, request, waiting.keys() - later, planned=not request.schema)
        if outcome.error or not pandas:
            return outcome
        waiting = {key: node for key, node in waiting.items() if key in later}
        for node in pandas:
            if not any(read.id in waiting for read in manifest.inputs(node)):
                with sole_builder(project), connect(project) as warehouse:
                    session = Session(project, warehouse, request)
                    if not session.is_done(waiting.pop(node.id)):
                        build_without_dagster(session, node)
