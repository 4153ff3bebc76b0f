"""Defines `union all`, `intersect` and `except`. A plain `union` is an Aggregate above a `union all`."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from breadcrumbs.steps.expression import Field
from breadcrumbs.steps.render import Fragment, Renderer
from breadcrumbs.steps.step import Output, Step


@dataclass(frozen=True, eq=False, repr=False)
class SetOperation(Step):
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
        selects = [
            renderer.select(branch.step, [branch.fields[place] for place in places], names) for branch in self.branches
        ]
        return renderer.nest(f" {self.kind}{'' if self.distinct else ' all'} ".join(selects))
