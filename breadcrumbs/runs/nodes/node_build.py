"""Holds what is known of one node while it is being built."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import ModelOptions
from breadcrumbs.runs.decide import Decision
from breadcrumbs.runs.sources.read_versions import VersionedReads
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.shared_capsules import Shared
from breadcrumbs.state.catalog.watched import Watched
from breadcrumbs.state.ledger.builds import Record

if TYPE_CHECKING:
    from breadcrumbs.sql.tracing import Traced

MAX_COMPARED = 1_000_000  # rows; a larger table that is rebuilt is not copied first to see what changed


@dataclass
class NodeBuild:
    """One node while it is being built: its decision, its SQL and its record."""

    node: Node
    options: ModelOptions
    decision: Decision
    old: Record | None
    record: Record
    compiled: str | None = None  # as dbt compiled it, Python too
    watched: Watched = field(default_factory=Watched)
    traced: "Traced | None" = None
    most_compared: int = MAX_COMPARED
    before: Relation | None = None  # a copy of the old rows
    unproven: str | None = None  # why the next run must build it again
    stored: Shared | None = None  # where we have put its rows, with shared capsules
    reads: VersionedReads | None = None
    refresh_sql: str | None = None  # of an incremental model, what its drift is checked against
    is_comparable: bool = False  # its old rows are those that its readers were built from
    is_afresh: bool = False  # dbt builds it from nothing
    began: float = field(default_factory=time.monotonic)

    @property
    def sql(self) -> str | None:
        """What to run in place of the compiled SQL."""
        return self.traced.sql if self.traced else None
