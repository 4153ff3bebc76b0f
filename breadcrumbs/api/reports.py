"""Declares what a run, a plan and the methods about a project's state report."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from breadcrumbs.state.ledger.journal import Delivery
from breadcrumbs.util.results import Result, Rows

Json = dict[str, Any]
DELIVERY = ("tag", "status", "source", "good", "quarantined", "dropped", "reason", "notes")
CAPTURE = ("tag", "rows", "added", "changed", "removed", "notes")


def delivery_rows(found: Iterable[Delivery]) -> Rows[Json]:
    return Rows(({name: getattr(one, name) for name in DELIVERY} for one in found), DELIVERY)


@dataclass(frozen=True)
class RunReport(Result):
    """What a run did, or what a plan says that it would.

    A delivery has `tag`, `status`, `source`, `good`, `quarantined`, `dropped`, `reason` and `notes`. A capture has
    `tag`, `rows`, `added`, `changed` and `removed`. A model has `name`, `reason` and `action`: `rebuilt`, `patched`,
    `skipped`, or `failed`, which includes one that was held back.
    """

    run_id: str | None  # a plan has none
    cut: dt.date
    deliveries: Rows[Json]
    models: Rows[Json]
    errors: list[str]
    captures: Rows[Json]

    @classmethod
    def of(
        cls,
        run_id: str | None,
        cut: dt.date,
        deliveries: Iterable[Delivery],
        models: Iterable[Json],
        errors: Iterable[str] = (),
        captures: Iterable[Delivery] = (),
    ) -> Self:
        captured = ({name: getattr(one, "good" if name == "rows" else name) for name in CAPTURE} for one in captures)
        return cls(run_id, cut, delivery_rows(deliveries), Rows(models), list(errors), Rows(captured, CAPTURE))

    @property
    def ok(self) -> bool:
        loaded = all(delivery["status"] == "loaded" for delivery in self.deliveries)
        return loaded and not self.errors and all(model["action"] != "failed" for model in self.models)


@dataclass(frozen=True)
class Status(Result):
    """Where a project stands. `snapshots` is each dataset's tag in force.

    A test has `name`, `model`, `status` and `failures`. A drifted model has `name`, `added`, `changed` and `removed`.
    A changed close has `name`, `datasets`, `tables` and `unknown`.
    """

    cut: dt.date
    snapshots: dict[str, str]
    held: Rows[Json]
    refused: Rows[Json]
    pending: list[str]
    unfinished_erasures: int
    stale: Rows[Json]
    edited: list[str]
    failing_tests: Rows[Json]
    tests: Rows[Json]
    drifted: Rows[Json]
    unchecked: Rows[Json]
    changed_closes: Rows[Json]

    @property
    def ok(self) -> bool:
        amiss = (self.unfinished_erasures, self.held, self.refused, self.stale, self.failing_tests, self.drifted)
        return not any(amiss)


@dataclass(frozen=True)
class Coverage(Result):
    """How each model is traced: its `name`, `status`, `reason`, `volatile`, `storage` and `storage_reason`."""

    models: Rows[dict[str, str]]


@dataclass(frozen=True)
class Preview(Result):
    """A model's SQL as dbt compiles it, and as it would be run."""

    model: str
    sql: str
    traced_sql: str


@dataclass(frozen=True)
class GraphVersions(Result):
    """The stored versions of the lineage graph, and whether one was just added."""

    stored: bool
    versions: Rows[Json]
