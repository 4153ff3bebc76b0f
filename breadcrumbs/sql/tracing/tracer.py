"""Follows paths and feeds up through each kind of step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import assert_never

from breadcrumbs.sql.steps import (
    Aggregate,
    Call,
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
    spelling,
    sql,
)
from breadcrumbs.sql.steps.expression import call
from breadcrumbs.sql.tracing import feeds
from breadcrumbs.sql.tracing.feeds import Feed
from breadcrumbs.sql.tracing.flow import Flow, scan_flow
from breadcrumbs.sql.tracing.lookup import bit_union
from breadcrumbs.sql.tracing.paths import Computed, Listed, PathAlgebra, held_in
from breadcrumbs.sql.tracing.provenance import Provenance


class Tracer:
    """Rewrites each step so that it carries its rows' paths and feed."""

    def __init__(self, dialect: str, inputs: Mapping[str, Provenance], bits: Mapping[str, int], trusting: bool) -> None:
        self.dialect, self.inputs, self.bits, self.trusting = dialect, inputs, bits, trusting
        self.paths = PathAlgebra(dialect)
        self.ctes: dict[Cte, Cte] = {}  # each gains columns, and stands in for the plain one everywhere
        self._cte_flows: dict[Cte, Flow] = {}

    def flow(self, step: Step) -> Flow:
        step = parsed(step)
        match step:
            case Scan():
                flow = scan_flow(step, self.inputs[step.table.name], self.bits, self.dialect, self.trusting)
            case Reference():
                flow = self._reference(step)
            case Join():
                flow = self._join(step)
            case Aggregate():
                flow = self._group(step, self._with_subqueries(self.flow(step.input), step.expressions))
            case Window():
                flow = self._window(step)
            case SetOperation(kind="union"):
                flow = self._union(step, [self.flow(branch) for branch in step.inputs])
            case SetOperation():
                flow = self._intersect_or_except(step)
            case Filter() | Projection() | Sort() | Unnest() | Values() | TableFunction():
                below = self.flow(step.inputs[0]) if step.inputs else Flow(step, Listed(((),)), feeds.constant(0))
                flow = replace(below, step=step.with_inputs([below.step]))
                flow = self._with_subqueries(flow, step.expressions, hold=isinstance(step, Filter))
            case _:
                assert_never(step)
        return replace(flow, paths=self.paths.extend(flow.paths, step.entries))

    def folded(self, flow: Flow) -> Flow:
        """Puts computed paths in a field of their own, folded to their greatest length."""
        if not isinstance(flow.paths, Computed):
            return flow
        whole, bounded = Field("ops"), Field("ops")
        flow = flow.computing({whole: flow.paths.value}).computing({bounded: self.paths.fold(whole)})
        return replace(flow, paths=held_in(flow.paths, bounded))

    def _reference(self, step: Reference) -> Flow:
        cte = step.cte
        if cte not in self._cte_flows:
            self._cte_flows[cte] = body = self.folded(self.flow(cte.output.step))
            carried = {Field("trace"): value for value in (body.paths.value, body.feed.value) if value}
            if carried:
                output = Output(body.computing(carried).step, (*cte.output.fields, *carried))
                self.ctes[cte] = replace(cte, output=output)
        body, path, mask = self._cte_flows[cte], Field("path"), Field("feed")
        added = [*([path] if body.paths.value else []), *([mask] if body.feed.value else [])]
        return Flow(
            replace(step, columns=(*step.columns, *added)),
            held_in(body.paths, path) if body.paths.value else body.paths,
            feeds.feed(body.feed.options, mask),
        )

    def _join(self, step: Join) -> Flow:
        left, right = self.flow(step.left), self.flow(step.right)
        if step.only_filters:
            flow = replace(left, step=replace(step, left=left.step))
            if step.kind == "anti":
                return flow
            matches = replace(right, step=Filter(right.step, step.conditions))
            matches = self._with_subqueries(matches, step.conditions, hold=True)
            return self._fed_by(flow, self._any_row(matches) if matches.feed.value else matches.feed)
        markers = []
        if step.kind in ("right", "full"):
            left, marker = self._optional(left)
            markers.append(sql("{} is not null", marker))
        if step.kind in ("left", "full"):
            right, marker = self._optional(right)
            markers.append(sql("{} is not null", marker))
        paths, feed = self.paths.then(left.paths, right.paths), feeds.both(left.feed, right.feed)
        flow = Flow(step.with_inputs([left.step, right.step]), paths, feed)
        for found in self._subquery_feeds(step.conditions, hold=True):
            for matched in markers:
                found = feeds.or_nothing(found, sql("case when {} then {} end", matched, found.mask))
            flow = self._fed_by(flow, found)
        return flow

    def _optional(self, side: Flow) -> tuple[Flow, Field]:
        """Rewrites the side of an outer join that may find no row, and gives a field that is NULL only then."""
        marker, mask = Field("matched"), Field("feed")
        step = Projection(side.step, {marker: self.paths.marker(side.paths), mask: side.feed.mask})
        return Flow(step, self.paths.or_nothing(side.paths, marker), feeds.or_nothing(side.feed, mask)), marker

    def _group(self, step: Aggregate, below: Flow, only: Expr | None = None) -> Flow:
        below = self.folded(below)
        paths, calls = self.paths.merge(below.paths, step.has_grand_total, only)
        mask, more = bit_union(below.feed.mask, only)
        feed = feeds.merged(below.feed, mask)
        grouped = replace(step, input=below.step, calls={**step.calls, **calls, **more})
        return Flow(grouped, paths, feeds.or_nothing(feed, mask) if step.has_grand_total else feed)

    def _window(self, step: Window) -> Flow:
        below = self._with_subqueries(self.flow(step.input), step.expressions)
        calls: dict[Field, Call] = dict(step.calls)
        feed = feeds.constant(0)
        for partition in dict.fromkeys(found.over.partition for found in step.calls.values() if found.over):
            calls[mask := Field("feed")] = call("bit_or", below.feed.mask, over=Over(partition))
            feed = feeds.both(feeds.merged(below.feed, mask), feed)
        return Flow(replace(step, input=below.step, calls=calls), below.paths, feed)

    def _union(self, step: SetOperation, flows: Sequence[Flow]) -> Flow:
        path, mask = Field("path"), Field("feed")
        paths, places = self.paths.one_of([flow.paths for flow in flows], path)
        options = [flow.feed.options for flow in flows]
        feed = feeds.feed(None if None in options else {m for masks in options for m in masks or ()}, mask)
        branches = []
        for at, (branch, flow) in enumerate(zip(step.branches, flows, strict=True)):
            carried = {Field("feed"): flow.feed.mask, **({Field("path"): places[at]} if places else {})}
            branches.append(Output(flow.computing(carried).step, (*branch.fields, *carried)))
        columns = (*step.columns, mask, *([path] if places else []))
        return Flow(replace(step, branches=tuple(branches), columns=columns), paths, feed)

    def _intersect_or_except(self, step: SetOperation) -> Flow:
        """Rewrites these as a grouping of equal rows, so that it does not matter which of them the engine keeps."""
        left, right = (self.flow(branch) for branch in step.inputs)
        if step.kind == "except":
            right = Flow(step.inputs[1], Listed(((),)), feeds.constant(0))
        are_constant = left.is_constant and right.is_constant
        if are_constant and isinstance(left.paths, Listed) and isinstance(right.paths, Listed):
            merged = sorted({left.paths.options[0], right.paths.options[0]})
            paths = self.paths.then(Listed((merged[0],)), Listed((merged[1] if merged[1:] else (),)))
            return Flow(step, paths, feeds.both(left.feed, right.feed))

        sides, side = (Field("side"), Field("side")), Field("side")
        flows = [flow.computing({sides[at]: sql(str(at))}) for at, flow in enumerate((left, right))]
        branches = tuple(replace(b, fields=(*b.fields, f)) for b, f in zip(step.branches, sides, strict=True))
        values = [f.renamed() for f in step.columns]
        rows = self._union(SetOperation("union", branches, (*values, side)), flows)
        lefts, rights = Field("lefts"), Field("rights")
        counts = {f: call("count", "*", filter=sql("{} = {}", side, str(at))) for at, f in enumerate((lefts, rights))}
        groups = Aggregate(rows.step, dict(zip(step.columns, values, strict=True)), counts)
        flow = self._group(groups, rows, sql("{} = 0", side) if step.kind == "except" else None)
        copies = sql("least({}, {})" if step.kind == "intersect" else "({} - {})", lefts, rights)
        kept = sql("{} = 0", rights) if step.kind == "except" and step.distinct else sql("{} > 0", copies)
        result: Step = Filter(flow.step, (kept,))
        if not step.distinct:
            repeat = spelling.spell(self.dialect, "unnest", spelling.spell(self.dialect, "count_to", copies))
            result = Unnest(result, (((Field("copy"),), repeat),))
        return replace(flow, step=result)

    def _with_subqueries(self, flow: Flow, expressions: Iterable[Expr], hold: bool = False) -> Flow:
        """Adds what fed the rows that satisfied each subquery. `hold`: the expressions are known to be true."""
        for found in self._subquery_feeds(expressions, hold):
            flow = self._fed_by(flow, found)
        return flow

    def _fed_by(self, flow: Flow, found: Feed) -> Flow:
        if found.value and feeds.both(flow.feed, found) is not flow.feed:
            mask = Field("feed")
            flow, found = flow.computing({mask: found.value}), feeds.feed(found.options, mask)
        return replace(flow, feed=feeds.both(flow.feed, found))

    def _subquery_feeds(self, expressions: Iterable[Expr], hold: bool) -> Iterable[Feed]:
        for expr in expressions if self.bits else ():
            for subquery in expr.subqueries:
                if hold and subquery.kind in ("exists", "in", "any") and expr.parts == ("not ", subquery):
                    continue
                yield self._subquery_feed(subquery, hold and expr.parts == (subquery,))

    def _subquery_feed(self, subquery: Subquery, holds: bool) -> Feed:
        rows = self.flow(subquery.output.step)
        if rows.feed.options == {0}:
            return rows.feed
        if subquery.kind in ("exists", "in", "any") and rows.feed.value is None:
            found = sql("case when {} then {} end", subquery, rows.feed.mask)
            return rows.feed if holds else feeds.or_nothing(rows.feed, found)
        if subquery.kind == "scalar":
            mask = Field("feed")
            probe = Subquery(Output(Projection(rows.step, {mask: rows.feed.mask}), (mask,)), "scalar")
            return feeds.or_nothing(rows.feed, probe)
        pairs = zip(subquery.operands, subquery.output.fields, strict=False)
        tests = tuple(sql("({}) {} {}", operand, subquery.operator, f) for operand, f in pairs)
        return self._any_row(replace(rows, step=Filter(rows.step, tests)))

    def _any_row(self, rows: Flow) -> Feed:
        mask = Field("feed")
        probe = Subquery(Output(Aggregate(rows.step, {}, {mask: call("bit_or", rows.feed.mask)}), (mask,)), "scalar")
        return feeds.or_nothing(feeds.merged(rows.feed, probe), probe)
