"""Defines `union all`, `intersect` and `except`. A plain `union` is an Aggregate above a `union all`."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps.expression import Field
from breadcrumbs.sql.steps.render import Fragment, Renderer
from breadcrumbs.sql.steps.rowwise import Projection
from breadcrumbs.sql.steps.step import Output, Step


@dataclass(frozen=True, eq=False, repr=False)
class SetOperation(Step):
    """A `union all`, `intersect` or `except` of several branches."""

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

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        places = [place for place, f in enumerate(self.columns) if f in needed or self.kind != "union"]
        names = [renderer.name(self.columns[place]) for place in places]
        selects, typed_by_use = [], dialect_named(renderer.dialect).types_constants_by_use
        for branch in self.branches:
            fields = [branch.fields[place] for place in places]
            rows = branch.step.render(renderer, set(fields))
            values = [(typed_by_use and _bare_constant(renderer, branch.step, f)) or renderer.name(f) for f in fields]
            selects.append(rows.select([f"{value} as {name}" for value, name in zip(values, names, strict=True)]))
        return renderer.nest(f" {self.kind}{'' if self.distinct else ' all'} ".join(selects))


def _bare_constant(renderer: Renderer, step: Step, field: Field) -> str | None:
    """Gives the NULL or the quoted text that the branch's own select list has for a field."""
    while isinstance(step, Projection) and field not in step.computed:
        step = step.input
    value = step.computed[field] if isinstance(step, Projection) else None
    text = renderer.text(value) if value and not value.fields and not value.subqueries else ""
    return text if re.fullmatch(r"null|'([^']|'')*'", text, re.IGNORECASE) else None
