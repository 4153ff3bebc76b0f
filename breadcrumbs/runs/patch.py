"""Computes some keys of a table again, and replaces the ones that came out differently."""

from collections.abc import Sequence
from dataclasses import dataclass

from breadcrumbs.ledger.builds import Record
from breadcrumbs.runs.decide import Decision
from breadcrumbs.runs.diff_rows import Difference, comparable, difference
from breadcrumbs.sqltext import Relation, quote, quote_all
from breadcrumbs.warehouse import Warehouse

# Deleting and inserting a row costs several times more than writing it once.
MAX_SHARE = 0.15
ALWAYS_CHEAP = 10_000  # keys


@dataclass(frozen=True)
class Patch:
    table: Relation
    key: tuple[str, ...]
    recomputed: int  # keys
    new_rows: Relation
    difference: Difference

    def apply(self, warehouse: Warehouse) -> None:
        """The caller opens the transaction, so that the ledger's entry commits with the rows."""
        differing = _among(warehouse, self.key, self.difference.rows)
        warehouse.execute(f"delete from {self.table} as t where {differing}")
        warehouse.execute(f"insert into {self.table} select * from {self.new_rows} as t where {differing}")


def work_out_patch(warehouse: Warehouse, old: Record, decision: Decision, traced_sql: str) -> Patch | None:
    """None where so many keys are affected that a rebuild is cheaper."""
    most = max(ALWAYS_CHEAP, int(MAX_SHARE * (old.row_count or 0)))
    keys = warehouse.scratch(f"select * from ({decision.parts_sql}) limit {most + 1}")
    count = warehouse.value(f"select count(*) from {keys}")
    if count > most:
        return None
    affected = _among(warehouse, decision.part, keys)
    # The table's own types, which an enforced contract may have chosen.
    new_rows = warehouse.scratch(f"select * from {old.relation} limit 0")
    warehouse.execute(f"insert into {new_rows} select * from (\n{traced_sql}\n) as t where {affected}")
    names, columns = comparable(old)
    before = f"select {names} from {old.relation} as t where {affected}"
    found = difference(warehouse, before, f"select {names} from {new_rows}", columns, decision.key)
    return Patch(old.relation, decision.key, count, new_rows, found)


def _among(warehouse: Warehouse, key: Sequence[str], keys: Relation) -> str:
    """A condition on a row `t`. The engine pushes `=` down into its scans, so that is used unless a key has NULLs."""
    has_null = " or ".join(f"{quote(name)} is null" for name in key)
    equal = "is not distinct from" if warehouse.query(f"select 1 from {keys} where {has_null} limit 1") else "="

    def among(names: Sequence[str]) -> str:
        matches = " and ".join(f"k.{quote(name)} {equal} t.{quote(name)}" for name in names)
        return f"exists (select 1 from (select {quote_all(names)} from {keys}) as k where {matches})"

    # Only a test of one column is pushed below joins, so a composite key's columns are also tested one by one.
    singly = [[name] for name in key] if key[1:] and equal == "=" else []
    return " and ".join(map(among, [key, *singly]))
