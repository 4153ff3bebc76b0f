"""Defines what a release tells while it goes on, and at its end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.verdicts import failed_in
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Delivery

Result = Mapping[str, Any]  # of a node or a test: `status`, `message`, `failures` and `execution_time`, as dbt has them
SQL = ""  # stands in `Outcome.errors` for the sources, and for all that dbt could build


@dataclass(frozen=True)
class Opened:
    """The release has its turn, and has done nothing yet."""

    warehouse: Warehouse


@dataclass(frozen=True)
class Pinned:
    """The sources are ready. The session's warehouse may be read until the next event is asked for."""

    session: Session


@dataclass(frozen=True)
class Logged:
    """dbt has printed a line."""

    line: str


@dataclass(frozen=True)
class Recorded:
    """The ledger has gained these entries."""

    records: list[Record]


@dataclass
class Outcome:
    """What a release did. It is the last event, and comes once the warehouse is free."""

    deliveries: list[Delivery] = field(default_factory=list)
    captures: list[Delivery] = field(default_factory=list)
    selection: list[str] = field(default_factory=list)  # the ids of the sources and models that it took up
    new_tags: list[str] = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)  # what became of each
    records: dict[str, Record] = field(default_factory=dict)  # by node id, of what this run has verified
    results: dict[str, Result] = field(default_factory=dict)  # by node or test id
    errors: dict[str, str] = field(default_factory=dict)  # by a dataset's name, a pandas asset's id, or `SQL`
    load_id: str = ""  # the run that its deliveries name, if any was waiting

    @property
    def error(self) -> str | None:
        return "\n".join(self.errors.values()) or None

    def fail(self, error: str, part: str = SQL) -> None:
        self.errors[part] = "\n".join(filter(None, [self.errors.get(part), error]))

    def add_results(self, results: Mapping[str, Result]) -> bool:
        """Says whether any of them failed."""
        self.results |= results
        failed = failed_in(results)
        for key in failed:
            self.fail(f"{key.split('.')[2]}: {results[key]['message']}")
        return bool(failed)


@dataclass(frozen=True)
class Ending:
    """The work is done, and the warehouse may be read until the next event. After an error this may not come."""

    session: Session
    outcome: Outcome


Event = Opened | Pinned | Logged | Recorded | Ending | Outcome
