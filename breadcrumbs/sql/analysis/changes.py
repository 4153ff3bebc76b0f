"""Describes how a relation has changed: in which columns, and in which rows."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace

from breadcrumbs.sql.sameness import exact_columns
from breadcrumbs.sql.text import Column

NET = "breadcrumbs_net"  # how many more times a row is there after than before
ROUTE = "breadcrumbs_route"


@dataclass(frozen=True)
class ChangedRows:
    """A query for at least the rows of a relation that changed, as they were and as they are."""

    sql: str
    columns: frozenset[str]  # those that it has, in lower case
    compared: tuple[Column, ...] = ()  # if it is an exact difference, and has NET
    is_native: bool = False  # its SQL is in the engine's dialect, and not in ours

    @classmethod
    def exactly(cls, query: str, columns: Iterable[str]) -> "ChangedRows":
        return cls(query, frozenset(name.lower() for name in columns))

    @classmethod
    def of_difference(cls, query: str, compared: Sequence[Column]) -> "ChangedRows":
        return replace(cls.exactly(query, (column.name for column in compared)), compared=tuple(compared))

    def differing_in(self, read: Set[str]) -> "ChangedRows":
        """Leaves out the old and new rows that a reader of only these columns cannot tell apart."""
        alike = exact_columns(column for column in self.compared if column.name.lower() in {*read, ROUTE})
        if not alike:
            return self
        summed = f"select *, sum({NET}) over (partition by {alike}) as breadcrumbs_sum from ({self.sql}) as changed"
        return replace(self, sql=f"select * from ({summed}) as summed where breadcrumbs_sum <> 0")

    def native(self, translate: Callable[[str], str]) -> "ChangedRows":
        return self if self.is_native else ChangedRows(translate(self.sql), self.columns, is_native=True)


@dataclass(frozen=True)
class Change:
    """How a relation differs from what a reader last saw. Where there is none, there is no Change."""

    cause: str
    # The rows are the same apart from these columns. None promises nothing: rows may have come or gone.
    columns: frozenset[str] | None = None
    # At least all rows that differ, as they were and as they are; asked for only when a reader can be patched.
    rows: Callable[[], ChangedRows | None] = field(default=lambda: None, compare=False)
