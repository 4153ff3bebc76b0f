"""Keeps each dataset on two timelines: what was true on a date (the cut), as it was known at a position in the ledger.

All SQL returned from here is in DuckDB's dialect.
"""

import datetime as dt
from collections.abc import Iterable, Mapping

from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.capsule import Build
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.difference import Changes, State, difference
from breadcrumbs.state.history.pins import kept_cuts, last_pin, last_pins, move_kept_cuts, move_pins
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.history.views import row_count
from breadcrumbs.state.ledger.journal import Journal

__all__ = [
    "Changes",
    "State",
    "changes",
    "in_force",
    "keep_cuts",
    "pin",
    "pinned",
    "position",
    "revision",
    "rows_at",
    "rows_in",
]


def position(warehouse: Warehouse, known_at: dt.datetime | None = None) -> int:
    """Tells how far deliveries had got at an instant, by default now. 0 is before anything was known."""
    journal = Journal.read(warehouse)
    known = journal.of(None, None if known_at is None else journal.position_at(known_at))
    return known[-1].position if known else 0


def in_force(
    warehouse: Warehouse, contracts: Mapping[str, Contract] | Iterable[Contract], cut: dt.date, position: int
) -> dict[str, str]:
    """Gives the tag of each dataset that has one at the cut."""
    journal = Journal.read(warehouse, position)
    wanted = contracts.values() if isinstance(contracts, Mapping) else contracts
    tags = {contract.dataset: Store(warehouse, contract, journal).tag_at(cut, position) for contract in wanted}
    return {dataset: tag for dataset, tag in tags.items() if tag}


def rows_at(warehouse: Warehouse, contract: Contract, cut: dt.date, position: int) -> str:
    """Gives a query for the declared columns and the surrogate key. Only an erasure can change what it returns."""
    store = Store.open(warehouse, contract, position)
    return store.named(store.rows(cut, position))


def rows_in(warehouse: Warehouse, contract: Contract, view: Relation) -> int:
    """Counts the rows of the contract's SCD2 or quarantine view."""
    return row_count(Store.open(warehouse, contract), view)


def revision(warehouse: Warehouse, contract: Contract, state: State, erasures: int) -> tuple[str, list[str]]:
    """Names a dataset's rows in a state, surrogate keys included, and lists the columns that were started anew.

    Where two names differ, ask `changes`. That sees neither the erasures nor those columns.
    """
    (cut, position), store = state, Store.open(warehouse, contract, state[1])
    name = f"{store.tag_at(cut, position)} {store.last_change(position, cut)} {erasures}"
    return name, store.layout.abandoned(entry.layout for entry in store.journal.of(contract.dataset, position))


def pin(warehouse: Warehouse, contract: Contract, cut: dt.date, position: int, build: Build) -> None:
    """Moves the source view and the PIT."""
    move_pins(warehouse, [Store.open(warehouse, contract, position)], last_pins(warehouse), (cut, position), build)


def pinned(warehouse: Warehouse, contract: Contract) -> State | None:
    """Gives the state whose rows the source view shows, which may be older than the last build's."""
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
    move_kept_cuts(Store.open(warehouse, contract), last, cuts)
    return cuts


def changes(warehouse: Warehouse, contract: Contract, before: State | None, after: State) -> Changes:
    before = before or (after[0], 0)
    return difference(Store.open(warehouse, contract, max(before[1], after[1])), before, after)
