"""Drops the conditions by which an incremental model skips what it holds already.

The result has more rows. It is given only where every row that the run wrote is still among them, made in the same way.
"""

from collections.abc import Iterable
from dataclasses import replace

from breadcrumbs.sql.analysis.prepare import prepare
from breadcrumbs.sql.steps import (
    Aggregate,
    Expr,
    Field,
    Filter,
    Join,
    Output,
    Projection,
    SetOperation,
    Sort,
    Step,
    Unnest,
    Window,
)
from breadcrumbs.sql.steps.walk import scans
from breadcrumbs.sql.text import Relation

HIDDEN = Field("hidden")  # stands for a deciding field that the steps above cannot see


def without_own_rows(output: Output, own: Relation) -> Output | None:
    """Gives the query without its conditions on the model's own table, or None if that could change a row's values."""
    rewrite = _Rewrite(own)
    if not rewrite.reads_itself(output.step):
        return output
    root, _ = rewrite.visit(prepare(output.step))
    return replace(output, step=root) if rewrite.safe and not rewrite.reads_itself(root) else None


class _Rewrite:
    """Takes out of a query's steps the conditions that read the model's own table."""

    def __init__(self, own: Relation) -> None:
        self.own = own
        self.safe = True
        self._aliases: dict[Field, Field] = {}

    def reads_itself(self, step: Step) -> bool:
        return any(scan.table.relation == self.own for scan in scans(step))

    def visit(self, step: Step) -> tuple[Step, set[Field] | None]:
        """Gives the step without those conditions, and the fields that decided them, or None if it had none."""
        below = [self.visit(inner) for inner in step.inputs]
        step = step.with_inputs([inner for inner, _ in below])
        found = [fields for _, fields in below if fields is not None]
        if isinstance(step, Projection):
            self._aliases |= {f: self._aliases.get(e.field, e.field) for f, e in step.computed.items() if e.field}
        if isinstance(step, Filter) and (dropped := [test for test in step.conditions if self._asks_itself(test)]):
            found += [set(test.fields) for test in dropped]
            kept = tuple(test for test in step.conditions if test not in dropped)
            step = Filter(step.input, kept)
        if not found:
            return step, None
        deciding = {self._aliases.get(f, f) for fields in found for f in fields}
        match step:
            case Filter() | Projection() | Unnest() | Join(kind="inner", asof=False) | Sort(limit=None, distinct_on=()):
                pass
            case Join(kind="left" | "semi" | "anti") if below[1][1] is None:
                pass
            case SetOperation(kind="union"):
                deciding = {HIDDEN}
            # Whole groups and partitions are kept or dropped together where only their keys decide.
            case Aggregate(sets=None) if step.keys and self._among(deciding, step.keys.values()):
                deciding = {key for key, f in step.keys.items() if self._aliases.get(f, f) in deciding}
            case Window():
                partitions = (call.over.partition if call.over else () for call in step.calls.values())
                self.safe &= all(self._among(deciding, (e.field for e in part if e.field)) for part in partitions)
            case _:
                self.safe = False
        return step.input if isinstance(step, Filter) and not step.conditions else step, deciding

    def _asks_itself(self, test: Expr) -> bool:
        return any(self.reads_itself(subquery.output.step) for subquery in test.subqueries)

    def _among(self, deciding: set[Field], keys: Iterable[Field]) -> bool:
        return deciding <= {self._aliases.get(f, f) for f in keys}
