"""Pins a source view and its point-in-time table to one cut and one ledger position."""

import datetime as dt
import hashlib
from collections.abc import Iterable
from functools import cache

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.sql.capsule import TRACE, Build, constant_capsule, source_route
from breadcrumbs.sql.text import Relation, literal, quote
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.difference import State, only_in
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util import clock

PINS = LedgerTable(
    "pins",
    dataset="varchar",
    seq="bigint",
    cut="date",
    position="bigint",
    tag="varchar",
    kept_cuts="varchar",  # those that a user pinned, separated by spaces
    shape="varchar",
    pinned_at="timestamp",
)
CURRENT = "current"  # the current cut's pointers carry no date, so a new day rewrites none of them


def last_pins(warehouse: Warehouse) -> dict[str, Row]:
    """Reads each dataset's latest pin."""
    newest = f"select dataset, max(seq) from {PINS.relation(warehouse)} group by dataset"
    return {row["dataset"]: row for row in PINS.read(warehouse, f"where (dataset, seq) in ({newest})")}


def last_pin(warehouse: Warehouse, dataset: str) -> Row | None:
    return last_pins(warehouse).get(dataset)


def kept_cuts(pin: Row | None) -> list[dt.date]:
    return [dt.date.fromisoformat(text) for text in pin["kept_cuts"].split()] if pin else []


def require_free_names(warehouse: Warehouse, contracts: Iterable[Contract]) -> None:
    """Raises if a contract's views would take the place of a table or a view that is not ours."""
    views = cache(lambda: {(view.schema.lower(), view.name.lower()) for view in warehouse.dependents.views()})

    def is_table(name: Relation) -> bool:
        if (name.schema.lower(), name.name.lower()) in views() or not warehouse.exists(name):
            return False
        # The views of another catalog are not listed, and there the engine itself refuses to replace a table.
        return warehouse.catalog.is_own_catalog(name.catalog) and warehouse.versions.view_query(name) is None

    pinned = cache(lambda: last_pins(warehouse))
    for contract in contracts:
        is_new = contract.dataset not in pinned()
        if is_table(contract.relation):
            raise _taken(contract, "table")
        if is_new and _lacks_our_columns(warehouse, contract):
            raise _taken(
                contract, "view" if warehouse.catalog.is_own_catalog(contract.relation.catalog) else "table or view"
            )
        for name in filter(is_table, (contract.scd2, contract.pit, contract.quarantine) if is_new else ()):
            raise UsageError(
                f"The contract of {contract.dataset} needs the name {name.label} for a view, and a table has it. "
                "The table is left as it is. Rename it, or give the source another `identifier`."
            )


def _lacks_our_columns(warehouse: Warehouse, contract: Contract) -> bool:
    """Whether something has the source's name, and is not a view that a killed first pin left."""
    try:
        names = {column.name.lower() for column in warehouse.columns(contract.relation) or ()}
    except EngineError:  # a view over a ledger that has been dropped
        return False
    return bool(names) and not {TRACE, contract.sk.lower()} <= names


def _taken(contract: Contract, kind: str) -> UsageError:
    label = contract.relation.label
    return UsageError(
        f"{contract.dataset} has a contract, which makes {label} a view of its deliveries, but that is already "
        f"a {kind}. It is left as it is. To keep its history, remove the contract and set `track: true`. If its rows "
        f"are dated deliveries, give the source another `identifier`, and name {label} in `from_table`. If files are "
        "to take its place, rename or drop it."
    )


def move_pin(
    store: Store, old: Row | None, state: State, build: Build | None, kept: list[dt.date] | None = None
) -> None:
    """Moves the source view and the PIT from the `old` pin. Where the rows are the same, the view keeps its capsule.

    Without a build, the source view is left alone and the pointers are made afresh.
    """
    warehouse, contract, (cut, position) = store.warehouse, store.contract, state
    kept = kept_cuts(old) if kept is None else sorted(set(kept))
    tag, shape = store.tag_at(cut, position), _shape(store)
    same_rows = old is not None and _shows_same_rows(store, old, state, kept)
    intact = old if old and (same_rows or _is_intact(store, old)) else None
    same_cuts = bool(build) and kept == kept_cuts(old)
    if intact and same_rows and same_cuts and intact["cut"] == cut:
        return
    require_free_names(warehouse, [contract])
    with warehouse.transaction():
        warehouse.create_schema(contract.relation)
        if not (same_rows and same_cuts):
            if intact and intact["tag"] and same_cuts and warehouse.can.has_transactions:
                _patch_pointers(store, (intact["cut"], intact["position"]), state, kept)
            else:
                _fill_pointers(store, state, kept)
        _show_pointers(store, cut, kept)
        if build and not same_rows:
            capsule = constant_capsule([tag] if tag else [], source_route(contract.dataset), build)
            rows = store.named(store.rows(cut, position))
            view = f"select *, {capsule} as {quote(TRACE)} from ({rows}) as pinned"
            warehouse.replace_view(contract.relation, view)
        pin = {"dataset": contract.dataset, "cut": cut, "position": position, "tag": tag, "shape": shape}
        order = {"seq": old["seq"] + 1 if old else 1, "pinned_at": clock.now()}
        if not build and old:
            pin["shape"] = old["shape"]
        PINS.append(warehouse, [{**pin, **order, "kept_cuts": " ".join(map(str, kept))}])


def is_pinned(store: Store, pin: Row | None, state: State) -> bool:
    """Whether `move_pin` would leave the source view and the PIT as they are."""
    return pin is not None and pin["cut"] == state[0] and _shows_same_rows(store, pin, state, kept_cuts(pin))


def _shows_same_rows(store: Store, pin: Row, state: State, kept: list[dt.date]) -> bool:
    """Whether the source view and the PIT, as that pin left them, hold the rows of this state."""
    horizon = max([state[0], *kept])
    then = (pin["tag"], store.last_change(pin["position"], horizon))
    return then == (store.tag_at(*state), store.last_change(state[1], horizon)) and _is_intact(store, pin)


def _is_intact(store: Store, pin: Row) -> bool:
    relations = (store.contract.relation, store.contract.pit, store.relation("pointers"))
    return pin["shape"] == _shape(store) and all(map(store.warehouse.exists, relations))


def _shape(store: Store) -> str:
    """Gives a hash that changes when the view's columns or their homes do."""
    text = store.named(store.rows(dt.date.min, 0)) + str(store.contract.key)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _pointers(store: Store, label: str, rows: str) -> str:
    keys = ", ".join(f"{slot} as k{index}" for index, slot in enumerate(store.key_slots))
    return f"select {literal(label)} as cut_label, {keys}, sk from {rows} as r"


def _fill_pointers(store: Store, state: State, kept: list[dt.date]) -> None:
    cuts = {CURRENT: state[0], **{str(cut): cut for cut in kept}}
    query = " union all ".join(_pointers(store, label, store.rows(cut, state[1])) for label, cut in cuts.items())
    store.warehouse.replace_table(store.relation("pointers"), query)


def _patch_pointers(store: Store, old: State, new: State, kept: list[dt.date]) -> None:
    table = store.relation("pointers")
    moves = {CURRENT: (old, new), **{str(cut): ((cut, old[1]), (cut, new[1])) for cut in kept}}
    for label, (before, after) in moves.items():
        gone = f"select sk from {only_in(store, before, after)} as r"
        store.warehouse.execute(f"delete from {table} where cut_label = {literal(label)} and sk in ({gone})")
        store.warehouse.execute(f"insert into {table} {_pointers(store, label, only_in(store, after, before))}")


def _show_pointers(store: Store, cut: dt.date, kept: list[dt.date]) -> None:
    contract = store.contract
    keys = ", ".join(f"k{index} as {quote(name)}" for index, name in enumerate(contract.key))
    date = f"cast(case when cut_label = '{CURRENT}' then '{cut}' else cut_label end as date)"
    view = (
        f"select {date} as {quote(contract.own('cut_date'))}, {keys}, sk as {quote(contract.sk)} "
        f"from {store.relation('pointers')}" + (f" where cut_label <> '{cut}'" if cut in kept else "")
    )
    store.warehouse.replace_view(contract.pit, view)
