"""Finds that a run would only repeat what the ledger says, so that it need not write it all again."""

from breadcrumbs.runs.nodes.storage import is_to_switch
from breadcrumbs.runs.session import Session

OF_THE_RUN = ("run_id", "built_by", "action", "reason", "seconds", "rows_added", "rows_changed", "rows_removed")


def repeated_run(session: Session, draft: Session) -> str | None:
    """Gives the id of the last run, if it verified every node just as the session's draft now has."""
    last = session.ledger.last_run
    if last is None or (last.cut, last.position) != (draft.run.cut, draft.run.position):
        return None
    for node in (*draft.sources_read(), *draft.manifest.built):
        old, new = session.record(node), draft.record(node)
        if not (new and old and old.finished and old.run_id == last.run_id):
            return None
        if old != new.but(**{name: getattr(old, name) for name in OF_THE_RUN}):
            return None
        if is_to_switch(draft, node) or (node.kind == "source" and not draft.sources.is_in_place(node)):
            return None
    return last.run_id
