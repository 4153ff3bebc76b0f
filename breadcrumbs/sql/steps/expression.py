"""Defines the kinds of expression whose structure lineage follows, and the calls of aggregates and windows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from breadcrumbs.sql.steps.tree import Expr, Part, joined, sql


@dataclass(frozen=True)
class Choice(Expr):
    """`case`, `if` or `coalesce`: the value of the first branch whose condition holds. `else` has no condition."""

    branches: tuple[tuple[Expr | None, Expr], ...]


@dataclass(frozen=True)
class Struct(Expr):
    """An expression that makes a struct, with the expression of each member."""

    members: tuple[tuple[str, Expr], ...]  # by lower-case name
    names: tuple[str, ...] = ()  # as they were written


@dataclass(frozen=True)
class ListOf(Expr):
    """A list such as `[a, b]`, where each element is a struct or a field."""

    elements: tuple[Expr, ...]


@dataclass(frozen=True)
class ElementsOf(Expr):
    """A call of `unnest(items)`, which gives a row for each element."""

    items: Expr


@dataclass(frozen=True)
class Member(Expr):
    """A member of a struct, such as `base.a.b`."""

    base: Expr
    path: tuple[str, ...]  # lower-case


@dataclass(frozen=True)
class SortKey:
    """One term of an `order by`."""

    expr: Expr
    direction: str = ""  # such as " desc nulls first"

    @property
    def text(self) -> Expr:
        return Expr((self.expr, self.direction))


@dataclass(frozen=True)
class Over:
    """A window's partition, order and frame."""

    partition: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    frame: Expr | None = None

    @property
    def text(self) -> Expr:
        clauses = [sql("partition by {}", joined(", ", self.partition))] if self.partition else []
        clauses += [order_by(self.order)] if self.order else []
        return sql("over ({})", joined(" ", [*clauses, *([self.frame] if self.frame else [])]))


@dataclass(frozen=True)
class Call:
    """An aggregate or window function."""

    name: str  # lower-case
    function: Expr  # as it is written, up to `filter` and `over`
    arguments: tuple[Expr, ...] = ()
    distinct: bool = False
    order: tuple[SortKey, ...] = ()
    filter: Expr | None = None
    over: Over | None = None
    ignore_nulls: bool = False

    @cached_property
    def expr(self) -> Expr:
        parts = [self.function, *([sql("filter (where {})", self.filter)] if self.filter else [])]
        return joined(" ", [*parts, *([self.over.text] if self.over else [])])


def order_by(keys: Iterable[SortKey]) -> Expr:
    return sql("order by {}", joined(", ", (key.text for key in keys)))


def call(name: str, *arguments: Part, filter: Expr | None = None, over: Over | None = None) -> Call:
    exprs = tuple(part if isinstance(part, Expr) else Expr((part,)) for part in arguments)
    return Call(name, sql(name + "({})", joined(", ", exprs)), exprs, filter=filter, over=over)


def all_same(pairs: Iterable[tuple[Part, Part]]) -> tuple[Expr, ...]:
    """Writes, for each pair, a test that its values are equal or both NULL."""
    return tuple(sql("{} is not distinct from {}", *pair) for pair in pairs)
