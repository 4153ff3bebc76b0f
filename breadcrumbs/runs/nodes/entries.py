"""Records in the ledger that a node's build has started, failed or ended."""

import time

from breadcrumbs.errors import UnsoundError
from breadcrumbs.masking.build_errors import safe_error
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.session import NOT_COUNTED, Session
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.code import UNPROVEN
from breadcrumbs.state.ledger.builds import Record


def note_start(session: Session, work: NodeBuild) -> None:
    """Records the start. If the process dies now, the table may hold either build, and the next run rebuilds it."""
    record, old = work.record, work.old
    either = tuple(sorted({*record.verified_for, *(old.verified_for if old else ())}))
    begun: dict[str, object] = {
        "action": "started",
        "reason": record.reason,
        "run_id": record.run_id,
        "verified_for": either,
    }
    begun["shared"] = record.shared or bool(old and old.shared)
    session.builds.add((old or record).but(generation=record.generation, previous="", **begun, **NOT_COUNTED))
    session.save()


def fail_build(session: Session, work: NodeBuild, error: str, *, may_quote: bool = False) -> str:
    """Distrusts whatever the table holds now, and returns the error as it may be told.

    The SQL and run that made the table stay on record. An engine's error `may_quote` a value.
    """
    secrets = session.code.secrets(work.node, work.watched, work.record.sql)
    ids = [work.node.id] if may_quote else []
    error = safe_error(session.warehouse, session.manifest, ids, work.record.sql, error, secrets)
    kept = work.old or work.record.but(verified_for=(), secrets=secrets)
    failure = {"action": "failed", "reason": error.strip()[:2000], "run_id": session.run.run_id}
    session.builds.add(kept.but(generation=work.record.generation, previous="", **failure, **NOT_COUNTED))
    session.save()
    return error


def close_build(session: Session, work: NodeBuild, record: Record) -> NodeBuild:
    """Records the end, after measuring and checking the capsules where that is wanted. A failed check is raised."""
    if work.reads and (moved := work.reads.moved(record) or session.sources.moved_under(record)):
        record = record.but(code={UNPROVEN: moved}, reason=f"{record.reason}; {moved}", drift=None)
    left = record.row_count if record.action in ("skipped", "patched") and not record.is_view else None
    if session.request.managed and not session.request.trial:
        if record.is_view:
            session.save()  # its capsules come from the ledger
        record = measure.measured(session.warehouse, record)
    if left not in (None, record.row_count):
        if not record.keeps_history:
            fail_build(session, work, altered := f"it has {record.row_count:,} rows where its builds left {left:,}")
            raise UnsoundError(f"{record.name} was altered: {altered}. The next run builds it again.")
        record = record.but(row_count=left)  # no build brings those rows back, so `reconcile` must go on telling
    faults = {check: rows for check, rows in measure.faulty_rows(record).items() if rows}
    work.record = record.but(seconds=round(time.monotonic() - work.began, 3))
    if faults:
        told = "; ".join(f"{check} fails on {rows:,} rows" for check, rows in faults.items())
        work.old = work.record
        fail_build(session, work, told)
        raise UnsoundError(
            f"The capsules of {record.name} are not sound: {told}. `breadcrumbs run --full` computes them again."
        )
    session.builds.add(work.record)
    return work


def with_old_code(session: Session, work: NodeBuild, record: Record) -> Record:
    """Gives the record of a build by the code that built it before."""
    built_as = {name: getattr(work.old, name) for name in ("code", "code_hash", "macros", "variables", "environment")}
    return session.code.confirmed(work.node, record.but(**built_as), work.watched)
