"""Finds what differs between two states of a dataset, from the versions that began or ended between them."""

import datetime as dt
from dataclasses import dataclass

from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.store import OPEN, Store, balanced, count_of

State = tuple[dt.date, int]  # a cut, and a position in the ledger
ONLY_FIRST, ONLY_SECOND = "in_first and not in_second", "in_second and not in_first"


@dataclass(frozen=True)
class Changes:
    """How two states of a dataset differ: the counts, the columns, and SQL for the rows."""

    added: int
    removed: int
    changed: int
    rekeyed: int  # rows with the same values under another surrogate key, as after a late delivery
    columns: tuple[str, ...]  # those that differ among keys in both states; the surrogate key is one
    old_rows: str  # SQL for the rows that only the first state has: declared columns and the surrogate key
    new_rows: str

    @property
    def any(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.rekeyed)


def difference(store: Store, before: State, after: State) -> Changes:
    is_same, rows = _signature(store, before) == _signature(store, after), touched(store, before, after)
    if not is_same and store.warehouse.can.opens_tables_slowly:
        rows = str(store.warehouse.scratch(f"select * from {rows} as t where in_first <> in_second", lasting=True))
    return changes_in(store, rows, is_same=is_same)


def changes_in(store: Store, rows: str, *, is_same: bool = False) -> Changes:
    """Counts the changes in a table of `sk`, the slots, and whether each row is `in_first` and `in_second` state."""
    old, new = (_rows_where(store, rows, test) for test in (ONLY_FIRST, ONLY_SECOND))
    queries = store.named(old), store.named(new)
    if is_same:
        return Changes(0, 0, 0, 0, (), *queries)
    (old, pairs), (new, _) = store.paired(old), store.paired(new)
    same = {field.slot: store.same_value(field, "o", "n") for field in store.contract.columns}
    both = "o.sk is not null and n.sk is not null"
    tests = {
        "added": "o.sk is null",
        "removed": "n.sk is null",
        "kept": both,
        "rekeyed": f"{both} and {balanced('and', list(same.values()))}",
        **{slot: f"{both} and not {test}" for slot, test in same.items()},
    }
    [row] = store.warehouse.query(
        f"select {', '.join(f'{count_of(test)} as {name}' for name, test in tests.items())} "
        f"from {old} as o full join {new} as n on {pairs}"
    )
    columns = [field.name for field in store.contract.columns if row[field.slot]]
    columns += [store.contract.sk] if row["kept"] else []
    counts = row["added"], row["removed"], row["kept"] - row["rekeyed"], row["rekeyed"]
    return Changes(*counts, tuple(columns), *queries)


def only_in(store: Store, state: State, other: State) -> str:
    """Gives SQL for `sk` and the slots of the versions that one state has and the other has not."""
    return _rows_where(store, touched(store, state, other), ONLY_FIRST)


def _rows_where(store: Store, rows: str, test: str) -> str:
    return f"(select sk, {', '.join(store.slots)} from {rows} as touched where {test})"


def touched(store: Store, state: State, other: State) -> str:
    """Gives the versions that began or ended between two states, with whether each is `in_first` and `in_second`."""
    (early, late), (first, last) = sorted([state[0], other[0]]), sorted([state[1], other[1]])

    def moved(kind: str, date: str) -> str:
        between = f"{date} > {literal(early)} and {date} <= {literal(late)}"
        tests = [*([f"pos > {first}"] if first < last else []), *([between] if early < late else [])] or ["false"]
        # One scan per test, so that each can skip the blocks that are out of its range.
        return " union all ".join(f"select sk from {store.read(kind, last)} as t where {test}" for test in tests)

    keys = f"{moved('versions', 'valid_from')} union all {moved('ends', 'valid_to')}"
    ends = ", ".join(
        f"coalesce(arg_max(case when {known} then valid_to end, case when {known} then pos end), {OPEN}) as end_{n}"
        for n, known in enumerate((f"pos <= {state[1]}", f"pos <= {other[1]}"))
    )
    in_first, in_second = (
        f"(v.pos <= {position} and valid_from <= {literal(cut)} and end_{n} > {literal(cut)})"
        for n, (cut, position) in enumerate((state, other))
    )
    ended = f"select t.sk, {ends} from ({keys}) as t left join {store.read('ends', last)} as e on e.sk = t.sk"
    return (
        f"(select v.sk, {', '.join(store.slots)}, {in_first} as in_first, {in_second} as in_second "
        f"from {store.versions(last)} as v join ({ended} group by t.sk) as e on e.sk = v.sk where live)"
    )


def _signature(store: Store, state: State) -> tuple[str | None, int]:
    tag = store.tag_at(*state)
    return tag, store.last_change(state[1], state[0]) if tag else 0
