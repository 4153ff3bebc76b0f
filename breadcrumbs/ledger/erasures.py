"""Stores the record of erasures. A finished one holds a salted hash of the key, and not the key."""

import json
from collections.abc import Callable
from typing import Any

from breadcrumbs import clock
from breadcrumbs.jsontext import plain, to_json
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
STEPS = LedgerTable("erasure_steps", attempt="varchar", step="varchar", detail="varchar", recorded_at="timestamp")
REPORTED, FINISHED = "reported", "finished"


def erasures(warehouse: Warehouse, dataset: str | None = None) -> list[Row]:
    return ERASURES.read(warehouse, (f"where dataset = {literal(dataset)} " if dataset else "") + "order by erased_at")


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
        with self.warehouse.sole_writer():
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
