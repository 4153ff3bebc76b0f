"""Matches a file's headers to the contract, by name."""

import datetime as dt
from collections.abc import Sequence
from typing import get_args

from breadcrumbs.deliveries.refusal import MAX_FILE_COLUMNS, Refusal
from breadcrumbs.deliveries.values.spellings import FALSE, TRUE
from breadcrumbs.state.history.contract import Contract, plain_name
from breadcrumbs.state.history.terms import LineageField

FLAG = "flag"  # the role of the column that marks a delete
DEFAULT_FLAG = "deleted"
DELETES = (*TRUE, "d", "delete", "deleted")
UPSERTS = (*FALSE, "", "i", "u", "c", "r", "insert", "update", "upsert", "create")
UPSTREAM = [f"up{index}" for index in range(len(get_args(LineageField)))]


def wanted_names(contract: Contract) -> set[str]:
    names = [field.header or field.name for field in contract.columns]
    return set(map(plain_name, [*names, *(field.formerly.name for field in contract.columns if field.formerly)]))


def find_roles(contract: Contract, headers: Sequence[str], date: dt.date) -> tuple[dict[str, int], str]:
    """Finds the place of each declared column, by its slot, and of any delete flag and upstream lineage.

    A file of deletes needs only the key. If that may be all it has, the text says what any other record would lack.
    """
    if len(headers) > MAX_FILE_COLUMNS:
        raise Refusal(f"it has more than the limit of {MAX_FILE_COLUMNS:,} columns")
    places: dict[str, list[int]] = {}
    for index, header in enumerate(headers):
        places.setdefault(plain_name(header), []).append(index)

    def place(name: str) -> int | None:
        found = places.get(plain_name(name), [])
        exact = [index for index in found if headers[index] == name]
        if len(found) > 1 and len(exact) != 1:
            raise Refusal(f"it has {len(found)} columns that could be {name}")
        return next(iter(exact or found), None)

    roles, missing = {}, []
    for field in contract.columns:
        roles[field.slot], old = place(field.header or field.name), field.formerly
        if roles[field.slot] is None and old and plain_name(old.name) in places:
            if old.until and date > old.until:
                raise Refusal(f"it names {field.name} '{old.name}', which was accepted only until {old.until}")
            roles[field.slot] = place(old.name)
        if roles[field.slot] is None:
            missing.append(field.header or field.name)
    if contract.terms.mode == "changes":
        roles[FLAG] = place(contract.terms.delete_column or DEFAULT_FLAG)
        if roles[FLAG] is None and contract.terms.delete_column:
            missing.append(contract.terms.delete_column)
    if contract.terms.lineage and contract.terms.lineage.upstream_prefix:
        names = [contract.lineage_columns.get(field) for field in get_args(LineageField)]
        roles |= {role: place(name) for role, name in zip(UPSTREAM, names, strict=True) if name}
    found = {role: index for role, index in roles.items() if index is not None}
    lacking = _lacking(contract, missing, headers, set(found.values())) if missing else ""
    if missing and not found.keys() >= {FLAG, *(field.slot for field in contract.key_fields)}:
        raise Refusal(lacking)
    return found, lacking


def delete_words(contract: Contract) -> Sequence[str]:
    return [word.lower() for word in contract.terms.delete_values] or DELETES


def _lacking(contract: Contract, missing: Sequence[str], headers: Sequence[str], used: set[int]) -> str:
    names = f"the declared column{'s' if len(missing) > 1 else ''} {', '.join(missing)}"
    if not used:  # what was taken for a header may be a record, which must not be quoted
        return f"no header with {names} was found; check the header, and the contract's `delimiter` and `encoding`"
    may_be_a_record = len(used) == 1 and any(field.pii for field in contract.columns)
    others = [one for index, one in enumerate(headers) if index not in used and one.strip() and not may_be_a_record]
    return f"it lacks {names}" + (
        f" (it has {', '.join(others[:10])}; for a renaming, use `formerly`)" if others else ""
    )
