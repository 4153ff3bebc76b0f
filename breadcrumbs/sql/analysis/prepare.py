"""Rewrites a query's steps so that their rows can be looked for one step at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from breadcrumbs.sql.steps import Aggregate, Cte, Expr, Field, Filter, Join, Projection, Reference, Sort, Step, sql
from breadcrumbs.sql.steps.expression import call


@dataclass(frozen=True, eq=False, repr=False)
class Marked(Projection):
    """The side of an outer join that may find no row. Its one field is NULL only then."""


@dataclass(frozen=True, eq=False, repr=False)
class Subtotals(Aggregate):
    """A grouping with several sets, whose rows say which keys they leave out."""

    flags: Mapping[Field, Field] = field(kw_only=True)  # for each key, 1 where it is left out


def prepare(root: Step) -> Step:
    """Gives the same rows, with the first use of each CTE written in place, and markers to tell rows apart by."""
    inlined: set[Cte] = set()

    def visit(step: Step) -> Step:
        if isinstance(step, Reference) and step.cte not in inlined:
            inlined.add(step.cte)
            body = step.cte.output
            return Projection(visit(body.step), {f: Expr((g,)) for f, g in zip(step.columns, body.fields, strict=True)})
        step = step.with_inputs([visit(below) for below in step.inputs])
        if isinstance(step, Join):
            left = _marked(step.left) if step.kind in ("right", "full") else step.left
            return step.with_inputs([left, _marked(step.right) if step.kind in ("left", "full") else step.right])
        if isinstance(step, Aggregate) and step.sets:
            flags = {key: Field("left_out") for key in step.keys}
            calls = {**step.calls, **{flag: call("grouping", step.keys[key]) for key, flag in flags.items()}}
            return Subtotals(step.input, step.keys, calls, step.sets, flags=flags, entries=step.entries)
        return step

    return visit(root)


def _marked(side: Step) -> Step:
    return Marked(side, {Field("matched"): sql("1")})


def relaxed(step: Step, *, keep_filters: bool = False) -> Step:
    """Drops the last limit and subquery filters, which a stored row has passed, and which are dear to run again."""
    if isinstance(step, Sort):
        return step.input if keep_filters else relaxed(step.input)
    if isinstance(step, Filter) and not keep_filters:
        return replace(step, conditions=tuple(test for test in step.conditions if not test.subqueries))
    return replace(step, input=relaxed(step.input, keep_filters=keep_filters)) if isinstance(step, Projection) else step


def ends_in_a_limit(step: Step) -> bool:
    """Says whether the query's last step keeps only the first rows. A row's own explanation starts below that."""
    return ends_in_a_limit(step.input) if isinstance(step, Projection) else isinstance(step, Sort) and step.drops_rows


def subtotal_flags(step: Aggregate) -> Mapping[Field, Field]:
    """Gives, for each key of a prepared grouping with several sets, the field that is 1 where it is left out."""
    return step.flags if isinstance(step, Subtotals) else {}
