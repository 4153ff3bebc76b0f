"""Takes the subject out of a model that keeps rows of earlier runs, which no rebuild would.

Lineage says which columns are the subject's key, passed on unchanged. Those rows are deleted. If they would be there
without the subject, as an order that carries its customer's name would, only what came from the subject is blanked.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.deliveries.removal.erasure import blank_columns
from breadcrumbs.engines import Warehouse
from breadcrumbs.erasure.roles import Origins, SourceColumn, origins
from breadcrumbs.erasure.target import Target
from breadcrumbs.erasure.values import pattern
from breadcrumbs.runs.compare.row_keys import row_key
from breadcrumbs.sql.text import Column, Relation, literal, quote
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.ledger.builds import Record


@dataclass(frozen=True)
class Holder:
    """The columns that hold the subject in one of its roles. Names are the model's, in lower case."""

    key: Mapping[str, Any]  # the subject's key, by the column that holds each part
    blanked: Set[str]
    deletes: bool


@dataclass(frozen=True)
class Removal:
    """How the subject leaves one model."""

    holders: Sequence[Holder]
    unsure: Set[str]  # the columns that may go on holding something of the subject's
    values: Sequence[str]
    keeps_rows: bool  # only personal values are to go

    @classmethod
    def of(cls, manifest: Manifest, builds: Builds, record: Record, target: Target) -> "Removal":
        found, datasets, redacted = origins(builds, record, {}), target.datasets, target.redacted

        def is_to_go(origin: SourceColumn) -> bool:
            return origin.dataset in datasets and (not redacted or origin.column in redacted)

        node = manifest.built_named(record.name)
        own_key = {name.lower() for name in row_key(manifest, node, record, None)} if node else set()
        left = {name: {one.role for one in made_of if is_to_go(one)} for name, made_of in found.items()}
        holders = []
        for roles, held in _keys_by_roles(found, datasets, target.key).items():
            theirs = {name: {o for o in found[name] if is_to_go(o) and o.role in roles} for name in found}
            touched = {name for name, part in theirs.items() if part}
            is_optional = any(one.is_optional for name in held for one in found[name])
            deletes = not (is_optional or redacted) and (not own_key or bool(own_key & touched))
            # An amount that the subject has only a part in is not theirs to take away.
            blanked = {
                n for n in touched if deletes or redacted or theirs[n] == found[n] or any(o.is_pii for o in theirs[n])
            }
            holders.append(Holder(held, blanked, deletes))
            left |= {name: left[name] - roles for name in blanked}
        return cls(holders, {name for name, roles in left.items() if roles}, target.values, bool(redacted))

    @property
    def doubt(self) -> str:
        told = f"keeps history of its own, and may hold something of the subject's in {', '.join(sorted(self.unsure))}"
        keyless = "keeps history of its own, and none of its columns is the subject's key"
        return told if self.unsure else "" if self.holders or self.keeps_rows else keyless

    def apply(self, warehouse: Warehouse, table: Relation) -> None:
        """Takes the subject out of the model's table, or a copy of it."""
        self.apply_among(warehouse, table, {c.name.lower(): c for c in warehouse.describe(table)}, "true")

    def apply_among(self, warehouse: Warehouse, table: Relation, columns: Mapping[str, Column], among: str) -> None:
        """Takes the subject out of the rows that meet `among`. `columns` has the table's for each of the model's."""
        holders = [holder for holder in self.holders if columns.keys() >= holder.key.keys()]
        tests = [(one, " and ".join(_is_part(columns[n], part) for n, part in one.key.items())) for one in holders]
        for test in (test for holder, test in tests if holder.deletes):
            warehouse.delete(table, f"{among} and {test}")
        for holder, test in ((holder, test) for holder, test in tests if not holder.deletes):
            names = [column.name for name, column in columns.items() if name in holder.blanked]
            blank_columns(warehouse, table, names, f"{among} and {test}")
        for column in (c for name, c in columns.items() if name in self.unsure and not NUMBER.match(c.type)):
            if self.values:
                holds = f"regexp_matches(lower(cast({quote(column.name)} as varchar)), {literal(pattern(self.values))})"
                blank_columns(warehouse, table, [column.name], f"{among} and {holds}")


def _keys_by_roles(found: Origins, datasets: Set[str], key: Mapping[str, Any]) -> dict[frozenset[str], dict[str, Any]]:
    """Finds the columns that hold the whole key, for each set of roles. A union gives one column several roles."""
    holding: dict[frozenset[str], dict[str, str]] = {}
    for part in key:
        for name, made_of in found.items():
            if made_of and all(o.dataset in datasets and o.is_unchanged and o.column == part.lower() for o in made_of):
                holding.setdefault(frozenset(one.role for one in made_of), {}).setdefault(part, name)
    whole = ((roles, names) for roles, names in holding.items() if len(names) == len(key))
    return {roles: {name: key[part] for part, name in names.items()} for roles, names in whole}


def _is_part(column: Column, value: object) -> str:
    name = quote(column.name)
    return f"{name} is null" if value is None else f"cast({name} as varchar) = {literal(value)}"
