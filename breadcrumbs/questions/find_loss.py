"""Walks a wanted row back through the steps, to the first place where it was lost.

Each method is given a step, and conditions that none of its rows meets. It asks the step's inputs the same, as far as
the conditions can be put to them. Where an input has such rows, the step lost them; otherwise the walk goes on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import assert_never

from breadcrumbs.errors import EngineError
from breadcrumbs.questions.blame import Blame, failing
from breadcrumbs.questions.conditions import (
    Conditions,
    carried_over,
    computed_as,
    labelled,
    pushed,
    shape,
    substituted,
    with_comma_joins,
    within,
)
from breadcrumbs.questions.lost_in_source import loss_in, unrecorded_loss
from breadcrumbs.questions.reasons import Inquiry, Reason, worded
from breadcrumbs.rows import WHOLE, Found, step_name
from breadcrumbs.rows.recorded import beyond_sql
from breadcrumbs.sql.analysis.drop_watermark import without_own_rows
from breadcrumbs.sql.analysis.prepare import Marked, prepare
from breadcrumbs.sql.steps import (
    Aggregate,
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
    Subquery,
    TableFunction,
    Unnest,
    Values,
    Window,
    parsed,
    sql,
)
from breadcrumbs.sql.steps.tree import Part, fields_of
from breadcrumbs.sql.steps.walk import scans
from breadcrumbs.state.ledger.builds import Record

MOST_QUERIES = 2000  # paths multiply through unions and joins
NO_TRACE = ("never_delivered", "unknown")
REFRESH = "A full refresh would, or `breadcrumbs drift --repair`."
NULL = sql("null")
KEPT_SIDES = {(True, True): "full", (True, False): "left", (False, True): "right", (False, False): "inner"}


class LossFinder:
    """Finds the step of one model at which a wanted row was lost."""

    def __init__(self, inquiry: Inquiry, model: str) -> None:
        self.inquiry, self.model, self.blame = inquiry, model, Blame(inquiry, model)

    def why(self, step: Step, tests: Conditions) -> list[Reason]:
        if self.inquiry.fetcher.queries > MOST_QUERIES:
            return self._gap(step, "there are too many paths to follow")
        try:
            constant = [test for test in tests if not test.fields]
            if never := next((test for test in constant if not self.inquiry.has_rows(Values(), [test])), None):
                said = f"This branch of {self.model} gives only other values: {labelled([never])} is never true."
                return [Reason("filtered", self.model, step_name(step), said, predicate=labelled([never]))]
            return self._why(step, [test for test in tests if test.fields])
        except EngineError as error:
            return self._gap(step, self.inquiry.mask.error(error))

    def _why(self, any_step: Step, tests: Conditions) -> list[Reason]:
        match step := parsed(any_step):
            case Scan():
                return self._table(step, tests)
            case Reference():
                return self._branch(step, step.columns, step.cte.output, tests)
            case Values() | TableFunction():
                said = f"The rows that {self.model} makes itself do not include it."
                return [Reason("never_delivered", self.model, step_name(step), said)]
            case Filter():
                return self._filter(self.simplified(step), tests)
            case Projection():
                return self._through(step, step.input, step.computed, tests)
            case Window() | Unnest() | Sort():
                return self._through(step, step.input, {}, tests)
            case Aggregate():
                # A subtotal's NULL is not the NULL of any input row.
                subtotals = [test for test in tests if step.sets and self.holds_for_nulls(test, list(step.keys))]
                return self._through(step, step.input, step.keys, tests, kept_back=subtotals)
            case Join():
                return self._join(step, tests)
            case SetOperation():
                return self._set_operation(step, tests)
            case _:
                assert_never(step)

    def _gap(self, step: Step, reason: str) -> list[Reason]:
        self.inquiry.gap(self.model, reason, step=step_name(step))
        return []

    def holds_for_nulls(self, test: Expr, fields: Sequence[Field]) -> bool:
        form = substituted(test, dict.fromkeys(fields, NULL))
        return form is None or bool(form.fields) or self.inquiry.has_rows(Values(), [form])

    def simplified(self, step: Filter) -> Filter:
        """Makes an outer join inner where the filter lets no row without a partner through."""

        def rejects(side: Step) -> bool:
            return any(not self.holds_for_nulls(test, side.fields) for test in within(step.conditions, side))

        def narrowed(at: Step) -> Step:
            if not isinstance(at, Join) or at.lateral:
                return at
            keeps_left = at.kind in ("left", "full") and not rejects(at.right)
            keeps_right = at.kind in ("right", "full") and not rejects(at.left)
            kind = at.kind if at.only_filters else KEPT_SIDES[keeps_left, keeps_right]
            return replace(at.with_inputs([narrowed(at.left), narrowed(at.right)]), kind=kind)

        return with_comma_joins(replace(step, input=narrowed(step.input)))

    def _through(
        self, step: Step, below: Step, meanings: Mapping[Field, Part], tests: Conditions, kept_back: Conditions = ()
    ) -> list[Reason]:
        forms = pushed([test for test in tests if test not in kept_back], meanings, below)
        passes_all = isinstance(step, Projection | Window) and len(forms) == len(tests)
        if passes_all or not self.inquiry.has_rows(below, list(forms.values())):
            return self.why(below, list(forms.values()))
        if isinstance(step, Sort | Unnest) and not self.inquiry.has_rows(step, list(forms)):
            return self._left_out(step, Filter(below, tuple(forms.values())), list(forms.values()))
        return self._near_miss(step, list(forms), tests)

    def _near_miss(self, step: Step, met: Conditions, tests: Conditions) -> list[Reason]:
        others = [test for test in tests if test not in met]
        if not any(test.fields for test in met):
            wanted = labelled(others)
            return self._gap(step, f"no row here has {wanted}, which does not say what input rows it would take")
        return self.blame.near_miss(step, met, others) or self._gap(
            step, "it gives other rows each time that it is run"
        )

    def cut_off(self, step: Sort | Unnest, tests: Conditions) -> list[Reason]:
        """Names the wanted rows that a limit or an unnest takes out, if it lets none of them through."""
        if len(pushed(tests, {}, step.input)) < len(tests) or self.inquiry.has_rows(step, tests):
            return []
        return self._left_out(step, Filter(step.input, tuple(tests)), tests)

    def _left_out(self, step: Sort | Unnest, lost: Step, tests: Conditions) -> list[Reason]:
        how = "has no element to unnest" if isinstance(step, Unnest) else "is not among the first rows that are kept"
        like = Reason("filtered", self.model, step_name(step), "")
        named = self.blame.named(lost, fields_of(step.expressions), tests, like)
        return [
            replace(one, detail=f"The row {how}{f': {worded(one.values)}' * bool(one.values)}.") for one, _ in named
        ]

    def _branch(self, step: Step, columns: Sequence[Field], output: Output, tests: Conditions) -> list[Reason]:
        return self._through(step, prepare(output.step), dict(zip(columns, output.fields, strict=True)), tests)

    def _filter(self, step: Filter, tests: Conditions) -> list[Reason]:
        if not self.inquiry.has_rows(step.input, tests):
            return self.why(step.input, tests)
        return self.filtered_out(step, tests)

    def filtered_out(self, step: Filter, tests: Conditions) -> list[Reason]:
        """Names the wanted rows that a filter takes out."""
        reasons = []
        for test, lost in failing(Filter(step.input, tuple(tests)), step.conditions):
            if shape(test) == "Q" and (asked := test.subqueries[0]).kind in ("exists", "in"):
                reasons += self._not_found(step, lost, asked, tests)
            else:
                reasons += self.blame.filtered(lost, test, step_name(step), tests)
                reasons += self.blame.null_in_list(lost, test, step_name(step))
        return reasons

    def _not_found(self, step: Step, lost: Step, asked: Subquery, tests: Conditions) -> list[Reason]:
        """Answers for `exists` and `in` as for a join, where their own conditions can be taken out."""
        body = asked.output.step
        pairs = zip(asked.operands, asked.output.fields, strict=False)
        on = [sql("{} = {}", theirs, operand) for operand, theirs in pairs]
        while body.outer and isinstance(body, Projection) and not on:
            body = body.input
        if body.outer and isinstance(body, Filter):
            on += [test for test in body.conditions if not set(test.fields).isdisjoint(body.outer)]
            body = replace(body, conditions=tuple(test for test in body.conditions if test not in on))
        return self._unmatched(step, lost, body, on, tests)

    def _join(self, step: Join, tests: Conditions) -> list[Reason]:
        sides = {
            step.left: within(tests, step.left),
            step.right: [] if step.only_filters else within(tests, step.right),
        }
        optional = {"left": [step.right], "right": [step.left], "full": [step.left, step.right]}.get(step.kind, [])
        for side in optional:  # a row without a partner has NULLs there, which may be what is wanted
            sides[side] = [test for test in sides[side] if not self.holds_for_nulls(test, side.fields)]
        if step.kind == "full" and not any(sides.values()):
            return self._either_side(step, tests)
        askable = [side for side in sides if not side.outer]
        first = step.right if step.right in askable and sides[step.right] and not sides[step.left] else step.left
        first = step.right if step.kind == "right" and not any(sides.values()) else first
        other = step.right if first is step.left else step.left
        if not self.inquiry.has_rows(first, sides[first]):
            return self.why(first, sides[first])
        if sides[other] and other in askable:
            theirs = [*sides[other], *carried_over(sides[first], step, other)]
            if not self.inquiry.has_rows(other, theirs):
                return self.why(other, theirs)
        if tests and not sides[first] and self.inquiry.has_rows(step):
            return self._near_miss(step, [], tests)
        rows = Filter(first, tuple(sides[first]))
        if step.kind == "anti":
            return self._has_partner(step, rows, sides[first])
        reasons, must_match = [], bool(sides[other]) or other not in optional
        matched = [sql("{} is not null", other.defined[0])] if isinstance(other, Marked) else []
        if must_match:
            reasons += self._unmatched(step, self._alone(step, rows, other), other, step.conditions, sides[first])
        if self.inquiry.has_rows(step, [*sides[first], *(matched if sides[other] else ())]):
            reasons += self._near_miss(step, sides[first], tests)
        return reasons

    def without_a_partner(self, step: Join, side: Step, other: Step, tests: Conditions) -> list[Reason]:
        """Names the wanted rows of one side that a join takes out."""
        rows = Filter(side, tuple(tests))
        if step.kind == "anti":
            return self._has_partner(step, Join(rows, other, "semi", step.conditions), tests)
        return self._unmatched(step, self._alone(step, rows, other), other, step.conditions, tests)

    def _alone(self, step: Join, rows: Step, other: Step) -> Step:
        marker = Field("matched")
        paired = Join(rows, Projection(other, {marker: sql("1")}), "left", step.conditions)
        return (
            Filter(paired, (sql("{} is null", marker),)) if other.outer else Join(rows, other, "anti", step.conditions)
        )

    def _either_side(self, step: Join, tests: Conditions) -> list[Reason]:
        """Answers for a full join, whose row could have come from either side alone."""
        pairs = ((step.left, step.right), (step.right, step.left))
        forms = {one: list(pushed(tests, dict.fromkeys(two.fields, NULL), one).values()) for one, two in pairs}
        if any(self.inquiry.has_rows(side, own) for side, own in forms.items()):
            return self._near_miss(step, [], tests)
        return [reason for side, own in forms.items() for reason in self.why(side, own)]

    def _has_partner(self, step: Join, rows: Step, tests: Conditions) -> list[Reason]:
        read = [f for f in fields_of(step.conditions) if f in rows.fields]
        predicate = f"not exists ({_tables(step.right)} where {labelled(step.conditions)})"
        like = Reason("filtered", self.model, step_name(step), "", predicate=predicate)
        said = f"{self.model} keeps only rows without a match in {_tables(step.right)}, and this one has one"
        return [
            replace(one, detail=f"{said}: {worded(one.values)}.")
            for one, _ in self.blame.named(rows, read, tests, like, step.conditions)
        ]

    def _unmatched(self, step: Step, lost: Step, other: Step, on: Conditions, tests: Conditions) -> list[Reason]:
        own = [f for f in dict.fromkeys([*fields_of(on), *other.outer]) if f not in other.fields and f in lost.fields]
        like = Reason("unmatched", self.model, step_name(step), "", predicate=labelled(on) or None)
        reasons, deeper, hidden = [], dict[tuple[object, ...], list[Reason]](), self.inquiry.hidden(lost, on)
        for reason, row in self.blame.named(lost, own, tests, like, on):
            sought = self._sought(on, {f: row[f] for f in own}, hidden)
            if (values := tuple(row[f] for f in own)) in deeper:
                continue
            is_open = other.outer or any(value.text is None for value in values) or len(sought) < len(on)
            deeper[values] = [] if is_open else self._partner(other, sought)
            dataset = _lacking(deeper[values]) or _tables(other)
            key = self.inquiry.fixed_values(sought) or reason.values or None
            whose = f" ({worded(reason.key)})" if reason.key and reason.key != key else ""
            said = f"The row{whose} finds no match in {_tables(other)}{f' for {worded(key)}' if key else ''}."
            reasons.append(replace(reason, detail=said, dataset=dataset, key=key, snapshot=None, file=None, line=None))
        return [*reasons, *(one for some in deeper.values() for one in some if _adds_something(one))]

    def _sought(self, on: Conditions, row: Found, hidden: set[Field]) -> list[Expr]:
        constants = {f: value.constant(self.inquiry.warehouse.dialect) for f, value in row.items()}
        if self.inquiry.mask.hides(any(f.pii or f in hidden for f in row)):
            return []  # the constants would be shown beside columns that are not marked
        return [form for test in on if (form := substituted(test, constants))]

    def _partner(self, other: Step, sought: Conditions) -> list[Reason]:
        """Says why the other side lacks the partner. That it does is proven, whatever this leaves open."""
        with self.inquiry.beside_the_point():
            found = self.why(other, sought)
        if any(reason.model for reason in found):
            self.inquiry.partners.append((self.model, other, sought))
        return found

    def _set_operation(self, step: SetOperation, tests: Conditions) -> list[Reason]:
        reasons, lacking = [], 0
        for branch in step.branches[:1] if step.kind == "except" else step.branches:
            forms = pushed(tests, dict(zip(step.columns, branch.fields, strict=True)), branch.step)
            if len(forms) < len(tests):
                return self._gap(step, "a subquery in the wanted values cannot be taken into its branches")
            if not self.inquiry.has_rows(branch.step, list(forms.values())):
                lacking += 1
                reasons += self.why(branch.step, list(forms.values()))
        if lacking:
            return reasons
        kind, how = (
            ("filtered", "is taken out by") if step.kind == "except" else ("unmatched", "is not on every side of")
        )
        return [Reason(kind, self.model, step_name(step), f"The row {how} `{step.kind}`.", _tables(step.inputs[-1]))]

    def _table(self, scan: Scan, tests: Conditions) -> list[Reason]:
        inquiry, record = self.inquiry, self.inquiry.builds.get(scan.table.relation)
        if record is None:
            return self._gap(scan, f"the ledger has no build of {scan.table.name}")
        if record.kind not in ("source", "seed"):
            return LossFinder(inquiry, record.name).in_model(record, scan, tests)
        blame = Blame(inquiry, None)
        if (store := inquiry.state.store(record)) and record.cut:
            reasons = loss_in(inquiry, record, store, scan, tests).reasons(blame.near_miss)
        else:
            reasons = [unrecorded_loss(inquiry, record, tests)]
        return (all(one.kind in NO_TRACE for one in reasons) and blame.near_match(scan, tests)) or reasons

    def in_model(self, record: Record, scan: Scan, tests: Conditions) -> list[Reason]:
        """Holds a stored table that lacks the row against its SQL, run on its inputs as they are now."""
        inquiry = self.inquiry
        inquiry.gaps += beyond_sql(inquiry.builds, record)
        query = inquiry.state.query(record.afresh) if record.sql else None
        output = query and query.output and without_own_rows(query.output, record.relation)
        if not (query and output):
            why = "it is computed in Python" if not query else f"its SQL has {query.opaque}" if query.opaque else None
            inquiry.gap(record.name, why or "its rows rest on those of its earlier runs")
            return []
        if query.volatile:
            inquiry.gap(record.name, f"it may differ from run to run: {query.volatile}")
        step = prepare(output.step)
        forms = pushed(tests, computed_as(scan, output), step)
        if not inquiry.has_rows(step, list(forms.values())):
            return self.why(step, list(forms.values()))
        if len(forms) < len(tests) and inquiry.has_rows(scan, list(forms)):
            return self._near_miss(scan, list(forms), tests)
        return self._not_stored(record, volatile=bool(query.volatile))

    def _not_stored(self, record: Record, *, volatile: bool) -> list[Reason]:
        gives = f"The SQL of {record.name} gives the row, but"
        if behind := self.inquiry.builds.behind(record):
            return [
                Reason("stale", record.name, WHOLE, f"{gives} the table is stale: {behind}. Run `breadcrumbs run`.")
            ]
        if record.keeps_history:
            cure = "A dbt snapshot stores only the changes that it watches." if record.kind == "snapshot" else None
            said = f"{gives} no run has stored it ({record.materialized}). {cure or REFRESH}"
            return [Reason("stale", record.name, WHOLE, said)]
        said = "its SQL gives the row and the table lacks it, as after a hook or a change by hand"
        self.inquiry.gap(record.name, said, differs=not volatile)
        return []


def _adds_something(reason: Reason) -> bool:
    """Says whether a reason tells more of a missing partner than that there is none."""
    return reason.kind not in NO_TRACE and bool(reason.key or reason.values or reason.kind == "stale")


def _lacking(reasons: list[Reason]) -> str | None:
    """Names the one dataset that a partner would have come from, if there is one."""
    known = [one for one in reasons if one.kind not in NO_TRACE and one.dataset] or reasons
    datasets = {one.dataset for one in known if one.dataset}
    return datasets.pop() if len(datasets) == 1 else None


def _tables(step: Step) -> str:
    return ", ".join(dict.fromkeys(scan.table.name for scan in scans(step))) or "constant rows"
