"""Lists what waits in the landing folder, loads it, or previews what loading it would do."""

import datetime as dt
import logging
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from breadcrumbs.deliveries import tables
from breadcrumbs.deliveries.files import landing, remote_landing
from breadcrumbs.deliveries.files.control import Control, control_beside, read_control
from breadcrumbs.deliveries.files.kept import hash_now
from breadcrumbs.deliveries.files.landing import Arrival
from breadcrumbs.deliveries.files.remote import remote_at
from breadcrumbs.deliveries.kept_lines import KeptLines
from breadcrumbs.deliveries.removal.retention import expire
from breadcrumbs.deliveries.shared_history import require_same_contract
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.history.contract import Contract, contracts, find_contract
from breadcrumbs.state.history.difference import Changes, difference
from breadcrumbs.state.history.mentions import Files
from breadcrumbs.state.history.pins import require_free_names
from breadcrumbs.state.history.store import Rehearsal
from breadcrumbs.state.history.writer import Writer, writer
from breadcrumbs.state.ledger.journal import Delivery, Journal
from breadcrumbs.util import clock

log = logging.getLogger(__name__)

Candidate = tuple[Path, dt.date | None]  # a file, and its reporting date if its name has none


@dataclass(frozen=True)
class LoadPreview:
    """What loading a dataset's waiting files would do."""

    deliveries: list[Delivery]
    tag: str | None  # in force at the cut afterwards
    changes: Changes  # its SQL can be run until the connection closes


def deliver(
    project: ParsedProject, dataset: str, file: str | Path, date: dt.date, control: Control | None = None
) -> Path | str:
    """Copies a file or a folder of parts into the landing folder, where it appears all at once.

    Returns its path there, or its URL.
    """
    find_contract(project.manifest, dataset)
    landing.require_deliverable(Path(file), date)
    file, folder = Path(file).resolve(), project.landing / dataset
    said = read_control(control_beside(file)).model_dump(mode="json", exclude_defaults=True)
    said |= control.model_dump(mode="json", exclude_defaults=True) if control else {}
    if remote := remote_at(project, project.settings.landing):
        with tempfile.TemporaryDirectory() as copy:
            named = landing.put(Path(copy), remote_landing.next_number(remote, dataset), file, date, said)
            return remote_landing.send(remote, dataset, named)
    if folder.resolve().is_relative_to(file):
        raise UsageError(f"{file} holds the landing folder itself. Give the folder of the delivery's parts.")
    with project.lock("deliver"):
        return landing.put(folder, landing.next_number(folder), file, date, said)


def landed(
    project: ParsedProject, contract: Contract, known: Mapping[str, Collection[str]], wait: bool
) -> list[Arrival]:
    """Lists the whole files in the landing folder, but for those that are `known` under their name."""
    if remote := remote_at(project, project.settings.landing):
        return remote_landing.arrivals(remote, contract, known, project.settings.settle_seconds, wait)
    return landing.arrivals(project, contract, known, wait)


def _at_hand(project: ParsedProject, contract: Contract, arrival: Arrival) -> AbstractContextManager[Arrival | None]:
    remote = remote_at(project, project.settings.landing) if arrival.listing else None
    return remote_landing.fetched(project, remote, contract, arrival) if remote else nullcontext(arrival)


def deliveries(warehouse: Warehouse, dataset: str | None = None) -> list[Delivery]:
    """Lists every tag as it now stands, in order of arrival. Restatements are among them, with their own `kind`."""
    return list(Journal.read(warehouse).tags(dataset).values())


def open_refusals(known: Sequence[Delivery], declared: Mapping[str, Contract]) -> list[Delivery]:
    """Lists the refused deliveries whose records nothing has brought since. `known` is in order of arrival."""

    def makes_good(later: Delivery, refused: Delivery) -> bool:
        if (later.dataset, later.status, later.kind) != (refused.dataset, "loaded", "delivery"):
            return False
        if refused.dataset in declared and declared[refused.dataset].terms.mode == "changes":
            # Another file of changes does not hold this one's.
            return later.date == refused.date and (later.name == refused.name or later.replaces == refused.tag)
        return (later.date or dt.date.min) >= (refused.date or dt.date.min)

    return [
        one
        for place, one in enumerate(known)
        if one.status == "refused" and not any(makes_good(later, one) for later in known[place:])
    ]


def pending(
    project: ParsedProject, warehouse: Warehouse, dataset: str | None = None, wait: bool = True
) -> list[Arrival]:
    """Lists the deliveries to load. With `wait`, a file just written is given time to prove whole, not left out."""
    journal, found = Journal.read(warehouse), []
    for stray in landing.strays(project, contracts(project.manifest)) if wait and not dataset else ():
        log.warning("Warning: %s", stray)
    chosen = [find_contract(project.manifest, dataset)] if dataset else list(contracts(project.manifest).values())
    require_free_names(warehouse, chosen)
    for contract in chosen:
        known = _known(journal, contract)
        found += landed(project, contract, known, wait) + tables.arrivals(warehouse, contract, journal, known)
    return found


def load_pending(project: ParsedProject, warehouse: Warehouse, dataset: str, run_id: str) -> list[Delivery]:
    """Loads a dataset's waiting deliveries, each in its own commit. A held or refused one blocks no other."""
    contract, done = find_contract(project.manifest, dataset), []
    for listed in pending(project, warehouse, dataset):
        from breadcrumbs.deliveries.load import load_arrival  # brings Arrow, which a quiet run does not need

        require_same_contract(project, warehouse, contract)
        with _at_hand(project, contract, listed) as arrival, writer(warehouse, contract, KeptLines(project)) as writing:
            known = _known(writing.store.journal, contract).get(listed.name, ())
            if arrival is None:
                log.info("%s changed while it was copied, and waits for the next run.", listed.name)
            elif listed.fingerprint not in known:  # another loader may have had its turn since the listing
                log.info("Loading %s/%s", dataset, arrival.name)
                done.append(load_arrival(project, writing, arrival, run_id, is_known=arrival.fingerprint in known))
    expire(project, warehouse, contract)
    return [delivery for delivery in done if delivery]


def preview(
    project: ParsedProject,
    warehouse: Warehouse,
    dataset: str,
    extra: Sequence[Candidate] | None = None,
    cut: dt.date | None = None,
) -> LoadPreview:
    """Loads what is pending, then `extra`, into scratch tables. Changes are from the cut as it is now."""
    contract, cut = find_contract(project.manifest, dataset), cut or clock.today()
    store = Rehearsal(warehouse, contract, Journal.read(warehouse))
    before = (cut, store.journal.position)
    waiting = pending(project, warehouse, dataset)
    waiting += [_candidate(contract, path, date, cut) for path, date in extra or ()]
    done, known = [], _known(store.journal, contract)
    for listed in waiting:
        from breadcrumbs.deliveries.load import load_arrival

        with _at_hand(project, contract, listed) as arrival, warehouse.scratch_space():
            if arrival and not (listed.listing and arrival.fingerprint in known.get(arrival.name, ())):
                done.append(load_arrival(project, Writer(store, Files(), store.journal.position + 1), arrival, "plan"))
    after = (cut, store.journal.position)
    return LoadPreview(list(filter(None, done)), store.tag_at(*after), difference(store, before, after))


def _candidate(contract: Contract, path: Path, date: dt.date | None, cut: dt.date) -> Arrival:
    if not path.exists():
        raise UsageError(f"There is no file {path}.")
    date = date or landing.date_in(path.name) or cut
    return Arrival(contract.dataset, date, path.name, landing.fingerprint_of(path, contract.terms.marker), path)


def _known(journal: Journal, contract: Contract) -> dict[str, set[str]]:
    """Gives the fingerprints last delivered under each name: as sent, as an erasure left them, and as listed."""
    entries, tags = journal.of(contract.dataset), journal.tags(contract.dataset)
    last = {entry.name: entry for entry in entries if entry.event in ("delivered", "repeated")}
    return {
        name: {
            entry.fingerprint,
            landing.fingerprint([hash_now(file) for file in tags[entry.tag].files if "sha256" in file]),
            *(file["listing"] for file in entry.files if "listing" in file),
        }
        for name, entry in last.items()
    }
