"""Computes some keys of a table again, and replaces the ones that came out differently."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.runs.compare.diff_rows import Difference, comparable, difference
from breadcrumbs.runs.decide import Decision
from breadcrumbs.sql.capsule import Route
from breadcrumbs.sql.text import Relation, quote, quote_all
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.shared_capsules import Shared, find_shared, listing, number_rows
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
    recomputed: int  # keys
    new: Relation | Shared  # stored in the same way
    difference: Difference

    def routes(self, warehouse: Warehouse, record: Record) -> tuple[Route, ...] | None:
        """Lists those of the record's routes that the new rows have."""
        if isinstance(self.new, Shared):
            return measure.counted(warehouse, record, self.new).routes
        return measure.counted(warehouse, record.but(relation=self.new, shared=False)).routes

    def apply(self, warehouse: Warehouse) -> None:
        """Writes the rows. The caller opens the transaction, so that the ledger's entry commits with them."""
        differing, columns = among(warehouse, self.key, self.difference.rows), "*"
        if isinstance(self.stored, Shared) and isinstance(self.new, Shared):
            taken = warehouse.value(f"select count(*) from {self.stored.capsules}")
            capsules = f"select number + {taken}, capsule from {self.new.capsules}"
            warehouse.execute(f"insert into {self.stored.capsules} {capsules}")
            columns = (
                f"{quote_all(column.name for column in self.old.columns)}, {quote(self.old.capsule or '')} + {taken}"
            )
        rows = f"select {columns} from {_rows(self.new)} as t where {differing}"
        warehouse.patching.replace_rows(_rows(self.stored), self.key, self.difference.rows, differing, rows)


def work_out_patch(warehouse: Warehouse, old: Record, decision: Decision, traced: "Traced") -> Patch | None:
    """Computes the affected keys again. Gives None where they are so many that a rebuild is cheaper."""
    most = max(ALWAYS_CHEAP, int(MAX_SHARE * (old.row_count or 0)))
    keys = warehouse.scratch(Native(f"select * from ({decision.parts_sql}) as parts limit {most + 1}"))
    count = warehouse.value(f"select count(*) from {keys}")
    if count > most:
        return None
    affected, shared = among(warehouse, decision.part, keys), find_shared(warehouse, old.relation)

    def computed(like: Relation, sql: str) -> Relation:
        # The table's own types, which an enforced contract may have chosen.
        rows = warehouse.scratch(f"select * from {like} limit 0")
        wanted = f"select * from (\n{sql}\n) as t where {warehouse.translate(affected)}"
        warehouse.run(f"insert into {warehouse.name(rows)} {wanted}")
        return rows

    new: Relation | Shared
    if shared and traced.numbered:
        numbered = traced.numbered()
        new = Shared(computed(shared.rows, numbered.sql), warehouse.scratch(listing(numbered.capsules)))
    else:
        new = computed(old.relation, traced.sql)
        new = number_rows(warehouse, new) if shared else new
    names, columns = comparable(old)
    before = f"select {names} from {old.relation} as t where {affected}"
    after = f"select {names} from {f'({new.whole(warehouse)}) as t' if isinstance(new, Shared) else new}"
    found = difference(warehouse, before, after, columns, decision.key)
    return Patch(old, shared or old.relation, decision.key, count, new, found)


def _rows(stored: Relation | Shared) -> Relation:
    return stored.rows if isinstance(stored, Shared) else stored


def among(warehouse: Warehouse, key: Sequence[str], keys: Relation) -> str:
    """Gives a test that a row `t` has one of the keys: with `=`, which reaches the scans, unless one has NULLs."""
    has_null = " or ".join(f"{quote(name)} is null" for name in key)
    equal = "is not distinct from" if warehouse.query(f"select 1 from {keys} where {has_null} limit 1") else "="

    def matching(names: Sequence[str]) -> str:
        matches = " and ".join(f"k.{quote(name)} {equal} t.{quote(name)}" for name in names)
        return f"exists (select 1 from (select {quote_all(names)} from {keys}) as k where {matches})"

    # Only a test of one column is pushed below joins, so a composite key's columns are also tested one by one.
    singly = [[name] for name in key] if key[1:] and equal == "=" else []
    filters = warehouse.patching.key_filters(keys, key) if equal == "=" else []
    return " and ".join([matching(key), *(filters or map(matching, singly))])
