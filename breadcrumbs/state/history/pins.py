"""Pins a source view and its point-in-time view to one cut and one ledger position."""

import datetime as dt
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.sql.capsule import TRACE, Build, constant_capsule, source_route
from breadcrumbs.sql.text import Relation, literal, quote
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.difference import State
from breadcrumbs.state.history.store import POINTERS, Store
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
    is_view = warehouse.dependents.view_test()

    def is_table(name: Relation) -> bool:
        # The views of another catalog are not listed, and there the engine itself refuses to replace a table.
        return warehouse.catalog.is_own_catalog(name.catalog) and not is_view(name) and warehouse.exists(name)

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


def move_pins(
    warehouse: Warehouse, stores: Sequence[Store], old: Mapping[str, Row], state: State, build: Build
) -> None:
    """Moves source views and PITs from their `old` pins. Where the rows are the same, only the ledger is written."""
    unrecorded, moved = [], []
    for store in stores:
        last = old.get(store.contract.dataset)
        if not (last and _shows_same_rows(store, last, state)):
            moved.append((store, last))
        elif not is_pinned(store, last, state):
            unrecorded.append(_next_pin(store, last, state))
            if warehouse.exists(store.relation(POINTERS)):
                _show_pit(store, unrecorded[-1])
    require_free_names(warehouse, [store.contract for store, _ in moved])
    for store, last in moved:
        contract, pin = store.contract, _next_pin(store, last, state)
        with warehouse.transaction():
            warehouse.create_schema(contract.relation)
            _show_pit(store, pin)
            capsule = constant_capsule([pin["tag"]] if pin["tag"] else [], source_route(contract.dataset), build)
            rows = store.named(store.rows(*state))
            warehouse.replace_view(contract.relation, f"select *, {capsule} as {quote(TRACE)} from ({rows}) as pinned")
            # At once, since on an engine without transactions the views are ahead of the ledger until then.
            PINS.append(warehouse, [*unrecorded, pin])
        unrecorded = []
    if unrecorded:
        PINS.append(warehouse, unrecorded)


def move_kept_cuts(store: Store, last: Row, kept: Iterable[dt.date]) -> None:
    """Makes the PIT again, with these cuts beside the current one."""
    pin = _next_pin(store, last, (last["cut"], last["position"]))
    pin |= {"kept_cuts": " ".join(map(str, kept)), "shape": last["shape"]}
    require_free_names(store.warehouse, [store.contract])
    with store.warehouse.transaction():
        _show_pit(store, pin)
        PINS.append(store.warehouse, [pin])


def is_pinned(store: Store, pin: Row | None, state: State) -> bool:
    """Whether `move_pins` would leave the source view and the PIT as they are."""
    is_same = pin is not None and pin["cut"] == state[0] and _shows_same_rows(store, pin, state)
    return is_same and not store.warehouse.exists(store.relation(POINTERS))


def _next_pin(store: Store, last: Row | None, state: State) -> Row:
    return {
        "dataset": store.contract.dataset,
        "seq": last["seq"] + 1 if last else 1,
        "cut": state[0],
        "position": state[1],
        "tag": store.tag_at(*state),
        "kept_cuts": last["kept_cuts"] if last else "",
        "shape": _shape(store),
        "pinned_at": clock.now(),
    }


def _shows_same_rows(store: Store, pin: Row, state: State) -> bool:
    """Whether the source view and the PIT, as that pin left them, hold the rows of this state."""
    horizon = max([state[0], *kept_cuts(pin)])
    then = (pin["tag"], store.last_change(pin["position"], horizon), pin["shape"])
    now = (store.tag_at(*state), store.last_change(state[1], horizon), _shape(store))
    return then == now and all(map(store.warehouse.exists, (store.contract.relation, store.contract.pit)))


def _shape(store: Store) -> str:
    """Gives a hash that changes when the view's columns or their homes do."""
    text = store.named(store.rows(dt.date.min, 0)) + str(store.contract.key)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _show_pit(store: Store, pin: Row) -> None:
    """Replaces the PIT. It takes the current cut's date from later pins, so a new day with the same rows leaves it."""
    warehouse, contract = store.warehouse, store.contract
    PINS.create(warehouse)
    later = f"{PINS.relation(warehouse)} where dataset = {literal(contract.dataset)} and seq > {pin['seq']}"
    current = f"coalesce((select arg_max(cut, seq) from {later}), {literal(pin['cut'])})"
    keys = ", ".join(f"{slot} as {quote(name)}" for slot, name in zip(store.key_slots, contract.key, strict=True))

    def pointers(date: str, cut: dt.date) -> str:
        columns = f"{date} as {quote(contract.own('cut_date'))}, {keys}, sk as {quote(contract.sk)}"
        return f"select {columns} from {store.rows(cut, pin['position'])} as r"

    kept = (f"{pointers(literal(cut), cut)} where {literal(cut)} <> {current}" for cut in kept_cuts(pin))
    warehouse.replace_view(contract.pit, " union all ".join([pointers(current, pin["cut"]), *kept]))
    if warehouse.exists(store.relation(POINTERS)):
        warehouse.execute(f"drop table {store.relation(POINTERS)}")
