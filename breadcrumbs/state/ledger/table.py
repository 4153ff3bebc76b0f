"""Appends to a ledger table, and reads it back. Each row carries the format version."""

from collections.abc import Mapping, Sequence

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.sql.text import Column, Relation

FORMAT_VERSION = 3
OF_A_TRIAL = ("builds", "runs")  # the only tables that a trial writes to, and of which it has its own


class LedgerTable:
    """One append-only table of the ledger."""

    def __init__(self, name: str, /, **types: str) -> None:
        self.name = name
        self.columns = [Column(*column) for column in {**types, "format_version": "integer"}.items()]

    def relation(self, warehouse: Warehouse) -> Relation:
        if warehouse.trial_schema and self.name in OF_A_TRIAL:
            return Relation(warehouse.trial_schema, f"breadcrumbs__{self.name}")
        return Relation(warehouse.ledger_schema, self.name)

    def create(self, warehouse: Warehouse) -> None:
        if not warehouse.exists(self.relation(warehouse)):
            warehouse.create_table(self.relation(warehouse), self.columns)

    def widen(self, warehouse: Warehouse) -> None:
        """Gives a table of an earlier format the columns that it lacks."""
        stored = {column.name for column in warehouse.columns(self.relation(warehouse)) or self.columns}
        if missing := [column for column in self.columns if column.name not in stored]:
            warehouse.add_columns(self.relation(warehouse), missing)

    def append(self, warehouse: Warehouse, rows: Sequence[Mapping[str, object]], *, exists: bool = False) -> None:
        """Adds all the rows or none. `exists` spares a search of the catalog."""
        if not exists:
            self.create(warehouse)
        stamped = [{**row, "format_version": FORMAT_VERSION} for row in rows]
        warehouse.append(self.relation(warehouse), self.columns, stamped)

    def read(self, warehouse: Warehouse, clauses: str = "") -> list[Row]:
        """Reads the rows that the `clauses` after `from` choose. A ledger that is not there yet has none."""
        rows = warehouse.query_table(self.relation(warehouse), clauses)
        newest = max((row.pop("format_version") for row in rows), default=FORMAT_VERSION)
        if newest > FORMAT_VERSION:
            raise BreadcrumbsError(
                f"This warehouse is in format {newest}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade Data Breadcrumbs."
            )
        return rows
