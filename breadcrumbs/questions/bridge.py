"""Splits the change of a sum or a count among the datasets that made it."""

import decimal
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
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
    part: str | None = None  # of a ratio: `numerator` or `denominator`

    def label(self, changed_models: Sequence[str], dated_models: Sequence[str]) -> str:
        """Says in words what caused it, given the models whose code changed and those that read the cut."""
        if self.part:
            return f"the {self.part} ({', '.join([*self.datasets, *self.models]) or 'rounding'})"
        if self.datasets:
            return f"{' and '.join(self.datasets)}{', together' if self.datasets[1:] else ''}"
        if self.models:
            parts = {"the code of": changed_models, "the cut in": dated_models}
            return " and ".join(f"{what} {', '.join(models)}" for what, models in parts.items() if models)
        if self.drifted:
            return f"the drift of {', '.join(self.drifted)}"
        return "rounding" if self.rounding else "not explained"


@dataclass(frozen=True)
class RatioPart:
    """The numerator or the denominator of a ratio, with the bridge of its own change."""

    before: Decimal
    after: Decimal
    bridge: list[BridgeLine]


def is_amount(steps: Mapping[str, Output], model: str, column: str, calls: Sequence[str] = SUMS) -> bool:
    """Says whether a model's column is a sum or a count, perhaps passed on, rounded or added to another."""
    if (output := steps.get(model)) is None or column.lower() not in output.by_name:
        return False
    origins = defining_steps(output.step)

    def holds(field: Field) -> bool:
        step = origins[field]
        if isinstance(step, Scan):
            return is_amount(steps, step.table.name, step.columns[field], calls)
        if isinstance(step, Aggregate | Window) and field in step.calls:
            return step.calls[field].name in calls
        made = made_of(step, field)
        text = "".join(leaf for expr in made for leaf in expr.leaves() if isinstance(leaf, str))
        read = [f for expr in made for f in expr.leaves() if isinstance(f, Field)]
        read += [f for expr in made for f in expr.results]
        return bool(read and AROUND.fullmatch(text)) and all(map(holds, read))

    return holds(output.by_name[column.lower()])


def bridge(
    amounts: Mapping[str, Decimal],
    alone: Mapping[str, Decimal],
    together: Callable[[Decimal], Sequence[str]],
    models: Sequence[str],
    type_: str,
) -> list[BridgeLine]:
    """Gives lines that add up to the change. `amounts` has the cell `before`, `after`, and at the `start`.

    The start is the later code on the earlier data. `alone` has the cell with each dataset's changes applied to that.
    `together` names the datasets that acted together, by more than a noise.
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
        names = together(noise)
        return [*lines, BridgeLine(tuple(sorted(names)) if names[1:] else (), rest)]


def ratio_bridge(
    numerator: RatioPart, denominator: RatioPart, factor: Decimal, ends: tuple[Decimal, Decimal]
) -> list[BridgeLine] | None:
    """Moves the numerator over the earlier denominator, and then the denominator. `ends` are the stored ratios.

    Gives None unless those are the quotients of the parts, to the digits that they have.
    """
    if not (denominator.before and denominator.after):
        return None
    with decimal.localcontext(prec=16):
        pairs = ((numerator.before, denominator.before), (numerator.after, denominator.before))
        first, between, last = (factor * n / d for n, d in (*pairs, (numerator.after, denominator.after)))
    for stored, computed in zip(ends, (first, last), strict=True):
        if abs(stored - computed) > max(Decimal(1).scaleb(int(stored.as_tuple().exponent)), abs(stored) / 10**6):
            return None
    with decimal.localcontext(EXACT):
        moves = (("numerator", numerator, between - first), ("denominator", denominator, last - between))
        lines = [_through(name, part, amount) for name, part, amount in moves if amount]
        rest = ends[1] - ends[0] - (last - first)
        if lines and abs(rest) <= max(map(abs, ends)) * Decimal(str(NOISE)):
            return [*lines[:-1], replace(lines[-1], amount=lines[-1].amount + rest)]
        return [*lines, BridgeLine((), rest, rounding=True)] if rest else lines


def _through(name: str, part: RatioPart, amount: Decimal) -> BridgeLine:
    datasets = sorted({dataset for line in part.bridge for dataset in line.datasets})
    models = sorted({model for line in part.bridge for model in line.models})
    return BridgeLine(tuple(datasets), amount, tuple(models), rounding=not (datasets or models), part=name)
