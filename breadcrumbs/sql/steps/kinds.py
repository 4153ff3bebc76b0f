"""Defines the kinds of step. `ParsedStep` lists them, so that mypy reports each `match` that lacks a new one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

from breadcrumbs.sql.steps.expression import Call, SortKey
from breadcrumbs.sql.steps.query import Table
from breadcrumbs.sql.steps.tree import Expr, Field, Output, Step, UnaryStep, bare


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Step):
    """Reads columns of a table."""

    table: Table
    columns: Mapping[Field, str]  # the column that each field reads

    @classmethod
    def of(cls, table: Table) -> "Scan":
        """Reads the columns that `*` gives."""
        return cls(table, {Field(c.name, c.name.lower() in table.pii, c.type): c.name for c in table.columns})

    @property
    def defined(self) -> tuple[Field, ...]:
        return tuple(self.columns)

    @property
    def summary(self) -> tuple[str, ...]:
        return (self.table.short_name,)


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


@dataclass(frozen=True, eq=False, repr=False)
class TableFunction(Step):
    """A function in `from`, such as `range(5)` or `unnest(tags)`, whose rows depend on its arguments alone."""

    function: Expr
    columns: tuple[Field, ...]

    @property
    def defined(self) -> tuple[Field, ...]:
        return self.columns

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.function,)


@dataclass(frozen=True, eq=False, repr=False)
class Filter(UnaryStep):
    """Keeps the rows that meet its conditions."""

    conditions: tuple[Expr, ...]  # all must hold

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.conditions


@dataclass(frozen=True, eq=False, repr=False)
class Projection(UnaryStep):
    """Adds computed fields to each row. A renamed column is one whose expression is a bare field."""

    computed: Mapping[Field, Expr]

    @property
    def defined(self) -> tuple[Field, ...]:
        return tuple(self.computed)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(self.computed.values())


@dataclass(frozen=True, eq=False, repr=False)
class Unnest(UnaryStep):
    """One row for each element. Several lists are walked side by side."""

    generators: tuple[tuple[tuple[Field, ...], Expr], ...]  # the fields that each call, such as `unnest(x)`, gives

    @property
    def defined(self) -> tuple[Field, ...]:
        return tuple(f for fields, _ in self.generators for f in fields)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(expr for _, expr in self.generators)


@dataclass(frozen=True, eq=False, repr=False)
class Join(Step):
    """A join of two steps."""

    left: Step
    right: Step
    kind: str  # inner, left, right, full, semi or anti
    conditions: tuple[Expr, ...] = ()  # all must hold; a cross join has none
    asof: bool = False

    @property
    def inputs(self) -> tuple[Step, ...]:
        return (self.left, self.right)

    def with_inputs(self, inputs: Sequence[Step]) -> Self:
        return replace(self, left=inputs[0], right=inputs[1])

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.conditions

    @property
    def only_filters(self) -> bool:
        return self.kind in ("semi", "anti")

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return self.left.fields if self.only_filters else (*self.left.fields, *self.right.fields)

    @cached_property
    def lateral(self) -> bool:
        """Whether the right side reads the left side's row."""
        return bool(self.right.outer) and not set(self.right.outer).isdisjoint(self.left.fields)


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate(UnaryStep):
    """Groups rows. `distinct` is a grouping without calls, and a pivot is one whose calls have filters."""

    keys: Mapping[Field, Field]  # each key, and the input field that it groups
    calls: Mapping[Field, Call]
    sets: tuple[tuple[Field, ...], ...] | None = None  # of keys, for rollup, cube and grouping sets

    @property
    def defined(self) -> tuple[Field, ...]:
        return (*self.keys, *self.calls)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return self.defined

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        return (*bare(self.keys.values()), *(call.expr for call in self.calls.values()))

    @property
    def has_grand_total(self) -> bool:
        """Whether it gives a row even when its input has none."""
        return not self.keys if self.sets is None else () in self.sets


@dataclass(frozen=True, eq=False, repr=False)
class Window(UnaryStep):
    """Adds the results of window functions to each row. `qualify` is a Filter above it."""

    calls: Mapping[Field, Call]  # each has an `over`

    @property
    def defined(self) -> tuple[Field, ...]:
        return tuple(self.calls)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(call.expr for call in self.calls.values())


@dataclass(frozen=True, eq=False, repr=False)
class SetOperation(Step):
    """A `union all`, `intersect` or `except`. A plain `union` is an Aggregate above a `union all`."""

    kind: str  # union, intersect or except
    branches: tuple[Output, ...]  # their fields line up with `columns`, also where the SQL matched them by name
    columns: tuple[Field, ...]
    distinct: bool = False  # never for a union

    @property
    def inputs(self) -> tuple[Step, ...]:
        return tuple(branch.step for branch in self.branches)

    def with_inputs(self, inputs: Sequence[Step]) -> Self:
        branches = (replace(branch, step=step) for branch, step in zip(self.branches, inputs, strict=True))
        return replace(self, branches=tuple(branches))

    @property
    def defined(self) -> tuple[Field, ...]:
        return self.columns

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return self.columns


@dataclass(frozen=True, eq=False, repr=False)
class Sort(UnaryStep):
    """An `order by`, with its `limit` or `distinct on`."""

    keys: tuple[SortKey, ...]  # each a bare field
    limit: Expr | None = None  # the whole clause, such as `limit 10 offset 5`
    distinct_on: tuple[Field, ...] = ()

    @property
    def drops_rows(self) -> bool:
        return bool(self.limit or self.distinct_on)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*(key.expr for key in self.keys), *bare(self.distinct_on), *([self.limit] if self.limit else []))


Leaf = Scan | Reference | Values | TableFunction
ParsedStep = Leaf | Filter | Projection | Unnest | Join | Aggregate | Window | SetOperation | Sort


def parsed(step: Step) -> ParsedStep:
    """Types a step that came from `parse`. A rewrite may add steps of its own, which are not among these."""
    return cast(ParsedStep, step)
