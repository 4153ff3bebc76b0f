"""Groups rows. `distinct` is a grouping without calls, and a pivot is one whose calls have filters."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property

from breadcrumbs.sql.steps.expression import Call, Expr, Field
from breadcrumbs.sql.steps.render import Fragment, Renderer
from breadcrumbs.sql.steps.step import UnaryStep, fields_of


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate(UnaryStep):
    """A `group by`: its keys, and the calls that are computed for each group."""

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
        return (*(Expr((f,)) for f in self.keys.values()), *(call.expr for call in self.calls.values()))

    @property
    def has_grand_total(self) -> bool:
        """Whether it gives a row even when its input has none."""
        return not self.keys if self.sets is None else () in self.sets

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        calls = {f: call.expr for f, call in self.calls.items() if f in needed}
        below = self.input.render(renderer, {*self.keys.values(), *fields_of(calls.values())})
        grouped = {key: renderer.name(source) for key, source in self.keys.items()}
        items = [f"{source} as {renderer.name(key)}" for key, source in grouped.items()] + renderer.items(calls)
        if self.sets is None:
            groups = ", ".join(grouped.values())
        else:
            sets = ", ".join(f"({', '.join(grouped[key] for key in keys)})" for keys in self.sets)
            groups = f"grouping sets ({sets})"
        return renderer.nest(below.select(items or ["count(*) as n"]) + (f" group by {groups}" if groups else ""))
