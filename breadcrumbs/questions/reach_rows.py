"""Narrows a query to the rows that rest on chosen input rows: those whose explanation would cite one.

It is the forward form of what `rows/plan_reads.py` counts as context, and a test holds the two together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import assert_never

from breadcrumbs.engines import Warehouse
from breadcrumbs.rows import RowSet
from breadcrumbs.sql.analysis.prepare import Subtotals, prepare, subtotal_flags
from breadcrumbs.sql.steps import (
    Aggregate,
    Cte,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Over,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    Subquery,
    TableFunction,
    Unnest,
    Values,
    Window,
    parsed,
    sql,
)
from breadcrumbs.sql.steps.tree import bare, joined
from breadcrumbs.sql.steps.walk import scans

# The kind of join that gives the rows of one side's reached rows, where that is not `inner`.
FROM_LEFT = {"left": "left", "full": "left", "semi": "semi", "anti": "anti"}
FROM_RIGHT = {"right": "right", "full": "right", "semi": "semi"}


class Reach:
    """Rewrites a query to give only the rows that rest on chosen input rows."""

    def __init__(self, warehouse: Warehouse, chosen: Mapping[str, str]) -> None:
        """Starts from `chosen`: by a table's name, a native relation with some of its rows, and never none."""
        self.warehouse, self.chosen = warehouse, chosen
        self.touches = cache(self._touches)
        self.rows = cache(self._rows)
        self._of_cte = cache(self._cte)

    def _touches(self, step: Step) -> bool:
        return any(scan.table.name in self.chosen for scan in scans(step))

    def _rows(self, step: Step) -> Step | None:
        """Gives a step with the same fields and only the reached rows, or None if it is known to have none."""
        if not self.touches(step):
            return None
        reached = self._by_inputs(step)
        if isinstance(step, Aggregate | Window):
            return reached  # their subqueries are asked of their input rows
        return self._with_subqueries(step, reached, step.expressions, deciding=isinstance(step, Filter | Join))

    def _by_inputs(self, any_step: Step) -> Step | None:
        match step := parsed(any_step):
            case Scan():
                return replace(step, table=replace(step.table, rows=self.chosen[step.table.name]))
            case Reference():
                cte = self._of_cte(step.cte)
                return replace(step, cte=cte) if cte else None
            case Values() | TableFunction():
                return None
            case Sort() if step.drops_rows:
                return step  # every row that was ranked counts
            case Filter() | Projection() | Unnest() | Sort():
                below = self.rows(step.input)
                return step.with_inputs([below]) if below else None
            case Join():
                return self._join(step)
            case Aggregate():
                return self._groups(step)
            case Window():
                return self._partitions(step)
            case SetOperation():
                return self._set_operation(step)
            case _:
                assert_never(step)

    def _cte(self, cte: Cte) -> Cte | None:
        reached = self.rows(prepare(cte.output.step))
        return Cte(cte.name, replace(cte.output, step=reached)) if reached else None

    def _with_subqueries(
        self, step: Step, reached: Step | None, exprs: Sequence[Expr], *, deciding: bool
    ) -> Step | None:
        tests = []
        for expr, asked in [(one, inner) for one in exprs for inner in one.subqueries]:
            if not self.touches(asked.output.step):
                continue
            finds_rows = deciding and expr.parts == (asked,) and asked.kind != "all"
            is_askable = set(expr.fields) <= {*step.fields, *step.outer}
            if not (is_askable and (finds_rows or asked.kind in ("scalar", "array"))):
                return step  # it may hold because nothing matched, so all that was searched counts
            if inner := self.rows(prepare(asked.output.step)):
                found = replace(
                    asked, output=replace(asked.output, step=inner), kind=asked.kind if finds_rows else "exists"
                )
                tests.append(sql("coalesce({}, false)", found))
        if not tests or reached is step:
            return reached
        test = (joined(" or ", tests),)
        return _either(step, reached, Filter(step, test), Filter(reached, test)) if reached else Filter(step, test)

    def _join(self, step: Join) -> Step | None:
        if step.kind == "anti" and self.touches(step.right):
            return step
        left, right = self.rows(step.left), self.rows(step.right)
        by_left = replace(step, left=left, kind=FROM_LEFT.get(step.kind, "inner")) if left else None
        if right is None:
            return by_left
        if step.asof:  # the nearest row is chosen from all
            by = bare(_comparable(step.right))
            by_right, both = self._narrow(step, by, right), self._narrow(by_left, by, right) if by_left else None
        else:
            by_right = replace(step, right=right, kind=FROM_RIGHT.get(step.kind, "inner"))
            both = Join(left, right, "semi" if step.only_filters else "inner", step.conditions) if left else None
        return _either(step, by_left, by_right, both) if by_left and by_right and both else by_left or by_right

    def _input_rows(self, step: Aggregate | Window) -> Step | None:
        return self._with_subqueries(step.input, self.rows(step.input), step.expressions, deciding=False)

    def _groups(self, step: Aggregate) -> Step | None:
        if (below := self._input_rows(step)) is None:
            return None
        if step.keys and not isinstance(step, Subtotals):
            members = self._narrow(step.input, bare(step.keys.values()), below)
            return step.with_inputs([members]) if members else None
        flags = subtotal_flags(step)
        seen = {key: Field("seen") for key in step.keys}
        tests = (sql("({} = 1 or {} is not distinct from {})", flags[key], key, seen[key]) for key in step.keys)
        return Filter(step, (_exists(below, {seen[key]: Expr((f,)) for key, f in step.keys.items()}, tuple(tests)),))

    def _partitions(self, step: Window) -> Step | None:
        if (below := self._input_rows(step)) is None:
            return None
        first, *more = dict.fromkeys((found.over or Over()).partition for found in step.calls.values())
        if not more:
            members = self._narrow(step.input, first, below)
            return step.with_inputs([members]) if members else None
        return Filter(step, (joined(" or ", (_among(by, below) for by in (first, *more))),))

    def _set_operation(self, step: SetOperation) -> Step | None:
        if not any(map(self.rows, step.inputs)):
            return None
        # A branch without such rows still has its say in the columns' types.
        branches = tuple(replace(b, step=self.rows(b.step) or Filter(b.step, (sql("false"),))) for b in step.branches)
        reached = SetOperation("union", branches, step.columns)
        return reached if step.kind == "union" else self._narrow(step, bare(step.columns), reached)

    def _narrow(self, step: Step, by: Sequence[Expr], rows: Step) -> Step | None:
        """Keeps the step's rows that agree in `by` with any of the others. Stored values narrow the scans."""
        if Filter(rows, tuple(by)).outer:
            return Filter(step, (_among(by, rows),))
        values = RowSet.of(self.warehouse, [(rows, by)])
        return None if values.is_empty else values.narrow(step, by)


def _exists(rows: Step, shown: Mapping[Field, Expr], tests: tuple[Expr, ...]) -> Expr:
    """Writes a correlated `exists` over `rows`. A grouping hides their fields, which the enclosing row has too."""
    held = {Field("held"): expr for expr in shown.values() or [sql("1")]}
    apart = Aggregate(Projection(rows, held), dict(zip(shown or [Field("one")], held, strict=True)), {})
    return Expr((Subquery(Output(Filter(apart, tests), ()), "exists"),))


def _among(by: Sequence[Expr], rows: Step) -> Expr:
    seen = {Field("seen"): expr for expr in by}
    return _exists(rows, seen, tuple(sql("({}) is not distinct from {}", expr, f) for f, expr in seen.items()))


def _comparable(step: Step) -> tuple[Field, ...]:
    return tuple(f for f in step.fields if not f.is_capsule)


def _either(step: Step, one: Step, other: Step, both: Step) -> Step:
    """Gives the rows that are reached in either of two ways, each as often as the step has it."""
    fields = _comparable(step)
    together = SetOperation("union", (Output(one, fields), Output(other, fields)), fields)
    return SetOperation("except", (Output(together, fields), Output(both, fields)), fields)
