"""Splits the change of a sum or a count among the datasets that made it."""

import decimal
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from breadcrumbs.sql.sameness import FLOAT
from breadcrumbs.sql.steps import Aggregate, Field, Output, Scan, Window
from breadcrumbs.sql.steps.walk import defining_steps, made_of

EXACT = decimal.Context(prec=800)  # holds any double, and any decimal that an engine has
NOISE = 1e-12  # the share by which floating-point sums may differ with the order of adding
SUMS = ("sum", "count", "count_if", "countif")
# What may stand around sums and leave an amount: adding, rounding, a cast, a default.
AROUND = re.compile(r"(coalesce|ifnull|round|(try_)?cast|(as |::)\w+|[\d\s(),.+-])*", re.IGNORECASE)


@dataclass(frozen=True)
class BridgeLine:
    """One part of a total's change, and what caused it."""

    datasets: tuple[str, ...]  # one: what its changes do alone. Several: what is left, which they did together
    amount: Decimal
    models: tuple[str, ...] = ()  # with no dataset: those whose SQL did it, on the old data
    rounding: bool = False  # only the last digits of a floating-point sum differ. With none at all: unexplained
    drifted: tuple[str, ...] = ()  # incremental models: what they did beyond what their full refresh would have


def is_amount(steps: Mapping[str, Output], model: str, column: str) -> bool:
    """Says whether a model's column is a sum or a count, perhaps passed on, rounded or added to another."""
    if (output := steps.get(model)) is None or column.lower() not in output.by_name:
        return False
    origins = defining_steps(output.step)

    def holds(field: Field) -> bool:
        step = origins[field]
        if isinstance(step, Scan):
            return is_amount(steps, step.table.name, step.columns[field])
        if isinstance(step, Aggregate | Window) and field in step.calls:
            return step.calls[field].name in SUMS
        made = made_of(step, field)
        text = "".join(leaf for expr in made for leaf in expr.leaves() if isinstance(leaf, str))
        read = [f for expr in made for f in expr.leaves() if isinstance(f, Field)]
        read += [f for expr in made for f in expr.results]
        return bool(read and AROUND.fullmatch(text)) and all(map(holds, read))

    return holds(output.by_name[column.lower()])


def bridge(
    amounts: Mapping[str, Decimal],
    alone: Mapping[str, Decimal],
    together: Sequence[str],
    models: Sequence[str],
    type_: str,
) -> list[BridgeLine]:
    """Gives lines that add up to the change. `amounts` has the cell `before`, `after`, and at the `start`.

    The start is the later code on the earlier data. `alone` has the cell with each dataset's changes applied to that.
    """
    before, start, after = (amounts[name] for name in ("before", "start", "after"))
    noise = max(abs(before), abs(after), Decimal(1)) * Decimal(str(NOISE)) if FLOAT.fullmatch(type_) else Decimal(0)
    with decimal.localcontext(EXACT):
        lines = [BridgeLine((), start - before, tuple(models))]
        lines += [BridgeLine((name,), amount - start) for name, amount in sorted(alone.items())]
        lines = [line for line in lines if abs(line.amount) > noise]
        rest = after - before - sum(line.amount for line in lines)
        if lines and abs(rest) <= noise:
            return [*lines[:-1], BridgeLine(lines[-1].datasets, lines[-1].amount + rest, lines[-1].models)]
        if abs(rest) <= noise:
            return [BridgeLine((), rest, rounding=True)] if rest else []
        return [*lines, BridgeLine(tuple(sorted(together)) if together[1:] else (), rest)]
