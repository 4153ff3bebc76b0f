"""A dataset's two timelines: what was true on a date (the cut), as it was known at a position in the ledger.

All SQL returned from here is in DuckDB's dialect; `warehouse.translate` gives the engine's.
"""

import datetime as dt
from collections.abc import Iterable, Mapping

from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.capsule import Build
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.difference import Changes, State, difference
from breadcrumbs.state.history.pins import kept_cuts, last_pin, move_pin, shows_same_rows
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.history.views import row_count
from breadcrumbs.state.ledger import erasures as erasure_log
from breadcrumbs.state.ledger.journal import Journal

__all__ = [
    "Changes",
    "State",
    "changes",
    "erasures",
    "in_force",
    "is_pinned",
    "keep_cuts",
    "pin",
    "pinned",
    "position",
    "revision",
    "rows_at",
    "rows_in",
]


def position(warehouse: Warehouse, known_at: dt.datetime | None = None) -> int:
    """How far deliveries had got at an instant, by default now. 0 is before anything was known."""
    journal = Journal.read(warehouse)
    known = journal.of(None, None if known_at is None else journal.position_at(known_at))
    return known[-1].position if known else 0


def in_force(
    warehouse: Warehouse, contracts: Mapping[str, Contract] | Iterable[Contract], cut: dt.date, position: int
) -> dict[str, str]:
    """The tag of each dataset that has one at the cut."""
    journal = Journal.read(warehouse, position)
    wanted = contracts.values() if isinstance(contracts, Mapping) else contracts
    tags = {contract.dataset: Store(warehouse, contract, journal).tag_at(cut, position) for contract in wanted}
    return {dataset: tag for dataset, tag in tags.items() if tag}


def rows_at(warehouse: Warehouse, contract: Contract, cut: dt.date, position: int) -> str:
    """A query for the declared columns and the surrogate key. Only an erasure can change what it returns."""
    store = Store.open(warehouse, contract, position)
    return store.named(store.rows(cut, position))


def rows_in(warehouse: Warehouse, contract: Contract, view: Relation) -> int:
    """Counts the rows of the contract's SCD2 or quarantine view."""
    return row_count(Store.open(warehouse, contract), view)


def revision(warehouse: Warehouse, contract: Contract, cut: dt.date, position: int) -> tuple[str, list[str]]:
    """Where two of these are equal, so are the rows, surrogate keys included.

    Where they differ, ask `changes`. It cannot see the second part: the columns that were dropped and started anew.
    """
    store = Store.open(warehouse, contract, position)
    state = f"{store.tag_at(cut, position)} {store.last_change(position, cut)} {erasures(warehouse, contract.dataset)}"
    return state, store.layout.abandoned(entry.layout for entry in store.journal.of(contract.dataset, position))


def erasures(warehouse: Warehouse, dataset: str) -> int:
    """How many erasures the dataset has had. `changes` cannot see them, since they take a key out of every state."""
    return len(erasure_log.erasures(warehouse, dataset))


def pin(warehouse: Warehouse, contract: Contract, cut: dt.date, position: int, build: Build) -> None:
    """Moves the source view and the PIT. Where the rows are the same, the view keeps its capsule."""
    move_pin(Store.open(warehouse, contract, position), (cut, position), build)


def is_pinned(warehouse: Warehouse, contract: Contract, cut: dt.date, position: int) -> bool:
    """Whether `pin` would leave the source view and the PIT as they are."""
    store, last = Store.open(warehouse, contract, position), last_pin(warehouse, contract.dataset)
    return last is not None and last["cut"] == cut and shows_same_rows(store, last, (cut, position), kept_cuts(last))


def pinned(warehouse: Warehouse, contract: Contract) -> State | None:
    """Where the source view stands. Its rows are those of this state, which may be older than the last build's."""
    last = last_pin(warehouse, contract.dataset)
    return (last["cut"], last["position"]) if last else None


def keep_cuts(
    warehouse: Warehouse, contract: Contract, add: Iterable[dt.date] = (), remove: Iterable[dt.date] = ()
) -> list[dt.date]:
    """Changes which cuts the PIT holds beside the current one, and returns them. Builds keep them up to date."""
    last = last_pin(warehouse, contract.dataset)
    if last is None:
        raise UsageError(f"{contract.dataset} has not been built yet. Run `breadcrumbs run` first.")
    cuts = sorted({*kept_cuts(last), *add} - set(remove))
    move_pin(Store.open(warehouse, contract), (last["cut"], last["position"]), None, cuts)
    return cuts


def changes(warehouse: Warehouse, contract: Contract, before: State | None, after: State) -> Changes:
    before = before or (after[0], 0)
    return difference(Store.open(warehouse, contract, max(before[1], after[1])), before, after)
