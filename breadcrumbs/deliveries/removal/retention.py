"""Removes kept files and quarantined records once the contract's retention period is over."""

import datetime as dt

from breadcrumbs.deliveries.files.kept import kept_name, remove
from breadcrumbs.deliveries.kept_lines import KeptLines
from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.locations import main_target
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.store import listed
from breadcrumbs.state.history.writer import writer
from breadcrumbs.state.ledger.journal import Delivery, Journal
from breadcrumbs.util import clock


def expire(project: ParsedProject, warehouse: Warehouse, contract: Contract) -> None:
    """Removes what is past retention, except of a held delivery. Counts and hashes stay in the ledger."""
    if contract.terms.keep_files_days is None and contract.terms.keep_quarantine_days is None:
        return
    if not any(_expired(contract, tag) for tag in Journal.read(warehouse).tags(contract.dataset).values()):
        return
    if main_target(project, warehouse) != project.target:  # its contract may be a draft
        return
    with writer(warehouse, contract, KeptLines(project)) as writing:
        before = dict(writing.tags)
        due = [entry for tag in before.values() if (entry := _expired(contract, tag))]
        if emptied := [entry.tag for entry in due if entry.erased_quarantined > before[entry.tag].erased_quarantined]:
            warehouse.delete(writing.store.relation("rejects"), f"snapshot in ({listed(emptied)})")
        for entry in due:
            writing.note(entry)
        needed = {kept_name(project, file) for tag in writing.tags.values() for file in tag.files if "kept" in file}
        for file in (file for entry in due for file in before[entry.tag].files if "kept" in file):
            if kept_name(project, file) not in needed:
                remove(project, file)
        writing.commit()


def _expired(contract: Contract, tag: Delivery) -> Delivery | None:
    def past(days: int | None) -> bool:
        return bool(days is not None and tag.loaded_at and tag.loaded_at + dt.timedelta(days) <= clock.now())

    after = tag
    if past(contract.terms.keep_files_days):
        after = after.but(files=[{name: v for name, v in file.items() if name != "kept"} for file in tag.files])
    if past(contract.terms.keep_quarantine_days):
        after = after.but(erased_quarantined=tag.quarantined)
    return after.after("expired") if after != tag and tag.status != "held" else None
