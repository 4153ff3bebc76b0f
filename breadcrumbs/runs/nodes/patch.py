"""Computes some keys of a table again, and replaces the ones that came out differently."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.engines.parts import KeySurvey
from breadcrumbs.runs.compare.diff_rows import Difference, comparable, difference
from breadcrumbs.runs.decide import Decision
from breadcrumbs.sql.text import Relation, quote, quote_all
from breadcrumbs.state.catalog.shared_capsules import Numbered, Shared, find_shared, listing, number_rows
from breadcrumbs.state.ledger.builds import Record

if TYPE_CHECKING:
    from breadcrumbs.sql.tracing import Traced

# Deleting and inserting a row costs several times more than writing it once.
MAX_SHARE = 0.15
ALWAYS_CHEAP = 10_000  # keys


@dataclass(frozen=True)
class Patch:
    """New rows for some keys of a table, computed and not yet written."""

    old: Record
    stored: Relation | Shared
    key: tuple[str, ...]
    affected: KeySurvey  # of the keys that were computed again
    new: Relation | Numbered  # stored in the same way
    difference: Difference

    def apply(self, warehouse: Warehouse) -> None:
        """Writes the rows. The caller opens the transaction, so that the ledger's entry commits with them."""
        changed, columns = self.difference.rows, "*"
        # The rows that differ are among the affected, so what narrows the search for those does for these.
        differing = _among(self.key, changed, self.affected, has_null=self.difference.has_null_key)
        if isinstance(self.stored, Shared):
            taken = f"(select count(*) from {self.stored.capsules})"
            names = quote_all(column.name for column in self.old.columns)
            columns = f"{names}, {quote(self.old.capsule or '')} + {taken}"
        rows = f"select {columns} from {_rows(self.new)} as t where {differing}"
        warehouse.patching.replace_rows(_rows(self.stored), self.key, changed, differing, rows, self.affected.filters)
        if isinstance(self.stored, Shared) and isinstance(self.new, Numbered):
            capsules = f"select number + {taken}, capsule from {self.new.capsules}"
            warehouse.execute(f"insert into {self.stored.capsules} {capsules}")


def work_out_patch(
    warehouse: Warehouse, old: Record, decision: Decision, traced: "Traced", *, has_own_types: bool
) -> Patch | None:
    """Computes the affected keys again. Gives None where they are so many that a rebuild is cheaper.

    `has_own_types` says that the table's columns may have other types than its SQL gives, as under a contract.
    """
    most = max(ALWAYS_CHEAP, int(MAX_SHARE * (old.row_count or 0)))
    keys = warehouse.scratch(Native(f"select * from ({decision.parts_sql}) as parts limit {most + 1}"))
    found = warehouse.patching.survey(keys, decision.part)
    if found.count > most:
        return None
    affected, shared = _among(decision.part, keys, found), find_shared(warehouse, old.relation)

    def computed(like: Relation, sql: str) -> Relation:
        wanted = f"select * from (\n{sql}\n) as t where {warehouse.translate(affected)}"
        if not has_own_types:
            return warehouse.scratch(Native(wanted))
        rows = warehouse.scratch(f"select * from {like} limit 0")
        warehouse.run(f"insert into {warehouse.name(rows)} {wanted}")
        return rows

    new: Relation | Numbered
    if shared and traced.numbered:
        numbered = traced.numbered()
        new = Numbered(computed(shared.rows, numbered.sql), f"({listing(numbered.capsules)}) as numbered")
    else:
        new = computed(old.relation, traced.sql)
        new = number_rows(warehouse, new) if shared else new
    names, columns = comparable(old)
    stored = [*(column.name for column in old.columns), old.capsule or ""]
    before = f"select {names} from {old.relation} as t where {affected}"
    after = f"select {names} from {f'({new.whole(warehouse, stored)}) as t' if isinstance(new, Numbered) else new}"
    differs = difference(warehouse, before, after, columns, decision.key)
    return Patch(old, shared or old.relation, decision.key, found, new, differs)


def _rows(stored: Relation | Numbered) -> Relation:
    return stored.rows if isinstance(stored, Numbered) else stored


def among(warehouse: Warehouse, key: Sequence[str], keys: Relation, survey: KeySurvey | None = None) -> str:
    """Gives a test that a row `t` has one of the keys: with `=`, which reaches the scans, unless one has NULLs."""
    return _among(key, keys, survey or warehouse.patching.survey(keys, key))


def _among(key: Sequence[str], keys: Relation, survey: KeySurvey, *, has_null: bool = False) -> str:
    equal = "is not distinct from" if survey.has_null or has_null else "="

    def matching(names: Sequence[str]) -> str:
        matches = " and ".join(f"k.{quote(name)} {equal} t.{quote(name)}" for name in names)
        return f"exists (select 1 from (select {quote_all(names)} from {keys}) as k where {matches})"

    # Only a test of one column is pushed below joins, so a composite key's columns are also tested one by one.
    singly = [[name] for name in key] if key[1:] and equal == "=" else []
    return " and ".join([matching(key), *(survey.filters or map(matching, singly))])
