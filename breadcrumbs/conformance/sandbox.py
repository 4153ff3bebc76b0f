"""Sets up one dataset from a contract in code, without dbt, for the conformance suite, tests and benchmarks."""

import datetime as dt
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from breadcrumbs import deliveries
from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.text import quote, quote_all
from breadcrumbs.state import history
from breadcrumbs.state.history.contract import find_contract
from breadcrumbs.state.ledger.journal import Delivery

LENIENT = {"max_quarantined": 1, "max_deleted": 1}


def day(number: int) -> dt.date:
    return dt.date(2024, 12, 31) + dt.timedelta(number)


class Sandbox:
    """One dataset that can be delivered to, loaded and read without a dbt project."""

    def __init__(self, project: ParsedProject, warehouse: Warehouse, schema: str = "src", table: str = "item") -> None:
        self.project, self.warehouse, self.schema, self.table = project, warehouse, schema, table
        self.dataset = f"src.{table}"

    def declare(self, columns: Mapping[str, Any] | None = None, **terms: Any) -> "Sandbox":
        """Sets the contract. A column is its type or its entry in dbt's YAML, and the first is the default key."""
        entries = {
            n: c if isinstance(c, dict) else {"data_type": c} for n, c in (columns or dict.fromkeys("kv")).items()
        }
        source = {
            "unique_id": f"source.sandbox.{self.dataset}",
            "resource_type": "source",
            "source_name": "src",
            "name": self.table,
            "identifier": self.table,
            "schema": self.schema,
            "database": None,
            "columns": entries,
            "meta": {"breadcrumbs": {"key": list(entries)[:1], **terms}},
        }
        self.project.manifest = Manifest({"nodes": {}, "sources": {source["unique_id"]: source}})
        self.contract = find_contract(self.project.manifest, self.dataset)
        return self

    def tag(self, number: int, n: int = 1) -> str:
        return f"{self.dataset}@{day(number)}#{n}"

    def deliver(self, number: int, content: str | bytes | Path, name: str = "items.csv", **control: Any) -> Path | str:
        from breadcrumbs.deliveries.files.control import Control

        path = content if isinstance(content, Path) else self.project.work_dir / name
        if not isinstance(content, Path):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return deliveries.deliver(self.project, self.dataset, path, day(number), Control(**control))

    def load_pending(self) -> list[Delivery]:
        return deliveries.load_pending(self.project, self.warehouse, self.dataset, "sandbox")

    def load(self, number: int, content: str | bytes | Path, name: str = "items.csv", **control: Any) -> Delivery:
        self.deliver(number, content, name, **control)
        [delivery] = self.load_pending()
        return delivery

    def decide(self, verb: str, tag: str) -> Delivery:
        return getattr(deliveries, verb)(self.project, self.warehouse, tag, "steward", "checked with the sender")

    @property
    def position(self) -> int:
        return history.position(self.warehouse)

    def tuples(self, sql: str) -> list[tuple]:
        return [tuple(row.values()) for row in self.warehouse.query(sql)]

    @property
    def _key_order(self) -> str:
        """SQL that orders by the key's bytes, whatever the engine's collation."""
        keys = self.contract.key_fields
        return ", ".join(f"encode({quote(key.name)})" if key.type == "varchar" else quote(key.name) for key in keys)

    def rows(self, number: int = 999, position: int | None = None) -> list[tuple]:
        """Reads the declared columns on a day, in key order."""
        sql = history.rows_at(
            self.warehouse, self.contract, day(number), self.position if position is None else position
        )
        names = quote_all(field.name for field in self.contract.columns)
        return self.tuples(f"select {names} from ({sql}) as r order by {self._key_order}")

    def in_force(self, number: int = 999, position: int | None = None) -> str | None:
        position = self.position if position is None else position
        return history.in_force(self.warehouse, [self.contract], day(number), position).get(self.dataset)

    def timeline(self) -> list[tuple]:
        """Reads the versions as now known: declared columns, then the first day and the day after the last."""
        names = quote_all(field.name for field in self.contract.columns)
        start, end, known = (quote(self.contract.own(name)) for name in ("valid_from", "valid_to", "known_to"))
        order = f"{self._key_order}, {start}"
        rows = self.tuples(
            f"select {names}, {start}, {end} from {self.contract.scd2} where {known} is null order by {order}"
        )
        return [(*row[:-2], *(date and (date - day(0)).days for date in row[-2:])) for row in rows]

    def quarantine(self) -> list[tuple]:
        return self.tuples(
            f"select line, reasons, record from {self.contract.quarantine} order by snapshot, file, line"
        )

    def failed_checks(self) -> list[str]:
        checks = (deliveries.check_counts, deliveries.check_history, deliveries.check_pit)
        return [found.description for check in checks if not (found := check(self.warehouse, self.contract)).passed]
