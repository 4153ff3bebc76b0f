"""Defines the steps without an input: a table, a CTE, constant rows, and a function that makes rows."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from breadcrumbs.sql.capsule import TRACE
from breadcrumbs.sql.steps.expression import Expr, Field
from breadcrumbs.sql.steps.render import Fragment, Renderer
from breadcrumbs.sql.steps.step import Output, Step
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


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Step):
    """Reads columns of a table."""

    table: Table
    columns: Mapping[Field, str]  # the column that each field reads

    @property
    def defined(self) -> tuple[Field, ...]:
        return tuple(self.columns)

    @property
    def summary(self) -> tuple[str, ...]:
        return (self.table.short_name,)

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        items = [f"{renderer.quote(name)} as {renderer.name(f)}" for f, name in self.columns.items() if f in needed]
        return renderer.nest(Fragment(renderer.relation(self)).select(items))


@dataclass(frozen=True, eq=False, repr=False)
class Cte:
    """A named query of a `with` clause."""

    name: str
    output: Output
    materialized: bool | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Step):
    """One use of a CTE. All uses share its steps, so each has fields of its own, in the order of its columns."""

    cte: Cte
    columns: tuple[Field, ...]

    @property
    def defined(self) -> tuple[Field, ...]:
        return self.columns

    @property
    def summary(self) -> tuple[str, ...]:
        return (self.cte.name,)

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        items = [f"c{place} as {renderer.name(f)}" for place, f in enumerate(self.columns) if f in needed]
        return renderer.nest(Fragment(renderer.cte(self.cte)).select(items))


@dataclass(frozen=True, eq=False, repr=False)
class Values(Step):
    """Constant rows. Without columns it is the one row of a query that has no `from`."""

    columns: tuple[Field, ...] = ()
    rows: tuple[tuple[Expr, ...], ...] = ((),)

    @property
    def defined(self) -> tuple[Field, ...]:
        return self.columns

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(cell for row in self.rows for cell in row)

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        if not self.columns:
            return renderer.nest("select 1 as one")
        rows = ", ".join(f"({', '.join(map(renderer.text, row))})" for row in self.rows)
        return Fragment(f"(values {rows}) as {renderer.alias()}({', '.join(map(renderer.name, self.columns))})")


@dataclass(frozen=True, eq=False, repr=False)
class TableFunction(Step):
    """Such as `range(5)` or `unnest(tags)`: its rows depend on its arguments alone."""

    function: Expr
    columns: tuple[Field, ...]

    @property
    def defined(self) -> tuple[Field, ...]:
        return self.columns

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.function,)

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        names = ", ".join(map(renderer.name, self.columns))
        return Fragment(f"{renderer.text(self.function)} as {renderer.alias()}({names})")
