"""Hashes a key, so that it can be recognised without being held."""

from breadcrumbs.history.store import Store, listed
from breadcrumbs.ledger.erasures import erasures
from breadcrumbs.sqltext import literal


def key_text(store: Store) -> str:
    """SQL for a key as one text. Parts carry their lengths, and go in the order of their homes, which never changes."""
    fields = sorted(store.contract.key_fields, key=lambda field: store.layout.homes[field.name][0].name)
    parts = [f"cast({field.slot} as varchar)" for field in fields]
    return " || ".join(f"coalesce(cast(length({part}) as varchar) || ':' || {part}, '-')" for part in parts)


def is_erased(store: Store) -> str:
    """SQL that is true for a row of slots whose key was erased."""
    found = erasures(store.warehouse, store.contract.dataset)
    if not found:
        return "false"
    return f"sha256({literal(found[0]['salt'])} || {key_text(store)}) in ({listed(row['digest'] for row in found)})"
