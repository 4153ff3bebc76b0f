"""Visiting every step of a plan."""

from collections.abc import Iterator

from breadcrumbs.steps.scan import Reference
from breadcrumbs.steps.step import Step


def walk(root: Step) -> Iterator[Step]:
    """Each step once, from the top down and left to right, with those of CTEs and subqueries."""
    seen, waiting = set(), [root]
    while waiting:
        step = waiting.pop()
        if step in seen:
            continue
        seen.add(step)
        yield step
        below = [step.cte.output.step] if isinstance(step, Reference) else list(step.inputs)
        below += [subquery.output.step for expr in step.expressions for subquery in expr.subqueries]
        waiting += reversed(below)
