"""Stores `ledger.runs`: the cut and the ledger position that each build pinned, and the code that it ran."""

import dataclasses
import datetime as dt
from dataclasses import dataclass

from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.capsule import Build
from breadcrumbs.sql.text import literal
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util import clock

SHORTEST_RUN_ID = 8
RUNS = LedgerTable(
    "runs",
    run_id="varchar",
    target="varchar",
    replay_schema="varchar",
    cut="date",
    position="bigint",
    code_ref="varchar",
    version="varchar",
    variables="varchar",
    started_at="timestamp",
)
# A run with nothing to do has one row here, and none elsewhere: it verified all that the earlier run did.
REPEATS = LedgerTable("repeats", run_id="varchar", same_as="varchar", started_at="timestamp")


@dataclass(frozen=True)
class Run:
    """One build's cut, ledger position and code."""

    run_id: str
    target: str
    replay_schema: str | None  # None for a build of the current tables
    cut: dt.date
    position: int
    code_ref: str
    version: str
    variables: str  # JSON
    started_at: dt.datetime

    @property
    def build(self) -> Build:
        return Build(self.run_id, self.code_ref, self.version, self.started_at)


def record_run(warehouse: Warehouse, run: Run) -> None:
    RUNS.append(warehouse, [dataclasses.asdict(run)])


def record_repeat(warehouse: Warehouse, run_id: str, same_as: str) -> None:
    REPEATS.append(warehouse, [{"run_id": run_id, "same_as": same_as, "started_at": clock.now()}])


def runs_named(warehouse: Warehouse, prefix: str) -> list[str]:
    """For each run whose id starts so, the id under which `ledger.builds` has its entries."""
    if len(prefix) < SHORTEST_RUN_ID:
        return []
    starts = f"where starts_with(run_id, {literal(prefix)})"
    repeated = [row["same_as"] for row in REPEATS.read(warehouse, starts)]
    return [*(row["run_id"] for row in RUNS.read(warehouse, starts)), *repeated]


def newest_run(warehouse: Warehouse, condition: str) -> Run | None:
    rows = RUNS.read(warehouse, f"where {condition} order by started_at desc limit 1")
    return Run(**rows[0]) if rows else None


def oldest_run(warehouse: Warehouse, condition: str) -> Run | None:
    rows = RUNS.read(warehouse, f"where {condition} order by started_at limit 1")
    return Run(**rows[0]) if rows else None


def find_run(warehouse: Warehouse, run_id: str) -> Run | None:
    return newest_run(warehouse, f"run_id = {literal(run_id)}")


def landmarks(warehouse: Warehouse) -> str:
    """Gives the clauses that read the first run of all, and then the last of each target and replay.

    Under format 1 all targets shared their source views, and `prod` counts as first.
    """
    is_prod = "format_version = 1 and lower(target) in ('prod', 'production')"
    first = f"replay_schema is null desc, {is_prod} desc, started_at"
    ranked = (
        f"select run_id, row_number() over (order by {first}) as place, row_number() over "
        f"(partition by target, replay_schema order by started_at desc) as age from {RUNS.relation(warehouse)}"
    )
    return f"where run_id in (select run_id from ({ranked}) as r where place = 1 or age = 1) order by {first}"


def last_run(warehouse: Warehouse, target: str, replay_schema: str | None = None) -> Run | None:
    """The run whose pin the current tables read, or those of a replay."""
    runs = (Run(**row) for row in RUNS.read(warehouse, landmarks(warehouse)))
    own = (run for run in runs if (run.target, run.replay_schema) == (target, replay_schema and replay_schema.lower()))
    return max(own, key=lambda run: run.started_at, default=None)


def first_target(warehouse: Warehouse) -> str | None:
    """The target that first built in this database."""
    rows = RUNS.read(warehouse, landmarks(warehouse))
    return rows[0]["target"] if rows and rows[0]["replay_schema"] is None else None
