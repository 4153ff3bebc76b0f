"""Hashes a key, so that it can be recognised without being held."""

from collections.abc import Sequence
from dataclasses import dataclass

from breadcrumbs.engines import Row
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.contract import DeclaredColumn
from breadcrumbs.state.history.store import Store, listed
from breadcrumbs.state.ledger.erasures import erasures, key_id, pepper, redacted_columns


def key_text(store: Store) -> str:
    """Gives SQL for a key as one text. Parts carry their lengths, and go in the lasting order of their homes."""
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


def _in_order(store: Store) -> list[DeclaredColumn]:
    return sorted(store.contract.key_fields, key=store.layout.first_home)


class KeyMissing(BreadcrumbsError):
    """Raised where this machine cannot tell which keys were erased, and so must store no record of the dataset."""


@dataclass(frozen=True)
class Forgotten:
    """Tests, on a row of slots, for the subjects that a dataset may no longer hold."""

    erased: str = "false"
    redacted: str = "false"
    blanked: frozenset[str] = frozenset()  # the columns of a redacted subject, in lower case

    @property
    def either(self) -> str:
        return "false" if self.erased == self.redacted else f"({self.erased} or {self.redacted})"

    def value(self, field: DeclaredColumn, sql: str) -> str:
        """Gives SQL for a column's value as it may be stored."""
        return f"case when not {self.redacted} then {sql} end" if field.name.lower() in self.blanked else sql


def forgotten(store: Store, dataset: str | None = None) -> Forgotten:
    """Gives the tests for the erased and redacted subjects of a dataset, by default the store's."""
    found = erasures(store.warehouse, dataset or store.contract.dataset)
    redactions = [row for row in found if redacted_columns(row)]
    names = {name for row in redactions for name in redacted_columns(row)}
    marked = (
        f for f in store.contract.columns if redactions and (f.pii or (f.formerly and f.formerly.name.lower() in names))
    )
    blanked = frozenset({*names, *(field.name.lower() for field in marked)}) - set(map(str.lower, store.contract.key))
    erased = [row for row in found if row not in redactions]
    return Forgotten(is_among(store, erased), is_among(store, redactions), blanked)


def is_among(store: Store, found: Sequence[Row]) -> str:
    """Gives SQL that is true where a key is that of one of these erasures."""
    digests: dict[str, list[str]] = {}
    for row in (row for row in found if row["digest"]):
        name, _, digest = row["digest"].rpartition(":")
        digests.setdefault(name, []).append(digest)
    keys = {key_id(key): key for key in store.warehouse.secrets.erasure_keys()} if digests.keys() - {""} else {}
    tests = []
    for name, some in digests.items():
        if name and name not in keys:
            raise KeyMissing(
                f"Subjects were erased from {found[0]['dataset']}, and the key that recognises them is missing. "
                "Restore erasure.key in the folder of kept files, or set BREADCRUMBS_KEY as it was."
            )
        salted = f"sha256({literal(found[0]['salt'])} || {key_text(store)})"
        tests.append(f"{f'sha256({literal(pepper(keys[name]))} || {salted})' if name else salted} in ({listed(some)})")
    return f"({' or '.join(tests)})" if tests else "false"
