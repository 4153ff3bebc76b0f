"""Splits a query into blocks: runs of steps that end at scans, groupings and set operations."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from breadcrumbs.sql.analysis.prepare import Marked
from breadcrumbs.sql.steps import (
    Aggregate,
    Expr,
    Field,
    Filter,
    Join,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    TableFunction,
    Unnest,
    Window,
)
from breadcrumbs.sql.steps.walk import defining_steps, made_of

BARRIERS = (Scan, Reference, Aggregate, SetOperation)


class Block:
    """The steps from one root down to the nearest scans, groupings and set operations."""

    def __init__(self, root: Step, model: str, place: str = "") -> None:
        self.root, self.model, self.place = root, model, place
        self.steps: dict[Step, Field | None] = {}  # each with the marker that is NULL where it gave no row
        self._visit(root, None)
        self.origins = {f: step for step in self.steps for f in step.defined}

    def _visit(self, step: Step, marker: Field | None) -> None:
        self.steps[step] = marker = step.defined[0] if isinstance(step, Marked) else marker
        if not isinstance(step, BARRIERS):
            for below in step.inputs[:1] if isinstance(step, Join) and step.only_filters else step.inputs:
                self._visit(below, marker)

    def within(self, step: Step, root: Step, branch: object = "") -> "Block":
        """Makes the block that lies below one of this block's steps."""
        if lent := [f for f in step.outer if isinstance(step, Aggregate | Window) and f not in root.outer]:
            # Its calls read the enclosing row, so the rows below must be given that row too.
            root = Projection(root, {Field(f.name, f.pii): Expr((f,)) for f in lent})
        return Block(root, self.model, f"{self.place}/{list(self.steps).index(step)}.{branch}")

    @property
    def deciding(self) -> list[Step]:
        """The steps that decide which rows there are."""
        kinds = (Filter, Join, Unnest, TableFunction)
        return [step for step in self.steps if isinstance(step, kinds) or (isinstance(step, Sort) and step.drops_rows)]

    def source_of(self, field: Field) -> Field:
        """Follows a field that only renames another down to the one that has the value."""
        while isinstance(step := self.origins.get(field), Projection) and (inner := step.computed[field].field):
            field = inner
        return field

    def definition(self, field: Field) -> Expr | None:
        step = self.origins.get(field)
        return made_of(step, field)[0] if isinstance(step, Projection | Window | Unnest | TableFunction) else None

    @cached_property
    def all_origins(self) -> dict[Field, Step]:
        return defining_steps(self.root)

    def definitions(self, fields: Iterable[Field]) -> Iterator[Expr]:
        """Yields every expression that goes into the fields' values, beyond this block too, down to stored tables."""
        seen, waiting = set(), list(fields)
        while waiting:
            if (field := waiting.pop()) not in seen and field in self.all_origins:
                seen.add(field)
                for expr in made_of(self.all_origins[field], field):
                    yield expr
                    waiting += (*expr.fields, *expr.results)

    def closure(self, fields: Iterable[Field]) -> set[Field]:
        """Gives the fields, and all in the block that they are computed from."""
        found, waiting = set(), list(fields)
        while waiting:
            if (field := waiting.pop()) not in found:
                found.add(field)
                waiting += expr.fields if (expr := self.definition(field)) else ()
        return found
