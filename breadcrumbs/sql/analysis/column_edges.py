"""Finds which input columns each of a query's columns depends on, in OpenLineage's words.

Models are skipped on its word, so it errs on the side of an edge: a change to a column that it does not name cannot
change the result.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, assert_never

from breadcrumbs.sql.steps import (
    Aggregate,
    Call,
    Choice,
    ElementsOf,
    Expr,
    Field,
    Filter,
    Join,
    ListOf,
    Member,
    Projection,
    Query,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    Struct,
    Subquery,
    TableFunction,
    Unnest,
    Values,
    Window,
    parsed,
)
from breadcrumbs.sql.steps.tree import Part
from breadcrumbs.sql.steps.walk import defining_steps, made_of

DIRECT, INDIRECT = "DIRECT", "INDIRECT"
STRENGTH = ("IDENTITY", "TRANSFORMATION", "AGGREGATION")  # along a chain of direct edges, the later one wins
ORDER_BLIND = frozenset({"count", "sum", "avg", "min", "max", "bool_and", "bool_or", "median", "grouping"})
ELEMENTS, LENGTH = "[ELEMENTS]", "[LENGTH]"  # in a path, where members are in lower case


class Edge(NamedTuple):
    """An input column that an output depends on, and in which way."""

    table: str
    column: str
    type: str
    subtype: str


Edges = frozenset[Edge]
NONE: Edges = frozenset()


@dataclass(frozen=True)
class ColumnEdges:
    """The column lineage of one query."""

    columns: Mapping[str, Edges]  # by output name
    rows: Edges  # indirect: they decide which rows there are, and so affect every column
    others: Edges  # for an output column that `columns` does not name, as when the SQL is opaque
    tables: frozenset[str]  # all whose rows matter, even if none of their columns does
    complete: bool = True
    place: str | None = None  # what could not be followed

    def of(self, column: str) -> Edges:
        named = (edges for name, edges in self.columns.items() if name.lower() == column.lower())
        return next(named, self.others) | self.rows

    def reads(self, table: str) -> frozenset[str]:
        """Names the table's columns that matter, in lower case."""
        edges = self.rows.union(self.others, *self.columns.values())
        return frozenset(edge.column.lower() for edge in edges if edge.table == table)


def column_edges(query: Query) -> ColumnEdges:
    tables = frozenset(table.name for table in query.inputs)
    if query.output is None:
        columns = [(t.name, name) for t in query.inputs for name in (*(c.name for c in t.columns), *t.hidden)]
        capsules = {(table.name, table.capsule) for table in query.inputs if table.capsule not in query.sql.lower()}
        everything = frozenset(Edge(*column, DIRECT, "TRANSFORMATION") for column in columns if column not in capsules)
        return ColumnEdges({}, NONE, everything, tables, complete=False, place=query.opaque)
    finder = EdgeFinder(query.output.step)
    named = {name: finder.field(f) for name, f in zip(query.columns, query.output.fields, strict=True)}
    return ColumnEdges(named, finder.rows(query.output.step), NONE, tables)


class EdgeFinder:
    """Follows a query's fields down to the columns of its inputs."""

    def __init__(self, root: Step) -> None:
        self._origin = defining_steps(root)
        self._fields: dict[tuple[Field, tuple[str, ...]], Edges] = {}
        self._rows: dict[Step, Edges] = {}
        self._orders: dict[Step, Edges] = {}

    def field(self, field: Field, path: tuple[str, ...] = ()) -> Edges:
        """Gives a field's edges. `path` narrows a struct to one member, and a list to its ELEMENTS or its LENGTH."""
        if (field, path) not in self._fields:
            self._fields[field, path] = self._defined(field, self._origin[field], path)
        return self._fields[field, path]

    def _defined(self, field: Field, step: Step, path: tuple[str, ...]) -> Edges:
        step = parsed(step)
        match step:
            case Scan():
                return frozenset({Edge(step.table.name, step.columns[field], DIRECT, STRENGTH[bool(path)])})
            case Reference():
                return self.field(step.cte.output.fields[step.columns.index(field)], path)
            case Projection():
                return self.value(step.computed[field], path)
            case SetOperation():
                branches = step.branches[:1] if step.kind == "except" else step.branches
                return _union(self.field(branch.fields[step.columns.index(field)], path) for branch in branches)
            case Aggregate() if field in step.keys:
                return self.field(step.keys[field], path)
            case Aggregate() | Window():
                return self._call(step.calls[field], step.input, path)
            case Values():
                return _union(self.value(row[step.columns.index(field)], path) for row in step.rows)
            case Unnest() | TableFunction() | Filter() | Join() | Sort():
                if path and isinstance(made := made_of(step, field)[0], ElementsOf):
                    return _at_least("TRANSFORMATION", self.value(made.items, (ELEMENTS, *path)))
                return _at_least("TRANSFORMATION", _union(map(self.value, step.expressions)))
            case _:
                assert_never(step)

    def value(self, part: Part, path: tuple[str, ...] = ()) -> Edges:
        match part:
            case Field():
                return self.field(part, path)
            case Subquery():
                return self._subquery(part)
            case Member():
                return self.value(part.base, (*part.path, *path))
            case Struct() if path and path[0] in dict(part.members):
                return self.value(dict(part.members)[path[0]], path[1:])
            case ListOf() if path[:1] == (LENGTH,):
                return NONE
            case ListOf() if path[:1] == (ELEMENTS,):
                return _union(self.value(element, path[1:]) for element in part.elements)
            case Choice():
                tests = _union(self.value(test) for test, _ in part.branches if test)
                results = _union(self.value(result, path) for _, result in part.branches)
                return _at_least("TRANSFORMATION", results) | _indirect("CONDITIONAL", tests)
            case Expr(parts=(only,)) | Expr(parts=("(", only, ")")):
                return self.value(only, path)
            case Expr():
                return _at_least("TRANSFORMATION", _union(map(self.value, part.parts)))
        return NONE

    def _subquery(self, subquery: Subquery) -> Edges:
        step = subquery.output.step
        values = _union(map(self.value, () if subquery.kind == "exists" else subquery.output.fields))
        if subquery.kind != "scalar":
            values = _at_least("TRANSFORMATION", values | _union(map(self.value, subquery.operands)))
        return values | self.rows(step) | (self._order(step) if subquery.kind == "array" else NONE)

    def _call(self, call: Call, below: Step, path: tuple[str, ...]) -> Edges:
        picks = call.name in ("lag", "lead", "first_value", "last_value", "nth_value")
        # A member of a collected list's elements is that member of what was collected.
        collects = call.name in ("list", "array_agg") and path[:1] in ((ELEMENTS,), (LENGTH,))
        kept = path[1:] if collects and not call.distinct else ()
        values = [self.value(argument, () if n else kept) for n, argument in enumerate(call.arguments)]
        if collects and path == (LENGTH,) and not call.distinct:
            values = []
        edges = _at_least("TRANSFORMATION" if picks else "AGGREGATION", _union(values))
        edges |= self._reading("SORT", (key.expr for key in call.order))
        edges |= self._reading("CONDITIONAL", [call.filter] if call.filter else ())
        edges |= self._reading("WINDOW", [call.over.text] if call.over else ())
        framed = call.over and call.over.frame
        return edges if call.name in ORDER_BLIND and not framed else edges | self._order(below)

    def _reading(self, subtype: str, parts: Iterable[Part]) -> Edges:
        return _indirect(subtype, _union(map(self.value, parts)))

    def rows(self, step: Step) -> Edges:
        """Gives the edges that decide which rows the step has."""
        if step not in self._rows:
            self._rows[step] = self._own_rows(step).union(*map(self.rows, _below(step)))
        return self._rows[step]

    def _own_rows(self, step: Step) -> Edges:
        step = parsed(step)
        match step:
            case Filter():
                return self._reading("FILTER", step.conditions)
            case Join():
                return self._reading("JOIN", step.conditions)
            case Aggregate():
                return self._reading("GROUP_BY", step.keys.values())
            case Sort() if step.drops_rows:
                return self._reading("SORT", step.expressions) | self._order(step.input)
            case SetOperation() if step.kind != "union":
                return self._reading("FILTER", (f for branch in step.branches for f in branch.fields))
            case Projection() | Window() | Sort() | Values() | Scan() | Reference() | SetOperation():
                return NONE
            case Unnest() | TableFunction():  # which join a row to its elements
                return _indirect("JOIN", _union(map(self._count, step.expressions)))
            case _:
                assert_never(step)

    def _count(self, generator: Expr) -> Edges:
        """Gives the edges that decide how many rows a call makes."""
        return self.value(generator.items, (LENGTH,)) if isinstance(generator, ElementsOf) else self.value(generator)

    def _order(self, step: Step) -> Edges:
        """Gives the edges that sorted the step's rows: `list`, `first` and a bare `limit` see that order."""
        if step not in self._orders:
            own = self._reading("SORT", step.expressions) if isinstance(step, Sort) else NONE
            self._orders[step] = own.union(*map(self._order, _below(step)))
        return self._orders[step]


def _below(step: Step) -> tuple[Step, ...]:
    return (step.cte.output.step,) if isinstance(step, Reference) else step.inputs


def _union(sets: Iterable[Edges]) -> Edges:
    return NONE.union(*sets)


def _at_least(subtype: str, edges: Edges) -> Edges:
    weaker = STRENGTH[: STRENGTH.index(subtype)]
    return frozenset(edge._replace(subtype=subtype) if edge.subtype in weaker else edge for edge in edges)


def _indirect(subtype: str, edges: Edges) -> Edges:
    return frozenset(Edge(e.table, e.column, INDIRECT, subtype) if e.type == DIRECT else e for e in edges)
