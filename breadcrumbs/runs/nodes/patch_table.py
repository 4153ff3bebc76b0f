"""Patches a model's table where its decision says so, or gives that up for a rebuild."""

from dataclasses import replace

from breadcrumbs.errors import EngineError
from breadcrumbs.runs.compare.compare_builds import with_difference
from breadcrumbs.runs.nodes.entries import close_build, note_start, with_old_code
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.nodes.patch import Patch, work_out_patch
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.capsule import Route
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.shared_capsules import Numbered
from breadcrumbs.state.ledger.builds import Record

# The engine's own words may quote a value, and a reason is shown in Dagster.
GIVEN_UP = "patching was given up, as the engine refused a query"


def patch_table(session: Session, work: NodeBuild) -> bool:
    """Says whether the work is finished. If not, its reason says why a rebuild follows."""
    old, record = work.old, work.record
    assert old is not None and work.traced is not None and work.reads is not None
    try:
        decision = replace(work.decision, parts_sql=work.reads.pinned(work.decision.parts_sql))
        is_enforced = bool((work.node.config.get("contract") or {}).get("enforced"))
        patch = work_out_patch(session.warehouse, old, decision, work.traced, has_own_types=is_enforced)
    except EngineError:
        # Old and new rows are mixed while keys are sought, and a cast may refuse a pair that never existed.
        work.record = record.but(reason=f"{record.reason}; {GIVEN_UP}")
        return False
    if patch is None:
        work.record = record.but(reason=f"{record.reason}; so many rows are affected that a rebuild is cheaper")
        work.most_compared = session.warehouse.can.most_compared
        return False
    found = patch.difference
    if found.is_empty:
        reason = f"{record.reason}; the rows in question were computed again, and came out the same"
        close_build(session, work, session.skip(work.node, reason, work.watched))
        return True
    written = _routes_written(session, patch, record)
    routes = None if old.routes is None or written is None else tuple({*old.routes, *written})
    record = with_old_code(session, work, record.but(shared=old.shared))
    record = with_difference(session, old, record, found).but(
        action="patched",
        reason=f"{record.reason}; keys computed again: {patch.affected.count:,}",
        row_count=(old.row_count or 0) + found.added - found.removed,
        routes=routes and tuple(sorted(routes, key=lambda route: route.id)),
        certain=record.certain and old.certain,
    )
    if not _apply(session, work, patch, record):
        return False
    close_build(session, work, record)
    return True


def _routes_written(session: Session, patch: Patch, record: Record) -> tuple[Route, ...] | None:
    """Lists the routes that the new rows have. Only one that the SQL did not foresee is read from them."""
    foreseen = {route.id: route for route in record.routes or ()}
    if not record.capsule or len(foreseen) == 1:
        return record.routes
    if foreseen and foreseen.keys() >= patch.difference.routes:
        return tuple(route for number, route in foreseen.items() if number in patch.difference.routes)
    if isinstance(patch.new, Numbered):
        return measure.counted(session.warehouse, record, patch.new).routes
    return measure.counted(session.warehouse, record.but(relation=patch.new, shared=False)).routes


def _apply(session: Session, work: NodeBuild, patch: Patch, record: Record) -> bool:
    if session.warehouse.can.has_transactions:
        with session.builds.saving(session.warehouse, record):
            patch.apply(session.warehouse)
        return True
    note_start(session, work)
    try:
        patch.apply(session.warehouse)
    except EngineError:
        # It may have committed all the same, so the table no longer shows what its readers were built from.
        work.old = session.builds.records[record.key]
        work.record = work.record.but(reason=f"{work.record.reason}; {GIVEN_UP}")
        return False
    return True
