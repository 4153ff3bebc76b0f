"""Stores the record of erasures. A finished one holds a keyed hash of the key, and not the key."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.sql.text import literal
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util import clock
from breadcrumbs.util.digests import keyed_digest
from breadcrumbs.util.jsontext import plain, to_json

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
    redacted="varchar",  # JSON of the columns that were blanked; NULL where the subject's rows went
)
STEPS = LedgerTable("erasure_steps", attempt="varchar", step="varchar", detail="varchar", recorded_at="timestamp")
REPORTED, FINISHED = "reported", "finished"


def erasures(warehouse: Warehouse, dataset: str | None = None) -> list[Row]:
    return [row for row in ERASURES.read(warehouse, "order by erased_at") if dataset in (None, row["dataset"])]


def redacted_columns(erasure: Row) -> list[str]:
    return json.loads(erasure.get("redacted") or "[]")


def key_id(key: bytes) -> str:
    return keyed_digest(key, "erasure")[:8]


def keyed(key: bytes, salted: str) -> str:
    """Gives a `digest`: the key's id, and a hash of the key with the salted hash that formats 1 and 2 stored."""
    return f"{key_id(key)}:{hashlib.sha256((pepper(key) + salted).encode()).hexdigest()}"


def pepper(key: bytes) -> str:
    return keyed_digest(key, 0) + keyed_digest(key, 1)


class Progress:
    """The steps that one erasure has done. They hold the subject's values, and are deleted when it ends."""

    def __init__(self, warehouse: Warehouse, attempt: str) -> None:
        self.warehouse, self.attempt = warehouse, attempt
        rows = STEPS.read(warehouse, f"where attempt = {literal(attempt)} order by recorded_at")
        self.done: dict[str, Any] = {row["step"]: json.loads(row["detail"]) for row in rows}

    def record(self, step: str, detail: object) -> None:
        row = {"attempt": self.attempt, "step": step, "detail": to_json(detail), "recorded_at": clock.now()}
        STEPS.append(self.warehouse, [row])
        self.done[step] = plain(detail)

    def once(self, step: str, work: Callable[[], object]) -> Any:
        """Does a step unless it is done, and gives its result as JSON data."""
        if step not in self.done:
            self.record(step, work())
        return self.done[step]

    def forget(self) -> None:
        """Deletes every step but the reports, which hold no values."""
        with self.warehouse.turns.sole_writer():
            others = f"attempt = {literal(self.attempt)} and step not in ('{REPORTED}', '{FINISHED}')"
            self.warehouse.delete(STEPS.relation(self.warehouse), others)


def unfinished(warehouse: Warehouse) -> list[str]:
    """Lists the attempts that were begun and not finished, oldest first."""
    rows = STEPS.read(warehouse, "order by recorded_at")
    finished = {row["attempt"] for row in rows if row["step"] == FINISHED}
    return list(dict.fromkeys(row["attempt"] for row in rows if row["attempt"] not in finished))


def reports(warehouse: Warehouse, erasure_id: str) -> list[dict[str, Any]]:
    """Gives what each finished attempt at one key reported."""
    rows = STEPS.read(warehouse, f"where step = '{FINISHED}' order by recorded_at")
    return [report for row in rows if (report := json.loads(row["detail"]))["id"] == erasure_id]
