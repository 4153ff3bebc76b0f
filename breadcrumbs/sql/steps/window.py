"""Computes window functions. `qualify` is a Filter above this step."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from breadcrumbs.sql.steps.expression import Call, Expr, Field
from breadcrumbs.sql.steps.render import Fragment, Renderer
from breadcrumbs.sql.steps.step import UnaryStep


@dataclass(frozen=True, eq=False, repr=False)
class Window(UnaryStep):
    """Adds the results of window functions to each row."""

    calls: Mapping[Field, Call]  # each has an `over`

    @property
    def defined(self) -> tuple[Field, ...]:
        return tuple(self.calls)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(call.expr for call in self.calls.values())

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        return renderer.extend(self.input, {f: call.expr for f, call in self.calls.items() if f in needed}, needed)
