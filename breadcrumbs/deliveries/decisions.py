"""Carries out what a person decides about a delivery. Each decision is a journal entry with who made it and why."""

from collections.abc import Iterator
from contextlib import contextmanager

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.deliveries.files.kept import is_intact, is_thinned, kept_files
from breadcrumbs.deliveries.kept_lines import KeptLines
from breadcrumbs.deliveries.reading import Habits, Reading
from breadcrumbs.deliveries.shared_history import require_main_target
from breadcrumbs.deliveries.tables import is_gone
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.state.history.contract import find_contract
from breadcrumbs.state.history.keys import forgotten
from breadcrumbs.state.history.record import as_recorded, compare
from breadcrumbs.state.history.writer import Writer, writer
from breadcrumbs.state.ledger.journal import Delivery, Journal


def accept(project: ParsedProject, warehouse: Warehouse, tag: str, who: str, why: str) -> Delivery:
    """Loads a held delivery as it was judged on arrival."""
    with _deciding(project, warehouse, tag, "accepted", ("held",)) as (writing, held):
        assert held.date
        then, now = writing.store.layout_at(held.recorded_in), writing.store.layout.recorded
        if any(then[part] != now[part] for part in ("key", "mode", "columns")):
            raise BreadcrumbsError(
                f"The contract's columns have changed since {tag} was read. Use `breadcrumbs reload`."
            )
        if Habits.of(writing.tags.values(), but=held.replaces).unsettle(Reading.of(held)):
            raise BreadcrumbsError(
                f"Since {tag} was read, another delivery has shown another spelling or currency. "
                "Use `breadcrumbs reload`."
            )
        found = compare(writing.store, as_recorded(writing.store, held, writing.files), held)
        writing.enter(held.after("accepted", status="loaded", who=who, why=why), found)
        return writing.commit()[tag]


def reject(project: ParsedProject, warehouse: Warehouse, tag: str, who: str, why: str) -> Delivery:
    """Settles a held delivery without loading it, or dismisses a refused one."""
    with _deciding(project, warehouse, tag, "rejected", ("held", "refused")) as (writing, held):
        writing.note(held.after("rejected", status="rejected", who=who, why=why))
        return writing.commit()[tag]


def withdraw(project: ParsedProject, warehouse: Warehouse, tag: str, who: str, why: str) -> Delivery:
    """Takes a loaded delivery back, as if it had never come. What was known earlier stays as it was."""
    with _deciding(project, warehouse, tag, "withdrawn", ("loaded",)) as (writing, loaded):
        namesakes = [other for other in writing.tags.values() if other.name == loaded.name]
        # What it corrected has left the table with it, and must not come back into force.
        for other in namesakes if any(map(is_gone, namesakes)) else ():
            if is_gone(other):
                writing.note(other.after("rejected", status="rejected", who=who, why=f"{tag} was withdrawn"))
            elif other.status == "loaded":
                writing.note(other.after("withdrawn", status="withdrawn", who=who, why=why))
        writing.revise_for(loaded.after("withdrawn", status="withdrawn", who=who, why=why))
        return writing.commit()[tag]


def reload(project: ParsedProject, warehouse: Warehouse, tag: str, who: str, why: str) -> Delivery:
    """Reads the kept copy under today's contract, as a correction with the date's next number."""
    from breadcrumbs.deliveries.load import begin, load

    statuses = ("loaded", "held", "refused", "rejected", "withdrawn")
    with _deciding(project, warehouse, tag, "loaded again", statuses) as (writing, old):
        if is_gone(old):
            raise BreadcrumbsError(f"{tag} has no rows to load: {old.reason}.")
        for file in old.files:
            if not is_intact(project, file):
                raise BreadcrumbsError(f"The kept copy of {file['name']} is gone or altered. Deliver the file again.")
        if forgotten(writing.store).blanked and is_thinned(old):
            raise BreadcrumbsError(f"The kept copy of {tag} may lack a redacted subject. Deliver the file again.")
        new = begin(writing, old.date, "reload").but(event="reloaded", replaces=tag, who=who, why=why)
        if old.status in ("held", "refused"):
            writing.note(old.after("rejected", status="rejected", who=who, why=f"loaded again as {new.tag}"))
        same_files = {name: getattr(old, name) for name in ("name", "fingerprint", "files", "watermark")}
        return load(project, writing, new.but(**same_files), kept_files(project, old))


@contextmanager
def _deciding(
    project: ParsedProject, warehouse: Warehouse, tag: str, outcome: str, statuses: tuple[str, ...]
) -> Iterator[tuple[Writer, Delivery]]:
    require_main_target(project, warehouse, "A decision on a delivery")
    if tag not in (tags := Journal.read(warehouse).tags(None)):
        raise unknown("delivery", tag, tags)
    contract = find_contract(project.manifest, dataset_of(tag))
    with writer(warehouse, contract, KeptLines(project)) as writing:
        delivery = writing.tags[tag]
        if delivery.kind != "delivery":
            raise UsageError(f"{tag} is a restatement of {delivery.basis}, not a delivery.")
        if delivery.status not in statuses:
            raise UsageError(f"{tag} is {delivery.status}; only a {' or '.join(statuses)} delivery can be {outcome}.")
        yield writing, delivery
