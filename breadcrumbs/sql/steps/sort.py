"""Orders rows, and keeps only the first: of all, or of each `distinct on` group."""

from collections.abc import Set
from dataclasses import dataclass

from breadcrumbs.sql.steps.expression import Expr, Field, SortKey, order_by
from breadcrumbs.sql.steps.render import Fragment, Renderer
from breadcrumbs.sql.steps.step import UnaryStep, fields_of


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
        groups = (Expr((f,)) for f in self.distinct_on)
        return (*(key.expr for key in self.keys), *groups, *([self.limit] if self.limit else []))

    def render(self, renderer: Renderer, needed: Set[Field]) -> Fragment:
        below = self.input.render(renderer, {*needed, *fields_of(self.expressions)})
        items = renderer.names(self.fields, needed) or ["1 as one"]
        if self.distinct_on:
            items[0] = f"distinct on ({', '.join(map(renderer.name, self.distinct_on))}) {items[0]}"
        clauses = [*([order_by(self.keys)] if self.keys else []), *([self.limit] if self.limit else [])]
        return renderer.nest(" ".join([below.select(items), *map(renderer.text, clauses)]))
