"""Finds what differs between two states of a dataset, from the versions that began or ended between them."""

import datetime as dt
from dataclasses import dataclass

from breadcrumbs.history.store import OPEN, Store, count_of, same_values
from breadcrumbs.sqltext import literal

State = tuple[dt.date, int]  # a cut, and a position in the ledger


@dataclass(frozen=True)
class Changes:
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
    old, new = only_in(store, before, after), only_in(store, after, before)
    queries = store.named(old), store.named(new)
    if _signature(store, before) == _signature(store, after):
        return Changes(0, 0, 0, 0, (), *queries)
    both = "o.sk is not null and n.sk is not null"
    tests = {
        "added": "o.sk is null",
        "removed": "n.sk is null",
        "kept": both,
        "rekeyed": f"{both} and {same_values(store.contract.columns, 'o', 'n')}",
        **{f.slot: f"{both} and not {same_values([f], 'o', 'n')}" for f in store.contract.columns},
    }
    [row] = store.warehouse.query(
        f"select {', '.join(f'{count_of(test)} as {name}' for name, test in tests.items())} "
        f"from {old} as o full join {new} as n on {store.same_key('o', 'n')}"
    )
    columns = [field.name for field in store.contract.columns if row[field.slot]]
    columns += [store.contract.sk] if row["kept"] else []
    counts = row["added"], row["removed"], row["kept"] - row["rekeyed"], row["rekeyed"]
    return Changes(*counts, tuple(columns), *queries)


def only_in(store: Store, state: State, other: State) -> str:
    """`sk` and the slots of the versions that one state has and the other has not."""
    (early, late), (first, last) = sorted([state[0], other[0]]), sorted([state[1], other[1]])

    def moved(kind: str, date: str) -> str:
        between = f"{date} > {literal(early)} and {date} <= {literal(late)}"
        tests = [*([f"pos > {first}"] if first < last else []), *([between] if early < late else [])] or ["false"]
        # One scan per test, so that each can skip the blocks that are out of its range.
        return " union all ".join(f"select sk from {store.read(kind, last)} as t where {test}" for test in tests)

    touched = f"{moved('versions', 'valid_from')} union all {moved('ends', 'valid_to')}"
    here, there = (
        f"v.pos <= {position} and valid_from <= {literal(cut)} and coalesce({end}.valid_to, {OPEN}) > {literal(cut)}"
        for end, (cut, position) in (("e", state), ("o", other))
    )
    return (
        f"(select v.sk, {', '.join(store.slots)} "
        f"from (select * from {store.versions(state[1])} as v where live and sk in ({touched})) as v "
        f"left join {store.ends(state[1], touched)} as e on e.sk = v.sk "
        f"left join {store.ends(other[1], touched)} as o on o.sk = v.sk where {here} and not ({there}))"
    )


def _signature(store: Store, state: State) -> tuple[str | None, int]:
    tag = store.tag_at(*state)
    return tag, store.last_change(state[1], state[0]) if tag else 0
