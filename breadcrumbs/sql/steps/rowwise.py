"""Defines the steps that look at one row at a time."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace

from breadcrumbs.sql.steps.expression import Expr, Field
from breadcrumbs.sql.steps.render import Fragment, Renderer
from breadcrumbs.sql.steps.step import UnaryStep, fields_of


@dataclass(frozen=True, eq=False, repr=False)
class Filter(UnaryStep):
    """Keeps the rows that meet its conditions."""

    conditions: tuple[Expr, ...]  # all must hold

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.conditions

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        below = self.input.render(renderer, {*needed, *fields_of(self.conditions)})
        return replace(below, conditions=(*below.conditions, *map(renderer.text, self.conditions)))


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

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        return renderer.extend(self.input, {f: expr for f, expr in self.computed.items() if f in needed}, needed)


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

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        below = self.input.render(renderer, {*needed, *fields_of(self.expressions)})
        items = renderer.names(self.input.fields, needed)
        for fields, expr in self.generators:
            names = ", ".join(map(renderer.name, fields))
            items.append(f"{renderer.text(expr)} as {names if len(fields) == 1 else f'({names})'}")
        return renderer.nest(below.select(items))
