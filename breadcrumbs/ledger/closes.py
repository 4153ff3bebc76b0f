"""Stores `ledger.closes`: the seal of each close, and each erasure that has reached it since."""

import dataclasses
import datetime as dt
import hashlib
import json
from dataclasses import dataclass
from typing import Any

from breadcrumbs.jsontext import to_json
from breadcrumbs.ledger.table import LedgerTable
from breadcrumbs.warehouse import Warehouse

CLOSES = LedgerTable(
    "closes",
    name="varchar",
    event="varchar",
    schema="varchar",
    cut="date",
    run_id="varchar",
    who="varchar",
    why="varchar",
    recorded_at="timestamp",
    tags="varchar[]",
    variables="varchar",
    tables="varchar",
    warnings="varchar[]",
    seal="varchar",
)


@dataclass(frozen=True)
class Close:
    name: str
    event: str  # sealed or erased
    schema: str
    cut: dt.date
    run_id: str
    who: str
    why: str
    recorded_at: dt.datetime
    tags: list[str]
    variables: dict[str, Any]
    tables: list[dict[str, Any]]  # name, table, sql, rows, checksum; after an erasure perhaps fault, unreached
    warnings: list[str]
    seal: str = ""  # SHA-256 of all the above and of the seal before

    def sealed_after(self, earlier: str) -> "Close":
        content = to_json([earlier, dataclasses.replace(self, seal="")])
        return dataclasses.replace(self, seal=hashlib.sha256(content.encode()).hexdigest())


def seal_faults(chain: list[Close]) -> list[str]:
    seals = ["", *(entry.seal for entry in chain)]
    return [
        f"The ledger's entry of {entry.recorded_at} does not match its seal."
        for entry, earlier in zip(chain, seals, strict=False)
        if entry.sealed_after(earlier).seal != entry.seal
    ]


def record_close(warehouse: Warehouse, close: Close) -> None:
    row = dataclasses.asdict(close) | {"variables": to_json(close.variables), "tables": to_json(close.tables)}
    CLOSES.append(warehouse, [row])


def entries(warehouse: Warehouse) -> list[Close]:
    """Oldest first."""
    rows = CLOSES.read(warehouse, "order by recorded_at")
    return [Close(**row | {name: json.loads(row[name]) for name in ("variables", "tables")}) for row in rows]


def sealed_in(warehouse: Warehouse, schema: str) -> Close | None:
    """As it now stands."""
    return next((close for close in reversed(entries(warehouse)) if close.schema == schema), None)


def schema_named(warehouse: Warehouse, name: str) -> str:
    """A close's name stands for its schema."""
    return next((close.schema for close in entries(warehouse) if close.name == name), name.lower())
