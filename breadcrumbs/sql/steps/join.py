"""Joins two inputs, in every way that SQL can."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps.expression import Expr, Field
from breadcrumbs.sql.steps.render import Fragment, Renderer
from breadcrumbs.sql.steps.step import Step, fields_of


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

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        needed = {*needed, *fields_of(self.conditions), *self.right.outer}
        left, right = self.left.render(renderer, needed), self.right.render(renderer, needed)
        if left.conditions:
            left = renderer.nest(left.select(renderer.names(self.left.fields, needed)))
        if right.conditions or right.is_join:
            right = renderer.nest(right.select(renderer.names(self.right.fields, needed)))
        target = f"lateral {right.source}" if self.lateral else right.source
        if self.kind == "inner" and not self.conditions:
            return Fragment(f"{left.source} cross join {target}", is_join=True)
        rules = dialect_named(renderer.dialect)
        tests = (text for condition in self.conditions for text in _quick(renderer, condition))
        on = " and ".join(f"({text})" for text in tests) or "true"
        if self.only_filters and not rules.has_semi_joins:
            found = f"{'not ' * (self.kind == 'anti')}exists (select 1 from {right.source} where {on})"
            return replace(left, conditions=(found,))
        kind = (rules.semi_join_prefix if self.only_filters else "") + self.kind
        return Fragment(f"{left.source} {'asof ' if self.asof else ''}{kind} join {target} on {on}", is_join=True)


def _quick(renderer: Renderer, condition: Expr) -> list[str]:
    """Gives the condition, and one that follows from it where the engine could not otherwise join by a hash."""
    text, hashed = renderer.text(condition), dialect_named(renderer.dialect).hashed_sameness
    sides = [part for part in condition.parts if not isinstance(part, str)]
    between = "".join(part for part in condition.parts if isinstance(part, str)).strip("() ").lower()
    if hashed and between == "is not distinct from" and len(sides) == 2 and all(Expr((s,)).fields for s in sides):
        return [hashed.format(*(f"({renderer.text(side)})" for side in sides)), text]
    return [text]
