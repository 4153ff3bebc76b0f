"""Defines what a review finds. The fields are the keys of its JSON, and their values are masked already."""

import datetime as dt
from dataclasses import dataclass, field
from decimal import Context, Decimal

from breadcrumbs.audit.columns import ColumnDifference
from breadcrumbs.lineage.blast import Notice
from breadcrumbs.util.results import Result, Rows

SAME, DIFFERENT, UNKNOWN, ADDED, REMOVED = "same", "different", "unknown", "added", "removed"
WORKING = "The working tree's code"
EXACT = Context(prec=200)


@dataclass(frozen=True)
class MovedValue:
    """One cell before and after. Only numbers have a difference."""

    column: str
    before: object
    after: object
    difference: object


@dataclass(frozen=True)
class MovedRow:
    """A row that was changed, added or removed."""

    change: str
    key: dict[str, object]
    values: list[MovedValue]  # those that differ; of a row that came or went, all but its key
    times: int = 1  # how many equal rows it stands for


@dataclass(frozen=True)
class ModelReview(Result):
    """What the change does to one model. A count of None is not known."""

    name: str
    verdict: str  # same, different, added or removed; or unknown, which a gap explains
    added: int | None = None
    changed: int | None = None  # rows that kept their key. Without a key, they count as removed and added
    removed: int | None = None
    columns: Rows[ColumnDifference] = field(default_factory=Rows)
    edited: bool = False  # otherwise it only follows
    reason: str = ""  # why it was looked at
    key: list[str] = field(default_factory=list)
    rows_before: int | None = None
    rows_after: int | None = None
    moved: Rows[MovedRow] = field(default_factory=Rows)  # the rows that moved most
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FailingTest:
    """A dbt test that fails or warns with the change, and did not without it."""

    name: str
    models: list[str]
    status: str  # fail, warn or error
    failures: int | None


@dataclass(frozen=True)
class Review(Result):
    """How the working tree's code and the earlier code differ, on the same data."""

    same: bool  # no row differs, and there is no gap
    against: str | None  # the git ref; None is the code last built
    commit: str | None
    on: str | None  # the close whose data was read; None is the last build's
    cut: dt.date
    tags: list[str]  # the versions of the data that the compared models read
    models: Rows[ModelReview]  # those that were edited, and all that is built from them
    tests: Rows[FailingTest]
    reports: list[str]
    consumers: Rows[Notice]
    owners: Rows[Notice]
    gaps: list[str]  # what could not be observed
    built: list[str]  # the models that either side had to build

    @property
    def passed(self) -> bool:
        """Whether the rows are the same, and no test newly fails. A warning is no failure."""
        return self.same and all(test.status == "warn" for test in self.tests)


def minus(after: object, before: object) -> int | float | Decimal | None:
    """Subtracts, if both are numbers.

    >>> minus(Decimal("1.50"), 1), minus(1, None), minus(True, False)
    (Decimal('0.50'), None, None)
    """
    if not (isinstance(after, int | float | Decimal) and isinstance(before, int | float | Decimal)):
        return None
    if isinstance(after, bool) or isinstance(before, bool):
        return None
    if isinstance(after, int) and isinstance(before, int):
        return after - before
    if (
        isinstance(after, float)
        or isinstance(before, float)
        or not all(Decimal(n).is_finite() for n in (after, before))
    ):
        return float(after) - float(before)
    return EXACT.subtract(Decimal(after), Decimal(before))
