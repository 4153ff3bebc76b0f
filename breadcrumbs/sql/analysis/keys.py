"""Finds the key that a query's own steps give its rows."""

from collections.abc import Iterator

from breadcrumbs.sql.steps import Aggregate, Projection, Query, Reference


def grouping_key(query: Query) -> Iterator[str]:
    """Yields the output columns that are keys of its last grouping."""
    if query.output is None:
        return
    step, fields = query.output.step, dict(zip(query.columns, query.output.fields, strict=True))
    while not isinstance(step, Aggregate):
        if isinstance(step, Reference):
            sources = dict(zip(step.columns, step.cte.output.fields, strict=True))
            step = step.cte.output.step
        elif step.inputs:
            computed = step.computed if isinstance(step, Projection) else {}
            sources = {f: expr.field for f, expr in computed.items() if expr.field}
            step = step.inputs[0]
        else:
            return
        fields = {name: sources.get(f, f) for name, f in fields.items()}
    yield from (name for name, f in fields.items() if f in step.keys)
