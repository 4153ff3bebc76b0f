"""Hashes how a query computes each column and chooses its rows, whatever its layout and the names of its parts."""

import hashlib
from collections import Counter
from functools import cached_property
from typing import assert_never

from breadcrumbs.sql.analysis.column_edges import DIRECT, EdgeFinder
from breadcrumbs.sql.steps import (
    Aggregate,
    Expr,
    Field,
    Filter,
    Join,
    Projection,
    Query,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    Subquery,
    TableFunction,
    Unnest,
    Values,
    Window,
    parsed,
    walk,
)
from breadcrumbs.sql.steps.tree import Constant, Part
from breadcrumbs.sql.steps.walk import defining_steps

Hashes = tuple[dict[str, str], str]  # of the columns, and of which rows there are


def meanings(query: Query) -> Hashes:
    """Hashes all that decides the query's result."""
    if query.output is None:
        from breadcrumbs.sql.steps.binding.mentions import spelling

        return {}, _hash(spelling(query.sql, query.dialect))
    return _Hasher(query.output.step, with_details=True).of(query)


def definitions(query: Query) -> Hashes:
    """Hashes the query as graphs of format 1 did, which is all that can be compared with one of those."""
    if query.output is None:
        return {}, _hash(" ".join(query.sql.split()))
    return _Hasher(query.output.step, with_details=False).of(query)


def _hash(*texts: object) -> str:
    return hashlib.blake2b(repr(texts).encode(), digest_size=6).hexdigest()


class _Hasher:
    """Hashes fields and rows. A field is hashed as one step sees it, since its way there is part of its meaning."""

    def __init__(self, root: Step, with_details: bool) -> None:
        self._root, self._with_details = root, with_details
        self._origin = defining_steps(root)
        self._parent = {below: step for step in walk(root) for below in _nested(step)}
        self._values: dict[tuple[Step, Field], str] = {}
        self._rows: dict[Step, str] = {}
        self._sizes: dict[Step, Counter[object]] = {}

    def of(self, query: Query) -> Hashes:
        fields = query.output.fields if query.output else ()
        columns = {name: self.read(None, f) for name, f in zip(query.columns, fields, strict=True)}
        return columns, self.rows(self._root)

    def _detailed(self, found: str, *details: object) -> str:
        return _hash(found, *details) if self._with_details else found

    def read(self, reader: Step | None, field: Field) -> str:
        """Hashes a field as it reaches a step or, with none, the query's result."""
        step = self._origin[field]
        found = self.defined(step, field)
        if not self._with_details:
            return found
        joins, enclosing = [], self._enclosing(reader)
        while step not in enclosing and step in self._parent:
            below, step = step, self._parent[step]
            if isinstance(step, Join) and below in step.inputs:
                joins.append((step, below))
        for join, side in joins:
            # A join's own condition sees its rows before any are padded with NULLs.
            found = self._joined(found, field, join, side, padded=join not in enclosing)
        depth = enclosing.get(step, 0)
        return _hash(found, "outer", depth) if depth else found

    def _enclosing(self, step: Step | None) -> dict[Step, int]:
        """Lists the step and those above it, each with the count of subqueries and joins' right sides between."""
        found, depth = {}, 0
        while step:
            found[step], above = depth, self._parent.get(step)
            depth += above is not None and (
                step not in above.inputs or (isinstance(above, Join) and step is above.right)
            )
            step = above
        return found

    def _joined(self, found: str, field: Field, join: Join, side: Step, padded: bool) -> str:
        """Names the side where the columns that the value reads do not tell it, or where NULL padding matters."""
        is_right, edges = side is join.right, self._edges.field(field)
        tables = {edge.table for edge in edges}
        own = tables & self._size(side).keys()
        ambiguous = is_right and (not own or not tables.isdisjoint(self._size(join.left)))
        nullable = padded and join.kind in ("full", "left" if is_right else "right")
        computed = not edges or any((edge.type, edge.subtype) != (DIRECT, "IDENTITY") for edge in edges)
        if ambiguous or (nullable and computed):
            return _hash(found, is_right, nullable and computed, self._size(join.left)[Join])
        return found

    @cached_property
    def _edges(self) -> EdgeFinder:
        return EdgeFinder(self._root)

    def _size(self, step: Step) -> Counter[object]:
        """Counts each table and each kind of step, from this step down."""
        if step not in self._sizes:
            below = [step.cte.output.step] if isinstance(step, Reference) else _nested(step)
            own = Counter[object]([step.table.name if isinstance(step, Scan) else type(step)])
            self._sizes[step] = sum(map(self._size, below), own)
        return self._sizes[step]

    def defined(self, step: Step, field: Field) -> str:
        if (step, field) not in self._values:
            self._values[step, field] = self._defined(step, field)
        return self._values[step, field]

    def _defined(self, step: Step, field: Field) -> str:
        step = parsed(step)
        match step:
            case Scan():
                return _hash(step.table.name, step.columns[field].lower())
            case Projection():
                return self.part(step, step.computed[field])
            case Aggregate() if field in step.keys:
                key = self.read(step, step.keys[field])
                return self._detailed(key, "subtotalled") if step.sets else key
            case Aggregate():
                return self._detailed(self.part(step, step.calls[field].expr), self._size(step)[Aggregate])
            case Window():
                # It sees rows that a later filter takes out.
                return self._detailed(self.part(step, step.calls[field].expr), self.rows(step.input))
            case Reference():
                return self.read(None, step.cte.output.fields[step.columns.index(field)])
            case SetOperation():
                return _hash([self.read(step, branch.fields[step.columns.index(field)]) for branch in step.branches])
            case Unnest() | TableFunction() | Values() | Filter() | Join() | Sort():
                found = _hash(step.defined.index(field), [self.part(step, expr) for expr in step.expressions])
                return self._detailed(found, self._size(step)[Unnest])
            case _:
                assert_never(step)

    def part(self, step: Step, part: Part) -> str:
        match part:
            case Field():
                return self.read(step, part)
            case Constant():
                return part.text
            case Subquery():
                values = [self.read(step, f) for f in part.output.fields]
                return _hash(self.part(step, part.lead), self.rows(part.output.step), values)
            case Expr() if part.field:
                return self.read(step, part.field)
            case Expr():
                return _hash([self.part(step, inner) for inner in part.parts])
        return part.lower()

    def rows(self, step: Step) -> str:
        if step not in self._rows:
            self._rows[step] = self._own_rows(step)
        return self._rows[step]

    def _own_rows(self, step: Step) -> str:
        below = [self.rows(inner) for inner in step.inputs]
        step = parsed(step)
        match step:
            case Scan():
                return step.table.name
            case Reference():
                return self.rows(step.cte.output.step)
            case Projection() | Window():
                return below[0]
            case Aggregate():
                sets = step.sets and [[self.defined(step, key) for key in keys] for keys in step.sets]
                return _hash("group", below, sorted(self.defined(step, key) for key in step.keys), sets)
            case SetOperation():
                compared = step.kind != "union" and [self.defined(step, f) for f in step.columns]
                return _hash(step.kind, step.distinct, below, compared)
            case Join() | Filter() | Sort() | Unnest() | TableFunction() | Values():
                return self._rows_by_expressions(step, below)
            case _:
                assert_never(step)

    def _rows_by_expressions(self, step: Step, below: list[str]) -> str:
        kind = (step.kind, step.asof) if isinstance(step, Join) else type(step).__name__
        found = _hash(kind, below, [self.part(step, expr) for expr in step.expressions])
        if isinstance(step, Sort):
            return self._detailed(found, [key.direction for key in step.keys], len(step.distinct_on))
        return self._detailed(found, len(step.rows)) if isinstance(step, Values) else found


def _nested(step: Step) -> list[Step]:
    return [*step.inputs, *(subquery.output.step for expr in step.expressions for subquery in expr.subqueries)]
