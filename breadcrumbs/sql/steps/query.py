"""Defines what parsing a model's SQL gives, and what it needs to ask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from breadcrumbs.sql.steps.scan import Table
from breadcrumbs.sql.steps.step import Output
from breadcrumbs.sql.text import Relation

Tables = Callable[[Relation], Table | None]
Ask = Callable[[str], Sequence[str | None]]


@dataclass(frozen=True)
class Mention:
    """Where the SQL names a table."""

    table: Table
    start: int
    end: int
    aliased: bool
    version: str = ""  # the text after its name that chooses an earlier version; `end` is after it


@dataclass(frozen=True, eq=False)
class Query:
    """A model's SQL with its steps, or with the reason why it has none."""

    sql: str  # without a closing semicolon
    dialect: str
    output: Output | None  # None when opaque
    opaque: str | None  # why the SQL cannot be followed
    inputs: tuple[Table, ...]  # when opaque, those that it could be seen to name
    volatile: bool  # the same inputs may give other rows or columns, or it calls a function that is not known
    mentions: tuple[Mention, ...] = ()
    outside: str | None = None  # the first thing that it reads which is not a known table; only when opaque
    must_render: bool = False  # narrowing its tables is not enough, as when it names a hidden column
    plain: str | None = None  # the SQL without hidden columns, where it is opaque and all its names were resolved
    named_after_pii: bool = False  # a pivot made columns of personal values
    private: Sequence[int] = ()  # as it was parsed with

    @property
    def columns(self) -> tuple[str, ...]:
        """The output's names, without an input's capsule that is only passed on. Empty when opaque."""
        return self.output.names if self.output else ()

    @property
    def earlier_inputs(self) -> tuple[Table, ...]:
        """The inputs that it reads only at an earlier version."""
        return tuple(
            table
            for table in self.inputs
            if self.opaque and all(mention.version for mention in self.mentions if mention.table == table)
        )
