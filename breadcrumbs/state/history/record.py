"""Compares a delivery with the state at its date, and writes down what it said.

`incoming` is a query with one row per key: `seq` (a number unique in the delivery), `verb`, the origin columns and
the slots. The verb is `upsert` or `delete` for a good record, `carry` for a key whose record is in quarantine, and
`drop` for a key whose change the contract's filter left out.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.difference import changes_in, touched
from breadcrumbs.state.history.mentions import OMITS, REPEATS, Files, first_load, said, with_origins
from breadcrumbs.state.history.ordering import behind
from breadcrumbs.state.history.store import ORIGIN, Store, balanced, count_of, same_values
from breadcrumbs.state.ledger.journal import Delivery


@dataclass(frozen=True)
class DeliveryComparison:
    """How a delivery differs from the state at its date."""

    incoming: str
    matched: str | None  # per incoming row: seq, verb, the origin, old_sk, unchanged. None if nothing came before
    state: str
    before: int
    added: int
    changed: int
    removed: int
    carried: int
    last_seq: int
    records: int
    outdated: int = 0  # changes that are older than one in history

    @property
    def counts(self) -> dict[str, int]:
        return {"added": self.added, "changed": self.changed, "removed": self.removed, "carried": self.carried}


def slim_scratch(warehouse: Warehouse, columns: Mapping[str, str], constants: Mapping[str, str], source: str) -> str:
    """Stores a query in a scratch table, less its constant columns, which can be most of a narrow row."""
    stored = ", ".join(f"{sql} as {name}" for name, sql in columns.items() if name not in constants)
    added = "".join(f", {sql} as {name}" for name, sql in constants.items())
    return f"(select *{added} from {warehouse.scratch(f'select {stored} from {source}')})"


def compare(
    store: Store,
    incoming: str,
    delivery: Delivery,
    constants: Mapping[str, str] | None = None,
    *,
    null_keys: bool = True,
) -> DeliveryComparison:
    """Compares a delivery with the state at its date. `constants` has SQL for the columns that never vary in it."""
    date = delivery.date
    assert date
    warehouse, position = store.warehouse, store.journal.position
    state = store.rows(date, position)
    upsert, sizes = "verb = 'upsert'", "coalesce(max(seq), 0) as last_seq, count(*) as records"
    if store.tag_at(date, position) is None:
        [row] = warehouse.query(f"select {count_of(upsert)} as added, {sizes} from {incoming} as i")
        return DeliveryComparison(incoming, None, state, 0, row["added"], 0, 0, 0, row["last_seq"], row["records"])
    columns = {name: name for name in ("seq", "verb", *ORIGIN)} | {
        "old_sk": "s.sk",
        "unchanged": f"{upsert} and s.sk is not null and {same_values(store.contract.columns, 'i', 's')}",
    }
    equal = balanced("and", [f"i.{slot} = s.{slot}" for slot in store.key_slots])  # some engines join on it far faster
    pairs = f"{incoming} as i left join {state} as s on {store.same_key('i', 's') if null_keys else equal}"
    matched = slim_scratch(warehouse, columns, constants or {}, pairs)
    tests = {
        "added": f"{upsert} and old_sk is null",
        "changed": f"{upsert} and old_sk is not null and not unchanged",
        "deleted": "verb in ('delete', 'drop') and old_sk is not null",
        "carried": "verb = 'carry' and old_sk is not null",
    }
    if store.contract.order_fields and delivery.reading.get("order_by"):
        steps = (one for one in store.effective() if one.date and one.date <= date)
        earlier = [one for one in steps if one.tag != delivery.replaces]
        late = f"(select seq as late from ({behind(store, incoming, earlier)}) as b)"
        counted = f"{matched} as m left join {late} as b on b.late = m.seq"
        tests = {name: f"{test} and late is null" for name, test in tests.items()} | {"outdated": "late is not null"}
    else:
        counted = f"{matched} as m"
    [row] = warehouse.query(
        f"select {', '.join(f'{count_of(test)} as {name}' for name, test in tests.items())}, count(old_sk) as found, "
        f"{sizes}, (select count(*) from {state} as s) as held from {counted}"
    )
    removed = row["held"] - row["found"] if store.contract.terms.mode == "snapshot" else row["deleted"]
    counts = (row["held"], row["added"], row["changed"], removed, row["carried"], row["last_seq"], row["records"])
    return DeliveryComparison(incoming, matched, state, *counts, row.get("outdated", 0))


def record(store: Store, found: DeliveryComparison, delivery: Delivery, position: int, *, extend: bool) -> None:
    """Stores what the delivery said, under surrogate keys above its `last_sk`.

    With `extend` it is later than all others, and its changes go straight onto the end of the timeline.
    """
    new_sk, origin = f"{delivery.last_sk} + seq", {name: name for name in ORIGIN}
    news = f"{found.incoming} as i"
    if found.matched:
        news += f" where seq in (select seq from {found.matched} as m where not unchanged)"
    version = {
        "sk": new_sk,
        "valid_from": literal(delivery.date),
        "live": "verb = 'upsert'" if extend else "false",
        "snapshot": literal(delivery.tag),
        "file": f"coalesce(file, {literal(delivery.name)})",
    }
    store.append("versions", position, {**origin, **version, **{slot: slot for slot in store.slots}}, news)
    sk = f"case when unchanged then old_sk else {new_sk} end" if found.matched else new_sk
    mentions = f"select {sk} as sk, verb, {', '.join(ORIGIN)} from {found.matched or found.incoming} as m"
    terms = store.contract.terms
    # The lines of repeated records are left to the kept file, unless that will expire.
    if found.matched and terms.mode == "snapshot" and terms.keep_files_days is None:
        mentions += (
            f" where not unchanged union all select sk, '{OMITS}', null, null, null from ({_left(store, found)}) as l "
            f"union all select null, '{REPEATS}', null, null, null"
        )
    if is_first := extend and first_load(store) is None:
        mentions += " where verb <> 'upsert'"
    if not is_first or found.added < found.records:
        store.append("mentions", position, {"sk": "sk", "verb": "verb", **origin}, f"({mentions}) as m")
    if extend and (found.changed or found.removed):
        ended = f"({_left(store, found)}) as l where not carried"
        store.append("ends", position, {"sk": "sk", "valid_to": literal(delivery.date)}, ended)


def _left(store: Store, found: DeliveryComparison) -> str:
    """Gives the versions that the delivery changes, deletes or carries."""
    rows = f"select old_sk as sk, verb = 'carry' as carried from {found.matched} as m "
    rows += "where old_sk is not null and not unchanged"
    if found.removed and store.contract.terms.mode == "snapshot":
        rows += f" union all select sk, false from {found.state} as s anti join {found.matched} as m on m.old_sk = s.sk"
    return rows


def applied_counts(store: Store, basis: Delivery, position: int) -> dict[str, int]:
    """Counts what the write at a position, not yet committed, has done to the keys on a delivery's date.

    The carried keys are those that history then holds, and whose record that delivery has in quarantine.
    """
    date = basis.date
    assert date
    found = changes_in(store, touched(store, (date, store.journal.position), (date, position)))
    carrying = f"select sk from {store.table('mentions')} as m where pos = {basis.recorded_in} and verb = 'carry'"
    carried = store.warehouse.value(
        f"select count(*) from {store.versions(position)} as c semi join {store.rows(date, position)} as r "
        f"on {store.same_key('c', 'r')} where c.sk in ({carrying})"
    )
    return {"added": found.added, "changed": found.changed, "removed": found.removed, "carried": carried}


def as_recorded(store: Store, delivery: Delivery, files: Files) -> str:
    """Gives what a delivery said, as `incoming`. A line is left out only where the state has that record."""
    assert delivery.date
    warehouse, position = store.warehouse, store.journal.position
    rows = warehouse.scratch(
        f"select row_number() over (order by sk) as seq, * "
        f"from {said(store, [delivery], store.versions(position), store.slots)} as m"
    )
    moved = f"{rows} as m anti join {store.rows(delivery.date, position)} as r on r.sk = m.sk where line is null"
    origins = files.origins(store, delivery) if warehouse.query(f"select 1 as one from {moved} limit 1") else None
    return f"({with_origins(store, str(rows), ['seq', 'verb', *store.slots], origins)})"
