"""Stores `ledger.outbox`: the builds whose OpenLineage events are due or sent. The events are made from the ledger."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import literal
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util import clock

OUTBOX = LedgerTable(
    "outbox",
    batch_id="varchar",
    transport="varchar",
    target="varchar",
    run_id="varchar",
    models="varchar",
    seq="bigint",
    status="varchar",
    recorded_at="timestamp",
)
DUE, SENT, REFUSED = "due", "sent", "refused"


@dataclass(frozen=True)
class Batch:
    """The models that one step of a run built, for one transport."""

    batch_id: str  # the id of their parent run
    transport: str
    target: str
    run_id: str
    models: Sequence[str]
    seq: int  # of the last entry that `ledger.builds` then had


def note(warehouse: Warehouse, statuses: Sequence[tuple[Batch, str]]) -> None:
    rows = [
        {**dataclasses.asdict(batch), "models": json.dumps(batch.models), "status": status, "recorded_at": clock.now()}
        for batch, status in statuses
    ]
    OUTBOX.append(warehouse, rows)


def models_of(warehouse: Warehouse, run_id: str) -> set[str]:
    """Gives the models that a run's batches have so far."""
    rows = OUTBOX.read(warehouse, f"where run_id = {literal(run_id)}")
    return {name for row in rows for name in json.loads(row["models"])}


def due(warehouse: Warehouse, target: str) -> list[Batch]:
    """Lists the batches still to be sent, oldest first."""
    key = "batch_id || transport"
    settled = f"select {key} from {OUTBOX.relation(warehouse)} where status <> {literal(DUE)}"
    rows = OUTBOX.read(warehouse, f"where target = {literal(target)} and {key} not in ({settled}) order by seq")
    return [
        Batch(row["batch_id"], row["transport"], target, row["run_id"], json.loads(row["models"]), row["seq"])
        for row in rows
    ]
