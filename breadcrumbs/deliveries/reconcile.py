"""Accounts for every record from landing to each model, with every count taken again from what is stored."""

from dataclasses import dataclass
from typing import Any

from breadcrumbs.deliveries.checks import gaps
from breadcrumbs.deliveries.files.kept import hash_now, hash_of_copy, kept_name
from breadcrumbs.deliveries.intake import pending
from breadcrumbs.deliveries.misread import misread
from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.state.history.pins import last_pin
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.erasures import unfinished
from breadcrumbs.state.ledger.journal import Delivery
from breadcrumbs.util.files import is_url
from breadcrumbs.util.results import Result, Rows

COUNTS = ("source", "good", "quarantined", "dropped", "added", "changed", "removed", "carried")


@dataclass(frozen=True)
class Account(Result):
    """The counts of each delivery, dataset and model, and where they do not add up."""

    deliveries: Rows[dict[str, Any]]
    datasets: Rows[dict[str, Any]]
    models: Rows[dict[str, Any]]
    gaps: list[str]


def reconcile(project: ParsedProject, warehouse: Warehouse) -> Account:
    account, builds = Account(Rows(), Rows(), Rows(), []), Builds.read(warehouse)
    locations = Locations.read(project, warehouse)
    views = {node.name: locations.of(node) for node in project.manifest.sources}
    account.gaps.extend(f"{one.dataset}/{one.name} is in landing and not loaded" for one in pending(project, warehouse))
    if unfinished(warehouse):
        account.gaps.append("an erasure is not finished, so copies may seem altered. `breadcrumbs run` finishes it")
    for contract in contracts(project.manifest).values():
        store, found = Store.open(warehouse, contract), gaps(warehouse, contract)
        for tag in store.journal.tags(contract.dataset).values():
            if tag.kind == "delivery":
                account.deliveries.append(_delivery_line(tag))
                faults = [*found[tag.tag], *_altered_copies(project, tag), *_unsettled(store, tag)]
                account.gaps.extend(f"{tag.tag}: {fault}" for fault in faults)
        account.gaps.extend(f"{tag}: {fault}" for tag, fault in misread(project, store))
        _add_dataset(account, store, views[contract.dataset], builds)
    _add_models(account, project, warehouse, builds)
    return account


def _delivery_line(tag: Delivery) -> dict[str, Any]:
    shown = ("tag", "status", *COUNTS, "run_id", "files", "watermark", "read_seconds", "write_seconds", "who", "why")
    erased = tag.erased_good + tag.erased_quarantined
    return {name: getattr(tag, name) for name in (*shown, "trailers", "superseded", "notes")} | {"erased": erased}


def _altered_copies(project: ParsedProject, tag: Delivery) -> list[str]:
    folder = project.settings.kept if is_url(project.settings.kept) else project.dir / project.settings.kept
    return [
        f"the kept copy {folder}/{kept_name(project, file)} {'was altered' if found else 'is gone'}"
        for file in tag.files
        if file.get("kept") and (found := hash_of_copy(project, file)) != hash_now(file)
    ]


def _unsettled(store: Store, tag: Delivery) -> list[str]:
    """Reports a refused file as a gap until it is sent again or dismissed, since its records were never counted."""
    later = (other for other in store.effective() if other.date == tag.date and other.n > tag.n)
    resent = any(
        store.contract.terms.mode == "snapshot" or tag.name == other.name or tag.tag == other.replaces
        for other in later
    )
    is_open = tag.status == "refused" and not resent
    return [f"refused, and neither sent again nor rejected ({tag.reason})"] if is_open else []


def _pin(store: Store, view: Relation, builds: Builds) -> Row | None:
    if view == store.contract.relation:
        return last_pin(store.warehouse, store.contract.dataset)
    if not (record := builds.get(view)):
        return None
    return {"cut": record.cut, "position": record.position, "tag": next(iter(record.verified_for), None)}


def _add_dataset(account: Account, store: Store, view: Relation, builds: Builds) -> None:
    warehouse, contract, pin = store.warehouse, store.contract, _pin(store, view, builds)
    if pin is None or not warehouse.exists(view):
        if store.effective():
            account.gaps.append(f"{contract.dataset} is loaded, but no build has read it")
        return
    due = warehouse.value(f"select count(*) from {store.rows(pin['cut'], pin['position'])} as r")
    rows = warehouse.value(f"select count(*) from {view}")
    account.datasets.append({"dataset": contract.dataset, "cut": pin["cut"], "snapshot": pin["tag"], "rows": rows})
    if rows != due:
        account.gaps.append(f"{contract.dataset} shows {rows:,} rows where history has {due:,}")
    if (tag := store.tag_at(pin["cut"], store.journal.position)) != pin["tag"]:
        account.gaps.append(f"{contract.dataset} was last built from {pin['tag']}, but {tag} is in force")
    steps = [step for step in store.effective(pin["position"]) if step.date and step.date <= pin["cut"]]
    if steps and contract.terms.mode == "snapshot":
        last = store.journal.tags(contract.dataset)[steps[-1].tag]
        carries = f"select count(*) from {store.table('mentions')} where pos = {last.recorded_in} and verb = 'carry'"
        good = last.good - last.erased_good
        account.datasets[-1] |= {"good": good, "carried": rows - good}
        if not good <= rows <= good + warehouse.value(carries):
            account.gaps.append(f"{contract.dataset} shows {rows:,} rows, but {last.tag} had {good:,} good records")


def _add_models(account: Account, project: ParsedProject, warehouse: Warehouse, builds: Builds) -> None:
    counts = {}

    def count(record: Record) -> int | None:
        if record.key not in counts:
            there = warehouse.exists(record.relation)
            counts[record.key] = warehouse.value(f"select count(*) from {record.relation}") if there else None
        return counts[record.key]

    for node in project.manifest.built:
        record = builds.get(node.relation)
        if record is None:
            if not project.settings.select:
                account.gaps.append(f"{node.name} has never been built")
            continue
        rows = count(record)
        inputs = {read.name: count(read) for read in builds.inputs(record)}
        account.models.append({"model": node.name, "rows_in": inputs, "rows_out": rows, "run_id": record.built_by})
        if behind := builds.behind(record):
            account.gaps.append(f"{node.name}: {behind}")
        elif rows is None:
            account.gaps.append(f"{node.name} was built and is gone")
        elif record.has_drifted:
            account.gaps.append(f"{node.name} differs from its full refresh. `breadcrumbs drift` shows the rows")
        elif not record.is_view and record.row_count not in (None, rows):
            account.gaps.append(f"{node.name} has {rows:,} rows where its build left {record.row_count:,}")
