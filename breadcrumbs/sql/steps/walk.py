"""Visits every step of a plan, and finds what each of its fields is made of."""

from collections.abc import Iterator

from breadcrumbs.sql.steps.kinds import Aggregate, Projection, Reference, Scan, SetOperation, Unnest, Window
from breadcrumbs.sql.steps.tree import Expr, Field, Step


def walk(root: Step) -> Iterator[Step]:
    """Yields each step once, from the top down and left to right, with those of CTEs and subqueries."""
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


def made_of(step: Step, field: Field) -> tuple[Expr, ...]:
    """Gives the expressions whose values the step puts in one of its own fields."""
    match step:
        case Projection():
            return (step.computed[field],)
        case Aggregate() if field in step.keys:
            return (Expr((step.keys[field],)),)
        case Aggregate() | Window():
            return (step.calls[field].expr,)
        case Reference():
            return (Expr((step.cte.output.fields[step.columns.index(field)],)),)
        case SetOperation():
            return tuple(Expr((branch.fields[step.columns.index(field)],)) for branch in step.branches)
        case Unnest():
            return tuple(expr for fields, expr in step.generators if field in fields)
    return step.expressions


def scans(root: Step) -> Iterator[Scan]:
    """Yields each read of a table, in the order of `walk`."""
    return (step for step in walk(root) if isinstance(step, Scan))


def defining_steps(root: Step) -> dict[Field, Step]:
    """Gives the step that defines each field."""
    return {f: step for step in walk(root) for f in step.defined}
