"""Finds the other rows that meet a predicate, and were lost before the one that got furthest.

It goes down only where every condition can be asked of an input, so each row that it names is one that was wanted.
"""

from collections.abc import Mapping, Sequence
from typing import assert_never

from breadcrumbs.questions.conditions import Conditions, carried_over, computed_as, pushed, within
from breadcrumbs.questions.find_loss import MOST_QUERIES, LossFinder
from breadcrumbs.questions.lost_in_source import loss_in
from breadcrumbs.questions.reasons import Inquiry, Reason
from breadcrumbs.sql.analysis.drop_watermark import without_own_rows
from breadcrumbs.sql.analysis.prepare import prepare
from breadcrumbs.sql.steps import (
    Aggregate,
    Field,
    Filter,
    Join,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Step,
    TableFunction,
    Unnest,
    Values,
    Window,
    parsed,
)
from breadcrumbs.sql.steps.tree import Part


class EarlierLosses:
    """Finds the wanted rows that each of one model's steps lost, also where others got further."""

    def __init__(self, inquiry: Inquiry, model: str) -> None:
        self.inquiry, self.model, self.finder = inquiry, model, LossFinder(inquiry, model)

    def of(self, any_step: Step, tests: Conditions) -> list[Reason]:
        if self.inquiry.fetcher.queries > MOST_QUERIES:
            self.inquiry.gap(self.model, "there are too many paths to look for other rows that were lost")
            return []
        if any_step.outer or not any(test.fields for test in tests):
            return []
        match step := parsed(any_step):
            case Scan():
                return self._table(step, tests)
            case Reference():
                return self._below(prepare(step.cte.output.step), _paired(step.columns, step.cte.output.fields), tests)
            case Values() | TableFunction():
                return []
            case Filter():
                tied = self.finder.simplified(step)
                return [*self.finder.filtered_out(tied, tests), *self.of(tied.input, tests)]
            case Projection():
                return self._below(step.input, step.computed, tests)
            case Sort() | Unnest():
                return [*self.finder.cut_off(step, tests), *self._below(step.input, {}, tests)]
            case Window():
                return self._below(step.input, {}, tests)
            case Aggregate():
                is_subtotal = step.sets and any(self.finder.holds_for_nulls(test, list(step.keys)) for test in tests)
                return [] if is_subtotal else self._below(step.input, step.keys, tests)
            case Join():
                return self._join(step, tests)
            case SetOperation():
                branches = step.branches[:1] if step.kind == "except" else step.branches
                return [one for b in branches for one in self._below(b.step, _paired(step.columns, b.fields), tests)]
            case _:
                assert_never(step)

    def _below(self, below: Step, meanings: Mapping[Field, Part], tests: Conditions) -> list[Reason]:
        forms = list(pushed(tests, meanings, below).values())
        return self.of(below, forms) if len(forms) == len(tests) else []

    def _join(self, step: Join, tests: Conditions) -> list[Reason]:
        constant = [test for test in tests if not test.fields]
        for side, other, kept in ((step.left, step.right, "left"), (step.right, step.left, "right")):
            own = within(tests, side)
            if side.outer or len(own) + len(constant) < len(tests):
                continue
            if self._wants_no_partner(step, side, own):
                return []
            reasons = [] if step.kind in (kept, "full") else self.finder.without_a_partner(step, side, other, tests)
            reasons += self.of(side, tests)
            if step.kind == "inner" and len(theirs := carried_over(own, step, other)) == len(own):
                reasons += self.of(other, [*theirs, *constant])
            return reasons
        self._note_doubts(step, tests)
        return []

    def _wants_no_partner(self, step: Join, side: Step, own: Conditions) -> bool:
        """Whether the conditions on one side ask for the NULLs of a row that found nothing there."""
        is_optional = step.kind in ("full", "right" if side is step.left else "left")
        return is_optional and all(self.finder.holds_for_nulls(test, side.fields) for test in own)

    def _note_doubts(self, step: Join, tests: Conditions) -> None:
        """Notes the rows that one side of a join lost. They meet only its conditions, so may not be wanted."""
        for side, other in ((step.left, step.right), (step.right, step.left)):
            theirs = carried_over(within(tests, other), step, side) if step.kind == "inner" else []
            own = [*within(tests, side), *theirs]
            if own and not side.outer and not self._wants_no_partner(step, side, own):
                self.inquiry.doubts += [(self.model, one) for one in self.of(side, own)]

    def _table(self, scan: Scan, tests: Conditions) -> list[Reason]:
        inquiry, record = self.inquiry, self.inquiry.builds.get(scan.table.relation)
        if record is None:
            return []
        if record.kind in ("source", "seed"):
            store = inquiry.state.store(record)
            return loss_in(inquiry, record, store, scan, tests).of_absent_keys() if store and record.cut else []
        query = inquiry.state.query(record.afresh) if record.sql else None
        output = query and query.output and without_own_rows(query.output, record.relation)
        if not (query and output):
            inquiry.gap(record.name, "it cannot be followed, so other rows that were lost in it are not listed")
            return []
        return EarlierLosses(inquiry, record.name)._below(prepare(output.step), computed_as(scan, output), tests)


def _paired(columns: Sequence[Field], fields: Sequence[Field]) -> dict[Field, Part]:
    return dict(zip(columns, fields, strict=True))
