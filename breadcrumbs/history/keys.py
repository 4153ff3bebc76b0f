"""Hashes a key, so that it can be recognised without being held."""

from breadcrumbs.history.contract import Field
from breadcrumbs.history.store import Store, listed
from breadcrumbs.ledger.erasures import erasures
from breadcrumbs.sqltext import literal


def key_text(store: Store) -> str:
    """SQL for a key as one text. Parts carry their lengths, and go in the order of their homes, which never changes."""
    parts = [f"cast({field.slot} as varchar)" for field in _in_order(store)]
    return " || ".join(f"coalesce(cast(length({part}) as varchar) || ':' || {part}, '-')" for part in parts)


def key_parts(store: Store, rows: str, carried: str) -> str:
    """Reads `key_text` back. The query `rows` has it as `rest`. The result has `carried`, then the slots."""
    start, length = "strpos(rest, ':') + 1", "try_cast(split_part(rest, ':', 1) as integer)"
    for field in _in_order(store):
        value = (
            f"case when not starts_with(rest, '-') then try_cast(substr(rest, {start}, {length}) as {field.type}) end"
        )
        after = f"substr(rest, case when starts_with(rest, '-') then 2 else {start} + {length} end)"
        rows = f"select {carried}, {value} as {field.slot}, {after} as rest from ({rows}) as parts"
        carried += f", {field.slot}"
    return rows


def _in_order(store: Store) -> list[Field]:
    return sorted(store.contract.key_fields, key=store.layout.first_home)


def is_erased(store: Store, dataset: str | None = None) -> str:
    """SQL that is true for a row of slots whose key was erased from the dataset, by default the store's."""
    found = erasures(store.warehouse, dataset or store.contract.dataset)
    if not found:
        return "false"
    return f"sha256({literal(found[0]['salt'])} || {key_text(store)}) in ({listed(row['digest'] for row in found)})"
