"""Finds the numerator and the denominator of a column that is a ratio of amounts, or an average."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache

from breadcrumbs.questions.bridge import is_amount
from breadcrumbs.sql.steps import Aggregate, Call, Choice, Cte, Expr, Field, Output, Projection, Reference, Scan, Step
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.steps.tree import Constant, Part
from breadcrumbs.sql.steps.walk import defining_steps, made_of

# What may stand around a quotient: rounding, a cast, a guard against zero, a constant factor.
AROUND = re.compile(r"(nullif|round|(try_)?cast|try_divide|(as |::)\w+( precision)?|[\d\s(),.*/])*", re.IGNORECASE)
FACTOR = re.compile(r"(\d[\d.]*)\s*\*|\*\s*(\d[\d.]*)")
Steps = Mapping[str, Output]


@dataclass(frozen=True)
class Ratio:
    """Models' steps in which a column is its numerator, and those in which it is its denominator."""

    numerator: Steps
    denominator: Steps
    factor: Decimal  # such as the 100 of a percentage


@dataclass(frozen=True)
class Redefinition:
    """What a field is to be instead, for the numerator and for the denominator."""

    step: Step
    field: Field
    sides: tuple[Expr, Expr] | tuple[Call, Call]
    text: str = ""  # that stood around them
    divides: bool = False


def ratio_of(steps: Steps, model: str, column: str) -> Ratio | None:
    path = list(_path(steps, model, column))
    if not (path and path[-1].divides and all(AROUND.fullmatch(one.text) for one in path)):
        return None
    numerator, denominator = ({name: _redefined(one, path, side) for name, one in steps.items()} for side in (0, 1))
    if not (is_amount(numerator, model, column) and is_amount(denominator, model, column)):
        return None
    factors = (Decimal(found[1] or found[2]) for one in path for found in FACTOR.finditer(one.text))
    return Ratio(numerator, denominator, math.prod(factors, start=Decimal(1)))


def _path(steps: Steps, model: str, column: str) -> Iterator[Redefinition]:
    """Follows a column down to where it is divided, through whatever only passes it on or rounds it."""
    if (output := steps.get(model)) is None or column.lower() not in output.by_name:
        return
    origins, field = defining_steps(output.step), output.by_name[column.lower()]
    while True:
        step = origins[field]
        if isinstance(step, Scan):
            yield from _path(steps, step.table.name, step.columns[field])
            return
        if isinstance(step, Aggregate) and (one := step.calls.get(field)):
            if one.name in ("avg", "mean") and not one.distinct:
                sides = [call(name, *one.arguments, filter=one.filter) for name in ("sum", "count")]
                yield Redefinition(step, field, (sides[0], sides[1]), divides=True)
            return
        if not isinstance(step, Projection | Reference):
            return
        before, text, after = _operands(made_of(step, field)[0])
        if len(before) == len(after) == 1 and text.count("/") == 1:
            yield Redefinition(step, field, (Expr((before[0],)), Expr((after[0],))), text, divides=True)
            return
        if "/" in text or len(before) != 1 or not isinstance(inner := before[0], Field):
            return
        if isinstance(step, Projection):
            yield Redefinition(step, field, (Expr((inner,)),) * 2, text)
        field = inner


def _operands(expr: Expr) -> tuple[list[Part], str, list[Part]]:
    """Gives what an expression reads before its `/`, its text, and what it reads after."""
    if isinstance(expr, Choice):
        results = [result for _, result in expr.branches if result.fields]
        return _operands(results[0]) if len(results) == 1 else ([], "", [])
    before, text, after = list[Part](), "", list[Part]()
    for part in expr.parts:
        if isinstance(part, str | Constant):
            text += part if isinstance(part, str) else part.text
        elif isinstance(part, Expr) and not (part.fields or part.subqueries):
            text += part.label()
        else:
            (after if "/" in text else before).append(part)
    if "/" not in text and len(before) == 1 and isinstance(before[0], Expr):
        before, inner, after = _operands(before[0])
        text += f" ({inner})"
    return before, text, after


def _redefined(output: Output, path: list[Redefinition], side: int) -> Output:
    @cache
    def of_cte(cte: Cte) -> Cte:
        body = visit(cte.output.step)
        return cte if body is cte.output.step else replace(cte, output=replace(cte.output, step=body))

    def visit(step: Step) -> Step:
        if isinstance(step, Reference):
            return step if of_cte(step.cte) is step.cte else replace(step, cte=of_cte(step.cte))
        inputs = [visit(below) for below in step.inputs]
        new = step if inputs == list(step.inputs) else step.with_inputs(inputs)
        for one in (one for one in path if one.step is step):
            if isinstance(value := one.sides[side], Call):
                assert isinstance(new, Aggregate)
                new = replace(new, calls={**new.calls, one.field: value})
            else:
                assert isinstance(new, Projection)
                new = replace(new, computed={**new.computed, one.field: value})
        return new

    return replace(output, step=visit(output.step))
