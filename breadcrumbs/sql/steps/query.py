"""Defines the tables that parsing a model's SQL is told of, and the query that it gives."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

from breadcrumbs.sql.capsule import TRACE
from breadcrumbs.sql.steps.tree import Output
from breadcrumbs.sql.text import Column, Relation


@dataclass(frozen=True)
class Table:
    """A relation that a query may read."""

    name: str  # of the dataset or model
    relation: Relation
    columns: Sequence[Column]  # those that `*` gives
    hidden: Sequence[str] = ()  # reached only by name
    pii: Set[str] = frozenset()  # lower-case
    capsule: str = TRACE  # which of the hidden columns holds the capsule
    rows: str | None = None  # a parenthesised query to read in place of the relation, as for an earlier state of it
    version: str = ""  # tells such states apart

    def __post_init__(self) -> None:
        for name, frozen in (("columns", tuple), ("hidden", tuple), ("pii", frozenset)):
            object.__setattr__(self, name, frozen(getattr(self, name)))

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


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
