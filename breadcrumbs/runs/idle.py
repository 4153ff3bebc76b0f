"""Finds that a run would only repeat what the ledger says, so that it need not write it all again."""

from collections.abc import Mapping

from breadcrumbs.runs.nodes.storage import is_to_switch
from breadcrumbs.runs.session import Session
from breadcrumbs.state.ledger import scrub
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.runs import last_run

OF_THE_RUN = ("run_id", "built_by", "action", "reason", "seconds", "rows_added", "rows_changed", "rows_removed")


def repeated_run(draft: Session, stored: Mapping[str, Record]) -> str | None:
    """The last run, if it verified every node just as the draft now has. `stored` is the ledger before the draft."""
    last = last_run(draft.warehouse, draft.run.target)
    if last is None or (last.cut, last.position) != (draft.run.cut, draft.run.position):
        return None
    if scrub.is_due(draft.warehouse, draft.run.target):
        return None
    for node in (*draft.sources_read(), *draft.manifest.built):
        new = draft.record(node)
        old = new and stored.get(new.key)
        if not (new and old and old.finished and old.run_id == last.run_id):
            return None
        if old != new.but(**{name: getattr(old, name) for name in OF_THE_RUN}):
            return None
        if is_to_switch(draft, node) or (node.kind == "source" and not draft.sources.is_in_place(node)):
            return None
    return last.run_id
