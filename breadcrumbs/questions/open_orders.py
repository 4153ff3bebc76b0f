"""Finds the steps that choose among rows which their order leaves tied. A build may have chosen otherwise."""

from collections.abc import Iterable, Iterator, Sequence

from breadcrumbs.rows import Fetcher
from breadcrumbs.sql.analysis.calls import ANY_ORDER, ANY_ROW, sees_ties, tie_keys
from breadcrumbs.sql.steps import (
    Aggregate,
    Call,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    Window,
    sql,
    walk,
)
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.render import ReplaceScan
from breadcrumbs.sql.steps.tree import bare, fields_of
from breadcrumbs.sql.steps.walk import defining_steps, made_of

BY_SECOND = ("arg_max", "arg_min", "argmax", "argmin", "max_by", "min_by", "arg_max_null", "arg_min_null")

Choice = tuple[Step, Sequence[Expr], Sequence[Expr]]  # rows, what orders them, and what is taken from them


def leaves_ties(fetcher: Fetcher, output: Output, reading: ReplaceScan) -> bool:
    """Says whether any choice behind the output's fields has rows that are tied and differ in what is taken."""
    needed = _needed(output)
    for step in walk(output.step):
        for rows, keys, taken in _choices(step, needed):
            if rows.outer or any(f in step.outer for f in fields_of([*keys, *taken])):
                return True  # it is made once for each enclosing row, and cannot be tried alone
            ordered, held, size = {Field("key"): e for e in keys}, {Field("held"): e for e in taken}, Field("n")
            groups = {Field("key"): f for f in ordered}
            different = Aggregate(Projection(rows, ordered | held), groups | {Field("held"): f for f in held}, {})
            counted = Aggregate(different, {Field("key"): f for f in groups}, {size: call("count", "*")})
            if held and fetcher.fetch(Filter(counted, (sql("{} > 1", size),)), [size], limit=1, replace_scan=reading):
                return True
    return False


def _choices(step: Step, needed: set[Field]) -> Iterator[Choice]:
    def used(rows: Step) -> list[Expr]:
        return bare(f for f in rows.fields if f in needed)

    if isinstance(step, Sort) and step.drops_rows:
        if step.distinct_on:
            yield step.input, tie_keys(step, None), used(step.input)
        if step.limit:
            yield step.input, [key.expr for key in step.keys], used(step.input)
    elif isinstance(step, Join) and step.asof:
        yield step.right, bare(f for f in fields_of(step.conditions) if f in step.right.fields), used(step.right)
    elif isinstance(step, Aggregate | Window):
        for field, found in step.calls.items():
            if field not in needed:
                continue
            if isinstance(step, Window) and sees_ties(found):
                yield step.input, tie_keys(step, field), used(step.input)
            elif (order := _order_of(found)) is not None:
                # A subtotal chooses among the rows of several groups.
                groups = step.keys.values() if isinstance(step, Aggregate) and not step.sets else ()
                partition = found.over.partition if found.over else ()
                yield step.input, [*bare(groups), *partition, *order], found.arguments[:1]


def _order_of(found: Call) -> list[Expr] | None:
    """Gives what orders an aggregate's rows, or None if their order does not matter."""
    if found.name in BY_SECOND:
        return list(found.arguments[1:2])
    return [key.expr for key in found.order] if found.name in (*ANY_ROW, *ANY_ORDER, "mode") else None


def _needed(output: Output) -> set[Field]:
    """Finds the fields that give the output's, or choose its rows."""
    origins = defining_steps(output.step)
    waiting = [*output.fields, *(f for step in walk(output.step) for f in _choosing(step))]
    needed: set[Field] = set()
    while waiting:
        if (field := waiting.pop()) not in needed:
            needed.add(field)
            waiting += _read(made_of(origins[field], field))
    return needed


def _choosing(step: Step) -> Iterable[Field]:
    match step:
        case Aggregate():
            return step.keys
        case SetOperation():
            return step.columns if step.kind != "union" else ()
        case Projection() | Window() | Scan() | Reference():
            return ()
    return _read(step.expressions)


def _read(expressions: Sequence[Expr]) -> list[Field]:
    asked = (subquery for expr in expressions for subquery in expr.subqueries if subquery.kind != "exists")
    return [*fields_of(expressions), *(f for subquery in asked for f in subquery.output.fields)]
