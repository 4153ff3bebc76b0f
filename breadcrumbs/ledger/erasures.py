"""The record of erasures. It knows an erased key again by a salted hash, and does not hold the key."""

from breadcrumbs.ledger.table import LedgerTable
from breadcrumbs.sqltext import literal
from breadcrumbs.warehouse import Row, Warehouse

ERASURES = LedgerTable(
    "erasures",
    id="varchar",
    dataset="varchar",
    salt="varchar",
    digest="varchar",
    who="varchar",
    why="varchar",
    erased_at="timestamp",
    versions="bigint",
    quarantined="bigint",
)


def erasures(warehouse: Warehouse, dataset: str | None = None) -> list[Row]:
    return ERASURES.read(warehouse, (f"where dataset = {literal(dataset)} " if dataset else "") + "order by erased_at")
