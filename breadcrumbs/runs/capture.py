"""Captures the tracked tables ahead of a plan, and tells what a run captured."""

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import holds_history
from breadcrumbs.engines import Warehouse, connect, sole_builder
from breadcrumbs.parsed import ParsedProject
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


def capture_tracked(session: Session) -> None:
    """Captures each tracked source, and each tracked model that has no capture. `in_full` looks at every model."""
    for node in session.manifest.sources:
        session.sources.capture(node)
    for node in session.manifest.built:
        if record := _uncaptured(session, node):
            session.builds.add(session.sources.tracker.captured_again(node, record, in_full=session.request.in_full))
    session.builds.save(session.warehouse)


def capture_all(project: ParsedProject, request: Request) -> None:
    """Captures the tracked tables outside any build."""
    with sole_builder(project), project.lock("dbt"), connect(project) as warehouse:
        capture_tracked(Session(project, warehouse, request, writes=False))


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
